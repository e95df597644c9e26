"""fastai with its documented augmentation, for as many epochs of `fine_tune` as fit in a time.

The arguments are a folder with `train` and `test`, the seconds and a seed. It learns from all of `train`.
"""

import json
import math
import sys
import time

from fastai.vision.all import (
    ImageDataLoaders,
    Resize,
    accuracy,
    aug_transforms,
    resnet18,
    set_seed,
    vision_learner,
)
from fastai.vision.learner import model_meta
from fastai_fine_tune import with_hub_weights

if __name__ == "__main__":
    folder, seconds, seed = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    set_seed(seed)
    model_meta[with_hub_weights] = model_meta[resnet18]
    loaders = ImageDataLoaders.from_folder(
        folder, valid="test", item_tfms=Resize(224), batch_tfms=aug_transforms()
    )
    test, loaders.valid = loaders.valid, loaders.valid.new(loaders.valid.dataset, n=1)

    def trained(epochs: int) -> tuple[object, float]:
        learner, start = vision_learner(loaders, with_hub_weights, metrics=accuracy), time.perf_counter()
        with learner.no_bar(), learner.no_logging():
            learner.fine_tune(epochs)
        return learner, time.perf_counter() - start

    # The run that finds the pace, and the scoring, are free. `fine_tune` begins with one frozen epoch.
    epochs = max(1, math.ceil(seconds / (trained(1)[1] / 2)) - 1)
    learner, taken = trained(epochs)
    with learner.no_bar():
        print(json.dumps({"accuracy": learner.validate(dl=test)[1], "seconds": taken, "epochs": epochs}))
