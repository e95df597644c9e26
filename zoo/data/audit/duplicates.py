"""Near copies: one picture, resized or saved again."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from zoo.data.audit.groups import sharing
from zoo.data.audit.likeness import compared_size, is_copy
from zoo.data.audit.neighbours import near_neighbours
from zoo.data.audit.signatures import Signatures
from zoo.data.disjoint_set import DisjointSet
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import TO_UPRIGHT, Picture, Unreadable, read, turned
from zoo.data.samples import Source
from zoo.parallel import ordered_map
from zoo.progress import bar

# Each orientation undoes itself, except the quarter turns.
_UNDONE_BY = {6: 8, 8: 6}
_SERIES = 4


def near_copies(sources: Sequence[Source], signatures: Signatures, decoding: Decoding) -> list[list[int]]:
    """The sets of copies among pictures, as indices. Thumbnails propose pairs, and the pictures decide."""
    views = _Views(sources, signatures, decoding)
    waiting = near_neighbours(views.thumbnails)
    # The largest picture of a set stands for it.
    sets = DisjointSet(len(sources), rank=signatures["size"].prod(axis=1, dtype=np.int64).tolist())
    verdicts: dict[tuple[int, int], bool] = {}

    def judge(pairs: list[tuple[int, int]]) -> None:
        new = sorted({_sorted(*pair) for pair in pairs} - verdicts.keys())
        with bar("Comparing look-alikes", len(new), "pairs") as advance:
            for pair, verdict in zip(new, ordered_map(views.are_copies, new), strict=True):
                verdicts[pair] = verdict
                advance(1)

    def set_of(view: int) -> int:
        return sets.find(views.picture[view])

    # Each picture tries its neighbours in turn, and stops at the first that is no copy. So a picture with no
    # copy costs one comparison at most, however many look like it.
    while waiting:
        waiting = {
            view: rest
            for view, others in waiting.items()
            if (rest := [other for other in others if set_of(other) != set_of(view)])
        }
        pairs = [(view, others[0]) for view, others in waiting.items()]
        judge(pairs)
        for one, other in pairs:
            heads = _sorted(set_of(one), set_of(other))
            # A blurred copy can pass for either of two different pictures, and must not join them.
            ends = {views.picture[one], views.picture[other]}
            if verdicts[_sorted(one, other)] and (
                len(set(heads)) == 1 or set(heads) == ends or views.are_copies_either_way(*heads)
            ):
                sets.join(heads)
            else:
                del waiting[one]
    parts = [
        part for members in sets.parts() if len(members) > 1 for part in _less_series(members, signatures)
    ]
    return [members for members in parts if len(members) > 1]


def _less_series(members: list[int], signatures: Signatures) -> list[list[int]]:
    """Many versions of a scene, all stored alike, are a fixed camera's series, unless they are equal."""
    own = signatures[members]
    equal = sharing(thumbnail.tobytes() for thumbnail in own["thumbnail"])
    stored_alike = (own["size"] == own["size"][0]).all() and (own["coarseness"] == own["coarseness"][0]).all()
    if stored_alike and len(equal) >= _SERIES:
        return [[members[place] for place in places] for places in equal]
    return [members]


def _sorted(one: int, other: int) -> tuple[int, int]:
    return min(one, other), max(one, other)


class _Views:
    """Every picture upright, and then, as stored, those that EXIF turns: a copy often loses the tag."""

    def __init__(self, sources: Sequence[Source], signatures: Signatures, decoding: Decoding) -> None:
        self._sources, self._prints, self._decoding = sources, signatures, decoding
        tagged: list[int] = np.flatnonzero(signatures["orientation"] > 1).tolist()
        self._as_stored = {index: len(sources) + place for place, index in enumerate(tagged)}
        self.picture = [*range(len(sources)), *tagged]
        stored = [
            np.asarray(self._turn(Image.fromarray(signatures["thumbnail"][index]), view))[None]
            for index, view in self._as_stored.items()
        ]
        self.thumbnails = np.concatenate([signatures["thumbnail"], *stored]).reshape(len(self.picture), -1)

    def are_copies(self, pair: tuple[int, int]) -> bool:
        size = compared_size(*map(self._size, pair))
        try:
            return is_copy(self._read(pair[0], size), self._read(pair[1], size))
        except Unreadable:  # The file has changed since its signature was taken.
            return False

    def are_copies_either_way(self, one: int, other: int) -> bool:
        pairs = [(one, other), (self._as_stored.get(one, one), self._as_stored.get(other, other))]
        return any(map(self.are_copies, dict.fromkeys(pairs)))

    def _orientation(self, view: int) -> int:
        """The turn from the upright picture to this view."""
        tag = 1 if view < len(self._sources) else int(self._prints["orientation"][self.picture[view]])
        return _UNDONE_BY.get(tag, tag)

    def _size(self, view: int) -> tuple[int, int]:
        width, height = self._prints["size"][self.picture[view]].tolist()
        return turned((width, height), self._orientation(view))

    def _turn(self, image: Image.Image, view: int) -> Image.Image:
        return image.transpose(TO_UPRIGHT[self._orientation(view)])

    def _read(self, view: int, size: tuple[int, int]) -> Picture:
        source, upright = self._sources[self.picture[view]], view < len(self._sources)
        return read(source, self._decoding, at_least=size, audit=True, upright=upright)
