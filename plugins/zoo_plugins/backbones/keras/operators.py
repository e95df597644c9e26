"""Operations that were written straight on tensors, as `preprocess_input` and `x / 255` are."""

import base64
from collections.abc import Iterator
from typing import Any

type Json = dict[str, Any]
type Constant = float | list[Any]

ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide")
CHANNELS, PREPROCESS = "PickChannels", "preprocess_input"
_KINDS = {
    **dict.fromkeys(["Add", "__operators__.add", "math.add", "nn.bias_add"], "Add"),
    **dict.fromkeys(["Subtract", "math.subtract"], "Subtract"),
    **dict.fromkeys(["Multiply", "math.multiply"], "Multiply"),
    **dict.fromkeys(["Divide", "TrueDivide", "math.divide", "math.truediv"], "Divide"),
    "Concatenate": "Concatenate",
    "Stack": "Stack",
}
"""By the name of Keras 3's class, or of tf.keras's function."""
_NEVER_LAYERS = (
    "TFOpLambda",
    "SlicingOpLambda",
    "Divide",
    "TrueDivide",
    "GetItem",
    "Stack",
    "Cast",
    "Resize",
)
_MODES = {
    **dict.fromkeys(["resnet", "resnet50", "vgg16", "vgg19", "imagenet_utils"], "caffe"),
    **dict.fromkeys(["inception_resnet_v2", "inception_v3", "mobilenet", "mobilenet_v2"], "-1..1"),
    **dict.fromkeys(["nasnet", "resnet_v2", "xception"], "-1..1"),
    **dict.fromkeys(["convnext", "efficientnet", "efficientnet_v2", "mobilenet_v3"], "0..255"),
    "densenet": "torch",
}
"""What the `preprocess_input` of each module of `keras.applications` makes of its pictures."""


def is_operator(layer: Json) -> bool:
    return ".ops." in (layer.get("module") or "") or layer["class_name"] in _NEVER_LAYERS


def arguments(call: Any) -> Iterator[str | Constant]:
    """The names of the layers that a call reads, and the numbers and arrays that it is given, in order."""
    match call:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [str(name), *_]}}:
            yield name
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": value}}:
            yield value
        case ["_CONSTANT_VALUE", _, *rest]:
            for part in rest:
                yield from arguments(part)
        case [str(name), int(), int(), *keywords]:
            yield name
            yield from arguments(keywords)
        case {"args": [*given], "kwargs": keywords}:
            for part in (*given, keywords):
                yield from arguments(part)
        case _ if _is_constant(call):
            yield call
        case dict() | list():
            for part in call.values() if isinstance(call, dict) else call:
                yield from arguments(part)


def _is_constant(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_constant, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


def constants(call: Any) -> Json:
    """The settings that an arithmetic call's fixed operands give it."""
    given = list(arguments(call))
    fixed = [argument for argument in given if not isinstance(argument, str)]
    if _keywords(call).get("data_format") == "NCHW":
        fixed = [[[[value]] for value in bias] for bias in fixed if isinstance(bias, list)]
    return {"constants": fixed, "constant_first": not isinstance(given[0], str)} if fixed else {}


def _keywords(call: Any) -> Json:
    """Those of a tf.keras call."""
    return call[-1] if isinstance(call, list) and call and isinstance(call[-1], dict) else {}


def describe(layer: Json, call: Any) -> tuple[str, Json]:
    """The kind of layer that does what an operator does, and its settings."""
    config = layer["config"] | _keywords(call)
    name = config.get("function", layer["class_name"])
    if name in ("Cast", "cast") and str(config["dtype"]).startswith("float"):
        return "Identity", {}
    if name in ("Resize", "image.resize") and not config.get("preserve_aspect_ratio"):
        height, width = (
            config["size"]["config"]["value"] if isinstance(config["size"], dict) else config["size"]
        )
        shared = ("antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "fill_value")
        method = config.get("interpolation") or config.get("method", "bilinear")
        settings = {key: config[key] for key in shared if key in config}
        return "Resizing", settings | {"height": height, "width": width, "interpolation": method}
    if name in ("GetItem", "__operators__.getitem"):
        return _indexing(config["slice_spec"] if "slice_spec" in config else call["args"][1])
    return _KINDS.get(name, f"the operator {name}"), {"axis": config["axis"]} if "axis" in config else {}


def _indexing(key: Any) -> tuple[str, Json]:
    """An index along one axis: a slice picks channels, and a number gives a plane for `Stack` to join."""
    key = key["config"]["value"] if isinstance(key, dict) and key.get("class_name") == "__tuple__" else key
    steps = key if isinstance(key, list) else [key]
    picks, from_end = [], False
    for place, step in enumerate(steps):
        axis = place - len(steps) if from_end else place
        if not isinstance(step, dict):
            picks.append(("the operator GetItem", {"axis": axis, "index": step}))
        elif step.get("class_name") == "__ellipsis__":
            from_end = True
        elif (bounds := [step.get("config", step)[end] for end in ("start", "stop", "step")]) != [None] * 3:
            picks.append((CHANNELS, {"axis": axis, "slice": bounds}))
    return picks[0] if len(picks) == 1 else ("the operator GetItem", {})


def lambda_mode(config: Json) -> str | None:
    """The preparation that a Lambda makes, if it is a `preprocess_input` of Keras's. Only names are read."""
    match config.get("function"):
        case {"class_name": "function", "config": "preprocess_input", "module": module}:
            pass
        case [str(code), *_] | {"config": {"value": [str(code), *_]}} if b"preprocess_input" in _decoded(
            code
        ):
            module = config.get("module")
        case _:
            return None
    package, _, family = str(module).rpartition(".")
    if "keras" not in package or not package.endswith("applications"):
        return None
    mode = (config.get("arguments") or {}).get("mode")
    return {"tf": "-1..1", "caffe": "caffe", "torch": "torch"}.get(mode) if mode else _MODES.get(family)


def _decoded(code: str) -> bytes:
    try:
        return base64.b64decode(code)
    except ValueError:
        return b""
