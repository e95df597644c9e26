"""Related pictures: mirrored, turned, cropped and relit versions of one picture, and frames of one clip.

Keypoints propose pairs, and a pair is related if its detail agrees once one is laid over the other. Different parts
under a fixed camera agree too. They give themselves away as one scene that fills a class or has several labels,
and within such a scene a pair must agree far better than its pictures usually do.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.data.audit import keypoints
from zoo.data.audit.alignment import NONE, Agreement, agreement, matched
from zoo.data.audit.keypoints import Keypoints
from zoo.data.audit.votes import proposals
from zoo.data.disjoint_set import DisjointSet
from zoo.data.pictures.decode import Picture, Unreadable
from zoo.parallel import ordered_map
from zoo.progress import bar


@dataclass(frozen=True)
class _Tuning:
    """Set with benchmarks/related.py."""

    version_correlation: float = 0.8
    version_unlike: float = 0.07
    """Versions of one picture agree everywhere."""
    frame_correlation: float = 0.65
    """In a clip's frames, things move."""
    misses: int = 2
    """A picture stops trying its proposals after so many that are not related."""
    passes: int = 4
    scene_correlation: float = 0.4
    """Pictures that agree this well show much the same, related or not."""
    one_scene_correlation: float = 0.8
    least_crowd: int = 10
    crowd_share: float = 0.5
    """Of a class."""
    clip_correlation: float = 0.9
    clip_share: float = 0.8
    """Pictures that all agree by `clip_correlation` are a clip, until they are this share of a class."""
    least_others: int = 3
    other_labels: float = 0.1
    stands_out: float = 4
    """In a crowd, a related pair differs this many times less than a usual pair."""
    usual_pairs: int = 24
    parts: int = 5
    """A crowd that is most of a class must be left in so many sets, or the class could not be measured."""


_TUNING = _Tuning()
_VIEWS_KEPT = 2048
Pair = tuple[int, int, bool]
"""Two pictures, and whether one is to be mirrored."""


class Related(NamedTuple):
    sets: list[list[int]]
    one_scene: list[Hashable]
    """The classes whose pictures nearly all show one scene, and that are not in one set for all that."""


def related(
    points: Sequence[Keypoints], labels: Sequence[Hashable], read: Callable[[int], Picture]
) -> Related:
    """`read` decodes the picture at an index."""
    pictures, totals = _Pictures(points, read), Counter(labels)
    result, uncrowded = Related([], []), []
    for scene in pictures.linked(
        range(len(points)), lambda pair: pair.correlation > _TUNING.scene_correlation
    ):
        held = Counter(labels[index] for index in scene)
        shares = {label: count / totals[label] for label, count in held.items()}
        mixed = len(scene) - max(held.values()) >= max(
            _TUNING.least_others, _TUNING.other_labels * len(scene)
        )
        if not (mixed or (len(scene) >= _TUNING.least_crowd and max(shares.values()) > _TUNING.crowd_share)):
            uncrowded += scene
            continue
        usual = pictures.usual_correlation(scene)
        filled = [label for label, share in shares.items() if share > _TUNING.clip_share]
        if usual >= _TUNING.clip_correlation and not (mixed or filled):
            uncrowded += scene
            continue
        stands_out = partial(_are_related, least=1 - (1 - usual) / _TUNING.stands_out)
        result.sets.extend(
            pictures.linked(scene, stands_out, len(scene) / _TUNING.parts if filled else math.inf)
        )
        result.one_scene.extend(filled if usual >= _TUNING.one_scene_correlation else ())
    result.sets.extend(pictures.linked(uncrowded, _are_related))
    return result


def _are_related(pair: Agreement, least: float = 0) -> bool:
    versions = pair.correlation > _TUNING.version_correlation and pair.unlike < _TUNING.version_unlike
    frames = pair.steady and pair.correlation > _TUNING.frame_correlation
    return (versions or frames) and pair.correlation > least


class _Pictures:
    def __init__(self, points: Sequence[Keypoints], read: Callable[[int], Picture]) -> None:
        self._points, self._read = points, read
        self._view = lru_cache(_VIEWS_KEPT)(self._load)
        self._known: dict[Pair, Agreement] = {}

    def linked(
        self, members: Sequence[int], links: Callable[[Agreement], bool], largest: float = math.inf
    ) -> list[list[int]]:
        """The sets of two to `largest` members that links make. The pairs that agree best are joined first."""
        sets, voters = DisjointSet(len(members)), list(range(len(members)))

        def may_join(one: int, other: int) -> bool:
            return sets.find(one) != sets.find(other) and sets.size(one) + sets.size(other) < largest + 1

        # A picture's keypoints vote for its nearest versions, so each set gets to vote again, for other sets.
        for _ in range(_TUNING.passes):
            if len({sets.find(voter) for voter in voters}) < 2:
                break
            proposed = proposals(
                [self._points[members[voter]] for voter in voters], list(map(sets.find, voters))
            )
            waiting = {
                voters[one]: [(voters[other], mirror) for other, mirror in own]
                for one, own in proposed.items()
            }
            misses, joined = Counter[int](), False
            while waiting := {
                one: rest
                for one, own in waiting.items()
                if misses[one] < _TUNING.misses and (rest := [pair for pair in own if may_join(one, pair[0])])
            }:
                pairs = [(one, *own.pop(0)) for one, own in waiting.items()]
                agreed = self._compared(
                    [(members[one], members[other], mirror) for one, other, mirror in pairs]
                )
                for pair, (one, other, _) in sorted(zip(agreed, pairs, strict=True), reverse=True):
                    if not links(pair):
                        misses[one] += 1
                    elif may_join(one, other):
                        sets.join([one, other])
                        joined = True
            voters = [place for place in range(len(members)) if joined and sets.size(place) > 1]
        return [[members[place] for place in part] for part in sets.parts() if len(part) > 1]

    def _compared(self, pairs: list[Pair]) -> list[Agreement]:
        keys = [(min(one, other), max(one, other), mirror) for one, other, mirror in pairs]
        new = sorted(set(keys) - self._known.keys())
        with bar("Looking for related pictures", len(new), "pairs") as advance:
            for key, agreed in zip(new, ordered_map(self._compare, new), strict=True):
                self._known[key] = agreed
                advance(1)
        return [self._known[key] for key in keys]

    def usual_correlation(self, scene: Sequence[int]) -> float:
        """Of two of the scene's pictures that are drawn at random."""
        chance = np.random.default_rng(0)
        pairs = [chance.choice(scene, 2, replace=False).tolist() for _ in range(_TUNING.usual_pairs)]
        both = [(one, other, mirror) for one, other in pairs for mirror in (False, True)]
        correlations = np.array([each.correlation for each in self._compared(both)]).reshape(-1, 2).max(1)
        # Pairs that could not be laid over each other say little about those that can.
        return float(np.median(correlations[correlations > 0])) if correlations.max() > 0 else 0

    def _compare(self, pair: Pair) -> Agreement:
        one, other, mirror = pair
        points = keypoints.mirrored(self._points[other]) if mirror else self._points[other]
        if (transform := matched(self._points[one], points)) is None:
            return NONE
        try:
            first, second = self._view(one), self._view(other)
        except Unreadable:  # The file has changed since its keypoints were found.
            return NONE
        agreed = agreement(first, second[:, ::-1].copy() if mirror else second, transform)
        return agreed._replace(steady=agreed.steady and not mirror)

    def _load(self, index: int) -> NDArray[np.uint8]:
        return keypoints.grey_view(self._read(index))
