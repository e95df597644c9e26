"""Keras files as backbones."""

from pathlib import Path

from torch import nn

from zoo.errors import UsageError
from zoo.graph import limits
from zoo.options import Choice
from zoo.progress import notice, status
from zoo.protocols import Backbone, BackboneRequest
from zoo_plugins.backbones import KERAS, facts
from zoo_plugins.backbones.keras import files
from zoo_plugins.backbones.keras.architecture import Architecture
from zoo_plugins.backbones.keras.assembly import assemble, check_supported
from zoo_plugins.backbones.keras.modules import PickChannels, ToGrey
from zoo_plugins.backbones.keras.preparation import BGR, PREPROCESSING, resized_to, scaling_layer
from zoo_plugins.backbones.keras.site import WrongShape
from zoo_plugins.backbones.options import KerasOptions

FREE_SIDE = 224


def build(path: Path | None, options: KerasOptions, request: BackboneRequest) -> Backbone:
    """`path` is None for an architecture that a model folder holds."""
    with files.blaming(path or "the Keras model"):
        architecture = _architecture(path, options)
        check_supported(architecture.graph)
        if path and _is_picture(architecture):
            options = _with_own_scaling(architecture, options)
        weights = None
        if request.weights and options.weights != facts.RANDOM:
            weights, recorded = files.read_weights(_weights_file(path, options), architecture.graph)
            architecture = architecture.model_copy(update={"backend": recorded or architecture.backend})
        architecture = _settled(architecture, options, ask=weights is not None)
        own = _own_shape(architecture)
        shape = _requested_shape(own, request)
        try:
            module, classifier = assemble(architecture, weights, shape, _conversions(architecture, options))
        except WrongShape as error:
            if shape == own:
                raise
            raise UsageError(f"its weights fit only its own size, {own[2]}x{own[1]}: {error}") from error
    mean, std = PREPROCESSING[options.preprocessing or "0..1"]
    settings = options.model_dump(include={"preprocessing"}, exclude_none=True)
    settings["weights"] = facts.RANDOM if options.weights == facts.RANDOM else facts.SAVED
    settings["architecture"] = architecture.model_dump_json(exclude_defaults=True)
    return Backbone(
        module=module,
        input_shape=shape,
        classifier=classifier,
        mean=mean,
        std=std,
        pretrained=options.weights != facts.RANDOM,
        licence="that of the Keras file",
        fine_tune_rate=1e-4,
        choice=Choice(name=KERAS, **settings),
    )


def _architecture(path: Path | None, options: KerasOptions) -> Architecture:
    if path:
        return files.read_architecture(path)
    if options.architecture is None:
        raise UsageError("give the Keras file's path as the backbone, as in model.keras.")
    return Architecture.model_validate_json(options.architecture)


def _weights_file(path: Path | None, options: KerasOptions) -> Path:
    if options.weights not in (None, facts.SAVED):
        path = Path(str(options.weights)).expanduser()
        if not path.is_file():
            raise UsageError(f"the weights file {path} does not exist.")
    if path is None or path.suffix.lower() == ".json":
        raise UsageError(
            "an architecture alone holds no weights. Give the HDF5 file as the option `weights`."
        )
    return path


def _is_picture(architecture: Architecture) -> bool:
    return len(architecture.input_shape) == 3 and architecture.input_shape[0] in (1, 3)


def _with_own_scaling(architecture: Architecture, options: KerasOptions) -> KerasOptions:
    """A model that scales its pictures itself takes them as they are, unless the user says otherwise."""
    layer = scaling_layer(architecture.graph)
    if layer and options.preprocessing is None:
        status(f"The Keras model scales pictures itself, in {layer!r}, so it gets values from 0 to 255.")
        return options.model_copy(update={"preprocessing": "0..255"})
    if layer and options.preprocessing != "0..255":
        notice(
            f"The Keras model scales pictures itself, in {layer!r}, so with preprocessing={options.preprocessing} "
            "they are scaled twice. Unless it was trained that way, leave the option out."
        )
    return options


def _settled(architecture: Architecture, options: KerasOptions, *, ask: bool) -> Architecture:
    """The architecture with its backend. With `ask`, what the file leaves open must have been stated."""
    recorded = architecture.backend
    saver = recorded or ("Keras 3" if architecture.generation > 2 else None)
    if saver and options.backend and (saver == "theano") != (options.backend == "theano"):
        raise UsageError(f"it was saved by {saver}, not {options.backend}. Leave out the option `backend`.")
    questions = []
    if options.preprocessing is None and _is_picture(architecture):
        questions.append(
            "The file doesn't show how pictures were prepared. Set the option `preprocessing` to one of "
            f"{', '.join(PREPROCESSING)}."
        )
    if not (recorded or options.backend) and architecture.backend_matters:
        questions.append(
            "The file doesn't record its backend, and Theano's kernels are flipped. Set the option `backend` "
            "to tensorflow or theano."
        )
    if ask and questions:
        raise UsageError(" ".join(questions))
    return architecture.model_copy(update={"backend": recorded or options.backend})


def _own_shape(architecture: Architecture) -> tuple[int, ...]:
    free = (0, *(resized_to(architecture.graph) or (FREE_SIDE, FREE_SIDE)))
    shape = tuple(side or default for side, default in zip(architecture.input_shape, free, strict=False))
    return (3, *shape[1:]) if _is_picture(architecture) else shape


def _requested_shape(own: tuple[int, ...], request: BackboneRequest) -> tuple[int, ...]:
    shape = request.input_shape or own
    if len(shape) != len(own) or shape[0] != own[0]:
        raise UsageError(f"it takes inputs of shape {own}, but the data's are {shape}.")
    limits.check_input(shape)
    return shape


def _conversions(architecture: Architecture, options: KerasOptions) -> dict[str, nn.Module]:
    """The layers that turn normalised RGB into what the model was trained on."""
    if not _is_picture(architecture):
        if options.preprocessing:
            raise UsageError("it takes no RGB or grey pictures. Leave out the option `preprocessing`.")
        return {}
    if architecture.input_shape[0] == 3:
        return {"to_bgr": PickChannels(BGR)} if options.preprocessing == "caffe" else {}
    if options.preprocessing in ("caffe", "torch"):
        raise UsageError(f"it takes grey pictures, and {options.preprocessing} preprocessing is for colour.")
    return {"to_grey": ToGrey()}
