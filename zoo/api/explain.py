"""Shows what drove an answer, by hiding parts of the picture in turn. It needs only the ONNX file."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import ExifTags, Image

from zoo.api.predict import Predictor
from zoo.data.pictures.crops import named_crop
from zoo.data.pictures.decode import Decodable
from zoo.errors import UsageError, did_you_mean
from zoo.figures.heat import painted, scaled_by, spread
from zoo.inputs.pictures import Pictures
from zoo.outputs import Output, marked
from zoo.progress import bar, notice, shown
from zoo.tasks.anomaly.interpreter import AnomalyPrediction
from zoo.tasks.anomaly.maps import drawn
from zoo.tasks.evaluation import Prediction
from zoo.text import counted

_CELLS = 49
"""About how many cells the picture is divided into. Each costs a little more than one pass."""
_SIDE = 640
"""The longer side of the heat map."""
_SLIGHT = 0.05
"""A change in log odds that is not worth full colour, even if it is the largest."""
_MARK = "zoograft heat map"
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")

type Explainable = str | os.PathLike[str] | Image.Image | NDArray[Any]
"""A picture, its path, or a crop's id."""


@dataclass(frozen=True, eq=False)
class Explanation:
    prediction: Prediction
    label: str
    """The label that is explained."""
    heat: NDArray[np.float32]
    """For each pixel of the heat map, what the area around it adds to the label's log odds, or to its value
    in units of the training values' spread. For an anomaly model, its own map.
    It is 0 where the model does not look."""
    path: Path
    """Where the heat map was written."""

    def __repr__(self) -> str:
        return f"Explanation({self.label!r}, {str(self.path)!r})"


@overload
def explain(
    model: str | os.PathLike[str] | Predictor,
    image: Explainable,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Explanation: ...


@overload
def explain[One: Explainable](
    model: str | os.PathLike[str] | Predictor,
    image: list[One] | tuple[One, ...],
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> list[Explanation]: ...


def explain[One: Explainable](
    model: str | os.PathLike[str] | Predictor,
    image: Explainable | list[One] | tuple[One, ...],
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Explanation | list[Explanation]:
    """Write a heat map of the evidence for the model's answer, or for `label`. A list of pictures gives a list.

    `output` is a file or an existing folder, by default the current one. For several pictures it is a folder, which
    is made if need be. In a folder no file is replaced, and elsewhere only an earlier heat map is, unless `force`
    is given.
    """
    with shown(progress):
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        if not isinstance(pictures := predictor.metadata.input, Pictures):
            raise UsageError(
                "Only pictures can be explained, and this model takes a table. See its report.html."
            )
        if predictor.metadata.extra_inputs:
            raise UsageError("This model takes more than a picture, so a picture alone can't be explained.")
        if label is not None and label not in predictor.labels:
            raise UsageError(f"The model has no label {label!r}.{did_you_mean(label, predictor.labels)}")
        sources = list(map(_source, image)) if isinstance(image, list | tuple) else [_source(image)]
        place = Path(output or ".").expanduser()
        if (len(sources) > 1 or str(output).endswith(("/", os.sep))) and not place.is_dir():
            if place.exists() or place.suffix.lower() in _SUFFIXES:
                raise UsageError(f"{place} can't hold {counted(len(sources), 'heat map')}. Give a folder.")
            place.mkdir(parents=True)
        explanations = [_explain(predictor, pictures, source, place, label, force) for source in sources]
        return explanations if isinstance(image, list | tuple) else explanations[0]


def _source(image: Explainable) -> Decodable:
    if isinstance(image, Image.Image | np.ndarray):
        return image
    path = Path(image).expanduser()
    if not (source := path if path.is_file() else named_crop(str(path))):
        raise UsageError(f"{path} is not a file. Give one picture, or several.")
    return source


def _explain(
    predictor: Predictor, pictures: Pictures, source: Decodable, output: Path, label: str | None, force: bool
) -> Explanation:
    name = source if isinstance(source, Path) else getattr(source, "filename", "")
    path = _destination(name, output)
    file = Output(path, marked("an earlier heat map", _MARK), force)
    file.check([name, predictor.path])

    geometry = pictures.geometry
    picture = geometry.read(source)
    [prediction] = predictor.predict([source])
    label = prediction.subject if label is None else label
    if isinstance(prediction, AnomalyPrediction):
        drawing, heat = drawn(prediction.map, geometry, picture, _SIDE)
    else:
        cells = _occlude(predictor, pictures, picture, label)
        if cells.max() < _SLIGHT:
            which = Path(name).name or "the picture"
            notice(f"No single part of {which} speaks for {label!r}, whether hidden or shown alone.")
        view = scaled_by(picture, _SIDE / max(picture.size))
        heat, seen = spread(cells, geometry, view)
        drawing = painted(view, heat / max(float(np.abs(heat).max()), _SLIGHT), seen)
    with file.written() as partial:
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = _MARK
        drawing.save(partial, quality=92, exif=exif)
    return Explanation(prediction, label, heat, path)


def _destination(name: str | Path, output: Path) -> Path:
    if output.is_dir():
        stem = f"{Path(name).stem[:50] or 'picture'}-heatmap"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(path for name in names if not (path := output / f"{name}.png").exists())
    if output.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{output} must be a folder that exists, or end in one of {', '.join(_SUFFIXES)}.")
    return output


def _occlude(predictor: Predictor, pictures: Pictures, picture: Image.Image, label: str) -> NDArray[Any]:
    """What each cell of the part that the model sees is worth, in log odds.

    Hiding one of many flowers changes nothing, so windows take turns, as on a chessboard: one is hidden, and
    the next is shown alone. Each cell lies in two windows of each kind.
    """
    geometry = pictures.geometry
    start, end, scaled = geometry.plan(np.array(picture.size[::-1]))
    # The picture is cut and scaled on each pass, so it has no more pixels than are kept.
    pixels = np.array(scaled_by(picture, min(1.0, (scaled / (end - start)).max())))
    start, end, scaled = geometry.plan(np.array(pixels.shape[:2]))
    seen = pixels[start[0] : end[0], start[1] : end[1]]
    # The commonest tone looks like background. A fixed grey could itself look like a defect.
    bare, cover = seen.copy(), np.median(seen, axis=(0, 1)).astype(np.uint8)

    def log_odds(content: NDArray[Any]) -> float:
        seen[:] = content
        outputs = predictor.run(
            pictures.for_file(Image.fromarray(pixels), fixed_size=predictor.fixed_size)[None]
        )
        return predictor.interpreter.label_score({name: values[0] for name, values in outputs.items()}, label)

    shape = np.sqrt(_CELLS * scaled / scaled[::-1]).round().clip(2, _CELLS // 2).astype(int)
    rows, columns = map(_windows, seen.shape[:2], np.minimum(shape, seen.shape[:2]))
    whole, none = log_odds(bare), log_odds(cover)
    worth = np.zeros((len(rows), len(columns)))
    with bar("Explaining", worth.size) as advance:
        for row, column in np.ndindex(worth.shape):
            inside = np.zeros((*seen.shape[:2], 1), bool)
            inside[rows[row], columns[column]] = True
            if (row + column) % 2:
                worth[row, column] = log_odds(np.where(inside, bare, cover)) - none
            else:
                worth[row, column] = whole - log_odds(np.where(inside, cover, bare))
            advance(1)
    return sliding_window_view(worth, (2, 2)).mean(axis=(2, 3))


def _windows(length: int, cells: int) -> list[slice]:
    """Spans of two cells. They overhang both ends, so that every cell lies in two."""
    edges = [0, *np.linspace(0, length, cells + 1).round().astype(int).tolist(), length]
    return [slice(start, end) for start, end in zip(edges, edges[2:], strict=False)]
