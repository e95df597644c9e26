"""fastai as its vision tutorial has it: ResNet-18, `Resize(224)` and `fine_tune(3)`.

With a second argument, it instead trains all layers for one epoch, and times that epoch's training alone.
"""

import json
import sys
import time

import timm
from fastai.vision.all import Callback, ImageDataLoaders, Resize, accuracy, resnet18, vision_learner


def with_hub_weights(**_ignored: object) -> object:
    """torchvision's ResNet-18, with the same weights from the place where zoograft gets them."""
    model = resnet18()
    model.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict())
    return model


class Stopwatch(Callback):
    def before_train(self) -> None:
        self.start = time.perf_counter()

    def after_train(self) -> None:
        pictures = len(self.dls.train) * self.dls.bs
        self.learn.rate = pictures / (time.perf_counter() - self.start)


if __name__ == "__main__":
    from fastai.vision.learner import model_meta

    model_meta[with_hub_weights] = model_meta[resnet18]
    loaders = ImageDataLoaders.from_folder(sys.argv[1], item_tfms=Resize(224))
    learner = vision_learner(loaders, with_hub_weights, metrics=accuracy, cbs=Stopwatch())
    with learner.no_bar(), learner.no_logging():
        if sys.argv[2:]:
            learner.unfreeze()
            learner.fit_one_cycle(1)
        else:
            learner.fine_tune(3)
    print(json.dumps({"accuracy": learner.recorder.values[-1][-1], "rate": learner.rate}))
