"""Finds the pictures that an export names.

A name is only ever matched against the files that are there. It is never opened as given, so an address or another
machine's path leads nowhere else.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import platformdirs

from zoo.data.samples import Skipped
from zoo.data.sources.names import class_name, settle_eval, split_of
from zoo.data.sources.walking import Folder, Walk, has_picture_suffix
from zoo.errors import UsageError
from zoo.text import some
from zoo_plugins.datasets.exports.entries import Entry, Picture, folder_split

_MASKS = re.compile("mask|segmentation|annot|label")
_UPLOAD = re.compile(r".*/data/upload/((?:\d+/)?\w[\w.-]*)")


class NoPictures(UsageError):
    """None of an export's pictures can be had."""


@dataclass(eq=False)
class _Place:
    """A folder that holds pictures."""

    folder: Folder
    split: str | None
    parts: list[str]

    def picture(self, name: str) -> Picture:
        return Picture(self.folder.show(name), self.folder.path / name)


class PictureIndex:
    """The pictures under a folder, by name."""

    def __init__(self, root: Folder) -> None:
        self.root = root
        self.split_of = cache(partial(folder_split, root=root))

    @cached_property
    def _places(self) -> list[_Place]:
        return [
            _Place(folder, self.split_of(folder), _parts(str(folder.path.absolute())))
            for folder in Walk([self.root]).folders(self.root)
            if folder.contents.pictures
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[_Place, str]]]:
        """By the name with its suffix, and without."""
        by_name = defaultdict(list)
        for place in self._places:
            for name in place.folder.contents.pictures:
                loose = _loose(name)
                for key in {loose, loose.rpartition(".")[0] if has_picture_suffix(name) else loose}:
                    by_name[key].append((place, name))
        return by_name

    @cached_property
    def _splits(self) -> set[str | None]:
        return {place.split for place in self._places}

    @cached_property
    def _folder_names(self) -> set[str]:
        return {place.parts[-1] for place in self._places if place.parts}

    def unlisted(self, entries: Sequence[Entry]) -> list[Picture]:
        """The pictures that lie among an export's own, and that it does not mention."""
        listed = {entry.picture.path for entry in entries if entry.picture}
        folders = {
            folder for folder in {path.parent for path in listed} if folder.is_relative_to(self.root.path)
        }
        places = [place for place in self._places if place.folder.path in folders] if folders else []
        pictures = (place.picture(name) for place in places for name in place.folder.contents.pictures)
        return [picture for picture in pictures if picture.path not in listed]

    def find(self, entry: Entry) -> list[tuple[Picture, str | None]]:
        """The pictures that fit best, each with its folder's split. Several fit if the export is ambiguous."""
        split = entry.split or self.split_of(entry.file.folder)
        for path in entry.names:
            *folders, _ = _parts(path) or [""]
            name = re.split(r"[/\\]", path)[-1]
            fits = [
                fit
                for fit in self._by_name.get(_loose(name), ())
                if not self._is_another(fit[0], folders, split)
            ]
            if len(fits) > 1:
                home = _parts(str(entry.file.folder.path.absolute()))
                ranks = [_rank(place, own, folders, name, home, split) for place, own in fits]
                best = max(ranks)
                fits = [fit for fit, rank in zip(fits, ranks, strict=True) if rank == best]
            if fits:
                return [(place.picture(own), place.split) for place, own in fits]
        return []

    def _is_another(self, place: _Place, folders: Sequence[str], split: str | None) -> bool:
        """If `a/1.jpg` is missing, `b/1.jpg` must not stand in for it."""
        if folders and folders[-1] in self._folder_names and place.parts[-1:] != folders[-1:]:
            return True
        is_named = bool(place.split) and place.split in map(split_of, folders)
        return bool(split and place.split and split != place.split and split in self._splits) and not is_named


def _rank(
    place: _Place, own: str, folders: list[str], name: str, home: list[str], split: str | None
) -> tuple[int, ...]:
    """How well the picture `own` fits the path that a file in `home` gives as `folders` and `name`."""
    return (
        _shared(folders[::-1], place.parts[::-1]),
        split is not None and place.split == split,
        _shared(home, place.parts),
        place.parts == home + folders,
        name in (own, own.rpartition(".")[0]),
        not _MASKS.search(place.parts[-1] if place.parts else ""),
    )


def located(entries: Sequence[Entry], index: PictureIndex, title: str) -> tuple[list[Entry], list[Skipped]]:
    """One entry for each picture that was found, with that picture and its split; and the others."""
    by_picture, skipped = defaultdict(list), []
    for entry in entries:
        fits = [(entry.picture, None)] if entry.picture else index.find(entry) or _uploaded(entry)
        if len(fits) == 1:
            entry.picture, split = fits[0]
            entry.split = entry.split or index.split_of(entry.file.folder) or split
            by_picture[fits[0][0].path].append(entry)
        else:
            problem = f"could be {some([picture.id for picture, _ in fits], 3)}" if fits else "no such file"
            skipped.append(Skipped(entry.names[0].lstrip("/"), f"{problem}, listed at {entry.where}"))
    if not by_picture:
        example = f", such as {skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise NoPictures(
            f"None of the pictures of the {title} export can be found in {index.root}{example}. Put the pictures "
            "in that folder or in one below it. Addresses are never downloaded."
        )
    kept = []
    for alike in by_picture.values():
        if entry_kept := _one_of(alike, title):
            kept.append(entry_kept)
        else:
            problem = f"{some([entry.where for entry in alike], 3)} label it differently"
            skipped.append(Skipped(alike[0].picture.id if alike[0].picture else "", problem))
    _settle_splits(kept)
    return kept, skipped


def _one_of(alike: Sequence[Entry], title: str) -> Entry | None:
    """Of the entries for one picture. None if one file has several that differ."""
    if len(alike) == 1:
        return alike[0]
    first, *others = [entry for entry in alike if entry.labelled] or alike
    for other in others:
        if other.opinion != first.opinion:
            if other.file.path == first.file.path:
                return None
            raise UsageError(
                f"Two {title} files label {first.picture and first.picture.id} differently: {first.where} and "
                f"{other.where}. Give the file to use, or move the other away."
            )
    # A picture that is trained on can measure nothing.
    splits = [entry.split for entry in alike if entry.split]
    first.split = "train" if "train" in splits else next(iter(splits), None)
    return first


def _settle_splits(entries: Collection[Entry]) -> None:
    """An export of one split is all for training. A held-out split with no label at all has not been labelled."""
    present = {entry.split or "train" for entry in entries}
    with_labels = {entry.split or "train" for entry in entries if entry.boxes or any(entry.cells.values())}
    for entry in entries:
        split = entry.split or "train"
        entry.labelled = entry.labelled and split != "unlabelled" and split in {*with_labels, "train"}
        entry.split = "train" if len(with_labels) == 1 or not entry.labelled else settle_eval(split, present)


def _uploaded(entry: Entry) -> list[tuple[Picture, str | None]]:
    """Label Studio's JSON and CSV come without pictures, but on its own machine it keeps the uploads here."""
    if match := _UPLOAD.fullmatch(entry.names[0]):
        home = os.environ.get("LABEL_STUDIO_BASE_DATA_DIR") or platformdirs.user_data_dir("label-studio")
        if os.path.isfile(path := Path(home, "media", "upload", match[1])):  # noqa: PTH113 - never raises
            return [(Picture(str(path), path), None)]
    return []


def _loose(name: str) -> str:
    """Label Studio puts underscores for an upload's spaces, and drops its other punctuation."""
    return re.sub(r"[^-\w.]", "", class_name(name).replace(" ", "_")).casefold()


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", class_name(path).casefold()) if part.strip(".")]


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many parts two paths begin with alike."""
    return len(os.path.commonprefix([list(one), list(other)]))  # noqa: RUF071 - it is given whole parts
