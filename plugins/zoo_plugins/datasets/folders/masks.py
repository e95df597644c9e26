"""Tells segmentation masks from the pictures that they belong to.

A name alone proves nothing, since `mask` is a class too. The other evidence is where a folder lies, whether
each file has a partner of the same name, and what a few of the files look like.
"""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from zoo.data.samples import Sample
from zoo.data.sources.names import split_of, words
from zoo.data.sources.walking import Folder, Walk
from zoo.text import counted, some

_MASK_WORDS = (
    "masks?|gts?|(?:ground)?truths?|annotations?|annots?|anns?|labels?|segs?|segmentations?|trimaps?|mattes?"
)
_MASK_WORD = re.compile(f"(?:train|val|test)?(?:{_MASK_WORDS})")
_MENTION = re.compile("mask|gt|truth|ann|label|seg|trimap|matte")
_PICTURE_WORD = re.compile("images?|imgs?|pictures?|pics|photos?|frames|rgb|raw|originals?|inputs?|data")
_FILLER = re.compile(f"{_MASK_WORDS}|ground|images?|imgs?|[\\W_]")
_NEGATIONS = ("no", "non", "not", "un", "with", "without", "wearing")
_LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".pbm")
_PROBES = 4
"""So many files of a kind are looked at."""
_UNNAMED_PROBES = 12
"""So many kinds of file or folder are looked at though their names say nothing of masks."""

File = tuple[Folder, str]


class _Look(Enum):
    PHOTO = auto()
    REGIONS = auto()
    BLANK = auto()
    UNREADABLE = auto()


class _Verdict(Enum):
    PICTURES = auto()
    DOUBTFUL = auto()
    MASKS = auto()


@dataclass
class Masks:
    paths: set[str] = field(default_factory=set)
    places: list[str] = field(default_factory=list)
    """The folders and files that were left out, as the user knows them."""
    doubtful: list[str] = field(default_factory=list)
    """Those that may be masks or pictures, and were left in."""

    def include(self, sample: Sample) -> bool:
        return bool(self.paths) and os.path.abspath(str(sample.source)) in self.paths  # noqa: PTH100

    def attached(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """With each mask that has a picture's name, in a folder of the same name, as in MVTec AD."""
        by_name = defaultdict(list)
        for path in map(Path, self.paths):
            by_name[path.parent.name, _FILLER.sub("", path.stem.lower())].append(path)

        def with_mask(sample: Sample) -> Sample:
            path = Path(str(sample.source))
            own = by_name.get((path.parent.name, _FILLER.sub("", path.stem.lower())), ())
            return replace(sample, mask=own[0]) if len(own) == 1 else sample

        return list(map(with_mask, samples)) if by_name else samples

    def report(self) -> str:
        return f"Left out as masks: {counted(len(self.paths), 'picture')} ({some(self.places, 3)})."


def _mentions_masks(text: str) -> bool:
    """A quick test that is true of every mask's name, and of some others."""
    return _MENTION.search(text.lower()) is not None


def is_mask_name(name: str) -> bool:
    return bool(_mask_word(name)) and not split_of(name)


def _mask_word(name: str) -> str:
    own = words(name) if _mentions_masks(name) else []
    return "" if set(own) & set(_NEGATIONS) else next(filter(_MASK_WORD.fullmatch, own), "")


def find_masks(root: Folder, option: Literal["skip", "keep"] | None) -> Masks:
    """Find the masks under a folder, and take them out of its `contents`."""
    search = _Search(skips_doubtful=option == "skip")
    walk, level, seen = Walk([root]), [root] * (option != "keep"), []
    while level:
        seen += level
        search.among_folders(level)
        level = [child for folder in level for child in folder.contents.folders if walk.enters(child)]
    search.among_files(seen)
    return search.masks


class _Search:
    """Judges folders of one name and depth together, and likewise files whose names have one form."""

    def __init__(self, *, skips_doubtful: bool) -> None:
        self.masks = Masks()
        self._skips_doubtful = skips_doubtful
        self._unnamed_left = _UNNAMED_PROBES

    def among_folders(self, parents: Sequence[Folder]) -> None:
        kinds = defaultdict(list)
        for parent in parents:
            few = len(parent.contents.folders) <= 4
            for child in parent.contents.folders:
                if (few or is_mask_name(child.name)) and child.has_pictures and any(_beside(child)):
                    kinds[child.name].append((parent, child))
        for name, members in kinds.items():
            judge = _named_folder if is_mask_name(name) else self._unnamed_folder
            verdict = max((judge(child) for _, child in _spread(members)), key=lambda verdict: verdict.value)
            for parent, child in members:
                if self._leaves_out(verdict, child.show("")):
                    parent.contents.folders.remove(child)
                    self._record(_files([child]))

    def among_files(self, folders: Sequence[Folder]) -> None:
        kinds: dict[tuple[str, ...], list[tuple[File, File]]] = defaultdict(list)
        for folder in folders:
            for kind, name, partner in _companions(folder.contents.pictures):
                kinds[kind].append(((folder, name), (folder, partner)))
        left_out = defaultdict(set)
        for (evidence, *_), pairs in kinds.items():
            verdict = self._files_verdict(evidence, pairs)
            for (folder, name), _ in pairs if verdict is not _Verdict.PICTURES else ():
                if self._leaves_out(verdict, folder.show(name)):
                    left_out[folder].add(name)
        for folder, names in left_out.items():
            folder.contents.pictures[:] = [name for name in folder.contents.pictures if name not in names]
            self._record((folder, name) for name in names)

    def _leaves_out(self, verdict: _Verdict, shown: str) -> bool:
        if verdict is _Verdict.MASKS or (verdict is _Verdict.DOUBTFUL and self._skips_doubtful):
            self.masks.places.append(shown)
            return True
        if verdict is _Verdict.DOUBTFUL:
            self.masks.doubtful.append(shown)
        return False

    def _record(self, files: Iterable[File]) -> None:
        self.masks.paths.update(os.path.abspath(folder.path / name) for folder, name in files)  # noqa: PTH100

    def _may_probe(self) -> bool:
        self._unnamed_left -= 1
        return self._unnamed_left >= 0

    def _unnamed_folder(self, folder: Folder) -> _Verdict:
        siblings = [other.name for other in _beside(folder) if other is not folder.parent]
        if split_of(folder.name) or _is_picture_name(folder.name) or "train" in map(split_of, siblings):
            return _Verdict.PICTURES
        inner = next(each for each in Walk([folder]).folders(folder) if each.contents.pictures)
        first = (inner, inner.contents.pictures[0])
        worth_a_look = first[1].lower().endswith(_LOSSLESS) or any(map(_is_picture_name, siblings))
        if not (worth_a_look and self._may_probe()) or _look(first) is _Look.PHOTO:
            return _Verdict.PICTURES
        pairs = _pairs(_spread(_files([folder])), _partners(folder))
        return _Verdict.DOUBTFUL if pairs and _outline(pairs) else _Verdict.PICTURES

    def _files_verdict(self, evidence: str, all_pairs: list[tuple[File, File]]) -> _Verdict:
        pairs = _spread(all_pairs)
        if evidence == "both":
            if not any(_look(mask) is _Look.PHOTO for mask, _ in pairs):
                return _Verdict.MASKS
            # In a class of masked faces, `mask_7.jpg` lies beside `7.jpg` by chance.
            folders = {folder for (folder, _), _ in all_pairs}
            usual = 4 * len(all_pairs) >= sum(len(folder.contents.pictures) for folder in folders)
            by_chance = not usual or all(_mentions_masks(folder.name) for folder in folders)
            return _Verdict.PICTURES if by_chance else _Verdict.DOUBTFUL
        if evidence == "name":
            masks, partners = zip(*pairs, strict=True)
            return _Verdict.DOUBTFUL if _contrast(masks, partners, _Look.REGIONS) else _Verdict.PICTURES
        return _Verdict.MASKS if self._may_probe() and _outline(pairs) else _Verdict.PICTURES


def _named_folder(folder: Folder) -> _Verdict:
    siblings = [other for other in _beside(folder) if other is not folder.parent]
    own = "".join(words(folder.name)).removesuffix("s")
    if any("".join(words(other.name)).startswith(f"{no}{own}") for other in siblings for no in _NEGATIONS):
        return _Verdict.PICTURES
    masks, partners = _spread(_files([folder])), _partners(folder)
    pairs = _pairs(masks, partners)
    drawn = _contrast(
        masks, [partner for _, partner in pairs] or _spread(partners), _Look.BLANK, _Look.REGIONS
    )
    beside_pictures = bool(siblings) and all(_is_picture_name(other.name) for other in siblings)
    beside_splits = bool(siblings) and all(split_of(other.name) for other in siblings)
    if beside_pictures or beside_splits:
        # `photo` and `mask` are two ways to fool a face recogniser, and `train` is a vehicle.
        like_classes = folder.name.lower() in ("mask", "label") and not any(
            re.search("ima?g", other.name.lower()) or other.contents.folders for other in siblings
        )
        if drawn or (pairs and not like_classes):
            return _Verdict.MASKS
        return _Verdict.PICTURES if like_classes and beside_splits else _Verdict.DOUBTFUL
    like_a_class = bool(siblings) and folder.name.lower() in ("mask", "label")
    if drawn:
        return _Verdict.MASKS if pairs and not like_a_class else _Verdict.DOUBTFUL
    flat = pairs and not like_a_class and all(_look(mask) is not _Look.PHOTO for mask in masks)
    return _Verdict.DOUBTFUL if flat else _Verdict.PICTURES


def _is_picture_name(name: str) -> bool:
    return any(map(_PICTURE_WORD.fullmatch, words(name))) and not is_mask_name(name)


def _beside(folder: Folder) -> Iterable[Folder]:
    """The folders whose pictures this one's could be the masks of: its parent, and its siblings."""
    parent = folder.parent
    assert parent is not None
    if parent.contents.pictures:
        yield parent
    for other in parent.contents.folders:
        if other is not folder and not is_mask_name(other.name) and other.has_pictures:
            yield other


def _partners(folder: Folder) -> list[File]:
    places = list(_beside(folder))
    loose = [(place, name) for place in places if place is folder.parent for name in place.contents.pictures]
    return loose + _files([place for place in places if place is not folder.parent])


def _files(tops: Sequence[Folder]) -> list[File]:
    walk = Walk(tops)
    return [
        (folder, name) for top in tops for folder in walk.folders(top) for name in folder.contents.pictures
    ]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _key(name: str) -> str:
    """The same for a picture and its mask: `7` for `img_7.jpg` and for `7_mask.png`."""
    return _FILLER.sub("", _stem(name).lower())


def _pairs(masks: Sequence[File], partners: Sequence[File]) -> list[tuple[File, File]]:
    """Each mask with the picture of its name. Empty unless most have one."""
    by_key = {_key(file[1]): file for file in partners}
    pairs = [(mask, by_key[_key(mask[1])]) for mask in masks if _key(mask[1]) in by_key]
    return pairs if 2 * len(pairs) > len(masks) else []


def _companions(names: Sequence[str]) -> Iterable[tuple[tuple[str, ...], str, str]]:
    """The files of one folder that may be masks, each with its kind and the picture that it may belong to.

    A kind starts with the evidence: the file's `name`, a `partner` of the same name, or `both`.
    """
    marked = {}
    if _mentions_masks("\n".join(names)):
        marked = {name: word for name in names if (word := _mask_word(_stem(name)))}
    rest = [name for name in names if name not in marked]
    if marked and rest:
        by_key = {_key(name): name for name in rest}
        for name, word in marked.items():
            # A picture's second mask is numbered, as in `7_mask_1.png`.
            partner = by_key.get(_key(name)) or by_key.get(
                _key(re.sub(r"(?<=[a-z])_?\d(?=\.\w+$)", "", name))
            )
            yield ("both" if partner else "name", word, name[len(_stem(name)) :]), name, partner or rest[0]
    if lossless := [name for name in rest if name.lower().endswith(_LOSSLESS)]:
        by_stem = {_stem(name): name for name in rest}
        lossy = {_stem(name): name for name in set(rest).difference(lossless)}
        for name in lossless:
            stem = _stem(name)
            start, _, ending = stem.replace("-", "_").replace(".", "_").rpartition("_")
            if stem in lossy:
                yield ("partner", ""), name, lossy[stem]
            elif ending.isalpha() and stem[: len(start)] in by_stem:
                yield ("partner", ending), name, by_stem[stem[: len(start)]]


def _spread[T](items: Sequence[T]) -> list[T]:
    """A few items, from the first to the last."""
    return [items[index] for index in sorted({i * (len(items) - 1) // (_PROBES - 1) for i in range(_PROBES)})]


def _outline(pairs: Sequence[tuple[File, File]]) -> bool:
    masks, partners = zip(*pairs, strict=True)
    return _contrast(masks, partners, _Look.REGIONS)


def _contrast(masks: Sequence[File], pictures: Sequence[File], *telling: _Look) -> bool:
    """Whether `masks` look like masks, one of them in a `telling` way, and `pictures` do not."""
    looks = []
    for mask in masks:
        looks.append(_look(mask))
        if looks[-1] is _Look.PHOTO:
            return False
    return any(look in telling for look in looks) and any(_look(file) is _Look.PHOTO for file in pictures)


def _look(file: File) -> _Look:
    """A mask has a few flat values on black, or is black and white with edges that JPEG has blurred."""
    try:
        pixels = _thumbnail(Path(file[0].path, file[1]))
    except Exception:  # Pillow raises many kinds for a damaged file, which the audit reports.
        return _Look.UNREADABLE
    colours = np.unique(pixels, axis=0)
    dark, light = (pixels <= 24).all(axis=1), (pixels >= 231).all(axis=1)
    if len(colours) == 1:
        return _Look.BLANK if dark.all() or light.all() else _Look.PHOTO
    flat = len(colours) <= (32 if (pixels == 0).all(axis=1).any() else 4)
    two_toned = dark.any() and light.any() and (dark | light).mean() > 0.9
    return _Look.REGIONS if flat or two_toned else _Look.PHOTO


def _thumbnail(path: Path) -> np.ndarray:
    """Some of a picture's pixels, unblended, as `[pixels, channels]`."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        with Image.open(path, formats=("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")) as image:
            small = image.resize((128, 128), Image.Resampling.NEAREST)
    deep = small.mode.startswith(("I", "F"))
    return np.asarray(small if deep else small.convert("RGB")).reshape(128 * 128, -1)
