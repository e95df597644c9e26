"""fastai as its vision tutorial has it: ResNet-18, `Resize(224)` and `fine_tune(3)`.

With a second argument, it instead trains all layers for one epoch, and times that epoch's training alone.
That argument is `defaults`, or `tuned` for channels-last and the mixed precision that the hardware has.
"""

import json
import os
import sys
import time

import timm
import torch
from fastai.vision.all import Callback, ImageDataLoaders, Resize, accuracy, resnet18, vision_learner


def with_hub_weights(**_ignored: object) -> object:
    """torchvision's ResNet-18, with the same weights from the place where zoograft gets them."""
    model = resnet18()
    if os.environ.get("BENCHMARK_WEIGHTS") != "none":
        model.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict())
    return model


class Stopwatch(Callback):
    def before_train(self) -> None:
        self.start = time.perf_counter()

    def after_train(self) -> None:
        pictures = len(self.dls.train) * self.dls.bs
        self.learn.seconds = (
            (time.perf_counter() - self.start) * self.dls.train.n / pictures
        )  # it drops a last batch


if __name__ == "__main__":
    from fastai.vision.learner import model_meta

    model_meta[with_hub_weights] = model_meta[resnet18]
    loaders = ImageDataLoaders.from_folder(sys.argv[1], item_tfms=Resize(224))
    learner = vision_learner(loaders, with_hub_weights, metrics=accuracy, cbs=Stopwatch())
    if sys.argv[2:] == ["tuned"]:
        from fastai.callback.channelslast import ChannelsLast

        from zoo.fit.device import choose_device

        learner.add_cb(ChannelsLast())
        if torch.cuda.is_available():
            learner.to_fp16()
        else:  # fastai's own mixed precision is for CUDA alone
            learner.model.forward = choose_device("cpu").autocast()(learner.model.forward)
    with learner.no_bar(), learner.no_logging():
        if sys.argv[2:]:
            learner.unfreeze()
            learner.fit_one_cycle(1)
        else:
            learner.fine_tune(3)
    print(
        json.dumps(
            {"seconds": learner.seconds} if sys.argv[2:] else {"accuracy": learner.recorder.values[-1][-1]}
        )
    )
