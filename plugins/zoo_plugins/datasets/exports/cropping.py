"""Turns boxes into samples."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from zoo.cache import Store
from zoo.data.audit.groups import bursts, exported_versions
from zoo.data.audit.scanning import look_alikes, opencv_on_one_thread, scan
from zoo.data.disjoint_set import DisjointSet
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.crops import Window, cut
from zoo.data.pictures.decode import MIRRORED_ACROSS, MIRRORED_DOWN, Size, Unreadable, turned, whole_values
from zoo.data.samples import Sample, Skipped
from zoo.parallel import ordered_map
from zoo.progress import bar, notice
from zoo.text import counted
from zoo_plugins.datasets.exports.entries import Edges, Entry

_SAME_SHAPE = 0.02
"""A picture was only scaled since it was labelled if its sides' ratio differs by less than this."""


@dataclass
class _Whole:
    """A picture that has boxes."""

    entry: Entry
    sample: Sample
    digest: bytes
    size: Size
    """Upright."""
    orientation: int

    def fits(self, size: tuple[float, float]) -> bool:
        """Whether the size that the export states has this shape."""
        stated = self.entry.size
        return stated is None or math.isclose(stated[0] / stated[1], size[0] / size[1], rel_tol=_SAME_SHAPE)

    @property
    def was_seen_as_stored(self) -> bool:
        return not self.fits(self.size) and self.fits(turned(self.size, self.orientation))


def crops(wholes: Sequence[tuple[Entry, Sample]]) -> tuple[list[tuple[str, Sample]], list[Skipped]]:
    """A sample for each box, with its split; and the boxes and pictures that give none."""
    pictures, skipped = _surveyed(wholes)
    ignores_exif = any(whole.was_seen_as_stored for whole in pictures)
    if ignores_exif:
        notice(
            "The export's sizes show that its tool ignored EXIF orientation. The boxes are turned with the pictures."
        )
    placed = []
    with bar("Cutting out boxes", len(pictures)) as advance:
        for whole, results in zip(
            pictures, ordered_map(lambda whole: list(_cut(whole, ignores_exif)), pictures), strict=True
        ):
            placed += [(whole.entry.split or "train", one) for one in results if isinstance(one, Sample)]
            skipped += [one for one in results if isinstance(one, Skipped)]
            advance(1)
    if shapeless := sum(box.edges is None for entry, _ in wholes for box in entry.boxes):
        notice(f"Left out: {counted(shapeless, 'shape')} with no box to cut out, such as points and lines.")
    return placed, skipped


def _surveyed(wholes: Sequence[tuple[Entry, Sample]]) -> tuple[list[_Whole], list[Skipped]]:
    """Crops no longer show that their pictures are copies, versions or a burst, so the pictures are grouped first."""
    with Store() as store, opencv_on_one_thread():
        scanned = scan([sample.source for _, sample in wholes], Decoding(), store, with_keypoints=True)
        readable = [index for index in range(len(wholes)) if index not in scanned.failures]
        sound = scanned.at(readable)
        copies, (versions, _) = look_alikes(sound, [None] * len(readable), store)
    samples = [wholes[index][1] for index in readable]
    shots = [members for kind in bursts(samples, sound.signatures, sound.digests) for members in kind]
    groups = DisjointSet(len(wholes))
    for members in (*copies, *versions, *exported_versions(samples)):
        groups.join(readable[place] for place in members)
    for members in shots:  # As with whole pictures, a burst does not overrule the owner's splits.
        groups.join(readable[place] for place in members if wholes[readable[place]][0].split == "train")
    names = {index: min(scanned.digests[i] for i in part).hex() for part in groups.parts() for index in part}

    pictures, skipped = [], []
    for index, (entry, sample) in enumerate(wholes):
        (width, height), orientation = (
            scanned.signatures[index][key].tolist() for key in ("size", "orientation")
        )
        if index in scanned.failures and entry.picture:
            # A picture of many bands can't be shown before `--bands` picks some, but it can be cut.
            with suppress(Unreadable), whole_values(entry.picture.path) as (values, orientation, _):
                height, width = values.shape[:2]
        if width:
            grouped = replace(sample, group=names[index])
            pictures.append(_Whole(entry, grouped, scanned.digests[index], (width, height), orientation))
        else:
            skipped.append(Skipped(sample.id, scanned.failures[index]))
    return pictures, skipped


def _cut(whole: _Whole, ignores_exif: bool) -> Iterator[Sample | Skipped]:
    entry, sample = whole.entry, whole.sample
    # A half turn or a mirror image leaves the size as it is, so other pictures must speak for it.
    orientation = (
        whole.orientation if ignores_exif and whole.fits(turned(whole.size, whole.orientation)) else 1
    )
    seen = turned(whole.size, orientation)
    if entry.size and not whole.fits(seen):
        sizes = f"{whole.size[0]} × {whole.size[1]} pixels, but {entry.size[0]:g} × {entry.size[1]:g}"
        yield Skipped(sample.id, f"it has {sizes} at {entry.where}, so its boxes would not fit")
        return
    frame = (1, 1) if entry.relative else entry.size or seen
    labels: dict[tuple[Window, str], None] = {}
    for place, box in enumerate(entry.boxes, 1):
        if box.edges is None:
            continue
        window = _window(box.edges, frame, orientation, whole.size)
        if not window.width * window.height:
            yield Skipped(window.of(sample.id), f"box {place} of {entry.where} holds no pixel of the picture")
        elif (window, box.label) in labels:
            yield Skipped(window.of(sample.id), f"listed again as box {place} of {entry.where}")
        else:
            labels[window, box.label] = None
    assert entry.picture
    try:
        files = cut(entry.picture.path, whole.digest, (window for window, _ in labels))
    except Unreadable as error:
        yield Skipped(sample.id, error.reason)
        return
    for window, label in labels:
        yield replace(
            sample, id=window.of(sample.id), source=files[window], label=label, cut_from=whole.digest
        )


def _window(edges: Edges, frame: tuple[float, float], orientation: int, size: Size) -> Window:
    """`edges` are measured in a `frame` that `orientation` turns into the upright picture of `size`."""
    across, down = (sorted(min(1, max(0, edge / frame[axis])) for edge in edges[axis::2]) for axis in (0, 1))
    if orientation >= 5:
        across, down = down, across
    if orientation in MIRRORED_ACROSS:
        across = [1 - across[1], 1 - across[0]]
    if orientation in MIRRORED_DOWN:
        down = [1 - down[1], 1 - down[0]]
    left, right, top, bottom = (
        round(share * side) for own, side in zip((across, down), size, strict=True) for share in own
    )
    return Window(left, top, right - left, bottom - top)
