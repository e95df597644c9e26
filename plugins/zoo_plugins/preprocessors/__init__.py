"""Built-in preprocessors."""

from zoo.hookspecs import hookimpl
from zoo.options import Options
from zoo.protocols import PreprocessorSpec, lazy
from zoo_plugins.preprocessors.options import (
    BgrOptions,
    Crop,
    NormaliseOptions,
    Pad,
    Region,
    Stretch,
    ZcaOptions,
)


@hookimpl
def zoo_preprocessors() -> list[PreprocessorSpec]:
    return [
        _geometry(Stretch, "Scale the whole picture to the network's size (the default)"),
        _geometry(Pad, "Scale the whole picture, keeping its shape, and pad the rest"),
        _geometry(Crop, "Scale the picture, keeping its shape, and cut off what sticks out"),
        _geometry(Region, "Use only a part of each picture, given as fractions of its sides"),
        _module(
            "normalise", NormaliseOptions, "The mean and deviation that the backbone expects (the default)"
        ),
        _module(
            "standardise", Options, "Each channel or column to the training data's mean 0 and deviation 1"
        ),
        _module("bgr", BgrOptions, "BGR from 0 to 255, less a mean, for weights from Caffe or CNTK"),
        _module("zca", ZcaOptions, "ZCA whitening, fitted on the training data; up to 52 px"),
        _module("grey", Options, "Brightness alone, for a network of one channel or of three"),
        _module("raw", Options, "No normalisation: pictures from 0 to 1, and a table's own numbers"),
    ]


def _geometry(step: type[Options], summary: str) -> PreprocessorSpec:
    return PreprocessorSpec(step.__name__.lower(), lambda options, _: options, summary=summary, options=step)


def _module(name: str, options: type[Options], summary: str) -> PreprocessorSpec:
    factory = lazy(f"{__name__}.modules:{name if name == 'standardise' else name.title()}")
    return PreprocessorSpec(name, factory, normalises=name != "grey", summary=summary, options=options)
