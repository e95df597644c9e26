"""Pictures as a model's input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zoo.data.pictures.bands import Decoding, Trait
from zoo.data.pictures.geometry import Geometry
from zoo.data.samples import Dataset, Sample, Skipped, Source
from zoo.data.sources.walking import picture_files
from zoo.errors import UsageError
from zoo.progress import notice

if TYPE_CHECKING:
    import onnx

    from zoo.data.audit.survey import Survey
    from zoo.options import Choice
    from zoo.protocols import Reshaper


@dataclass(frozen=True)
class Pictures:
    """An `Input`. Its geometry has no size until `for_network` gives it one."""

    geometry: Geometry = field(default_factory=lambda: Geometry(0, 0))

    name: ClassVar[str] = "image"
    noun: ClassVar[str] = "picture"
    default_backbone: ClassVar[str] = "dinov2-small"
    default_preprocessor: ClassVar[str] = "normalise"
    dtype: ClassVar[type[np.generic]] = np.uint8

    @property
    def shape(self) -> tuple[int, ...]:
        return self.geometry.height, self.geometry.width, 3

    def survey(
        self, dataset: Dataset, group: str | None, *, settle: bool, find_related: bool, unlabelled: bool
    ) -> tuple[Survey, Self]:
        from zoo.data.audit.survey import survey_pictures  # OpenCV is slow to import

        survey = survey_pictures(
            dataset, group, self.geometry, settle=settle, find_related=find_related, unlabelled=unlabelled
        )
        return survey, replace(self, geometry=replace(self.geometry, **_decoding(survey.decoding)))

    def in_own_terms(self, dataset: Dataset) -> Dataset:
        if dataset.columns:
            raise UsageError("The model takes pictures, and the data is a table.")
        return dataset

    def recurs_by_chance(self, samples: Sequence[Sample]) -> bool:
        return False

    def network_shape(self, size: tuple[int, int] | None) -> tuple[int, ...] | None:
        return size and (3, size[1], size[0])

    def for_network(self, shape: tuple[int, ...], reshapers: Sequence[tuple[Choice, Reshaper]]) -> Self:
        if len(shape) != 3:
            raise UsageError(f"The network takes {shape}, and the data is pictures.")
        geometry = Geometry(shape[2], shape[1])
        for _, reshaper in reshapers:
            geometry = reshaper.adjust(geometry)
        return replace(self, geometry=replace(geometry, **_decoding(self.geometry)))

    def fitted(self, samples: Sequence[Sample], first_step: str) -> Self:
        from zoo.data.audit.settling import without_moire

        return replace(self, geometry=without_moire(self.geometry, samples))

    def sources(self, path: str) -> Iterator[tuple[str, Source] | Skipped]:
        if not Path(path).is_dir():
            yield path, Path(path)
        elif first := next(files := picture_files(Path(path)), None):
            yield from ((str(file), file) for file in chain([first], files))
        else:
            yield Skipped(path, "the folder holds no pictures")

    def load(self, source: Any, digest: bytes | None = None) -> NDArray[Any]:
        return self.geometry.pixels(self.geometry.decoded(source, digest))

    def load_for_file(
        self, name: str, source: Any, *, fixed_size: bool, digest: bytes | None = None
    ) -> NDArray[Any]:
        picture = self.geometry.decoded(source, digest)
        if Trait.PAGES in picture.traits:
            notice(f"{name} has several pages or frames. The answer is for the first.")
        return np.asarray(picture.image) if self._file_cuts(fixed_size) else self.geometry.pixels(picture)

    def for_file(self, picture: Image.Image, *, fixed_size: bool) -> NDArray[Any]:
        """As `load_for_file`, for a picture that is decoded already."""
        return np.asarray(picture) if self._file_cuts(fixed_size) else self.geometry.apply(picture)

    def _file_cuts(self, fixed_size: bool) -> bool:
        """The file leaves a picture of the network's size as it is, unless it cuts a region. Then it needs it whole."""
        return bool(self.geometry.region) and not fixed_size

    def input_graph(self) -> onnx.ModelProto:
        from zoo.inputs.resizing import resizing_model  # onnx is slow to import

        return resizing_model(self.geometry)

    def parity_batch(self, samples: Sequence[Sample]) -> tuple[NDArray[Any], NDArray[Any]]:
        size = (self.geometry.width * 2 + 1, self.geometry.height * 3 // 2)  # not the network's
        pictures = [self.geometry.read(s.source).resize(size, Image.Resampling.BICUBIC) for s in samples]
        return np.stack(list(map(np.asarray, pictures))), np.stack(list(map(self.geometry.apply, pictures)))

    def as_properties(self) -> dict[str, Any]:
        return {"geometry": asdict(self.geometry)}

    @classmethod
    def from_properties(cls, geometry: Mapping[str, Any]) -> Self:
        settings: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in geometry.items()
        }
        return cls(Geometry(**settings))


def _decoding(decoding: Decoding) -> dict[str, Any]:
    return {setting.name: getattr(decoding, setting.name) for setting in fields(Decoding)}
