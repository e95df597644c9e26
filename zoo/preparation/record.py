"""`samples.json`: which samples a model has seen, as digests that give away neither pictures nor paths."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from zoo.data.audit.survey import Survey
from zoo.data.samples import Sample
from zoo.model_folder.contents import ModelFolder, read_json, reading_part
from zoo.preparation.prepare import Data

_DIGEST_BYTES = 8
_ROWS_IN_DIGEST = 16
"""A row of few values is known by its neighbours too. Alone, it could be guessed, and may recur by chance."""


def record_of(data: Data, learnt: Iterable[Sample], *, is_taught: bool = False) -> dict[str, Any]:
    """Pictures that are related to those learnt from are listed too, since they may be met again without them.

    So are those that crops were cut from, since another box of such a picture is not new either.
    """
    own, in_order = set(learnt), data.input.recurs_by_chance(data.dataset.train)
    digests = _digests(data.survey, in_order)
    lists = {"learnt": own, "related": data.survey.seen(own) - own}
    record = {name: sorted({digests[sample] for sample in samples}) for name, samples in lists.items()}
    further = {short(sample.cut_from) for sample in own if sample.cut_from}
    further.update(data.teaching.digests if is_taught else (), data.past.digests)
    record["related"] = sorted(further.union(record["related"]).difference(record["learnt"]))
    return {"in_order": in_order, **record}


class Record:
    def __init__(self, folder: ModelFolder) -> None:
        stored = read_json(folder.samples)
        with reading_part(folder.samples):
            self._in_order, self.learnt = stored["in_order"], set(stored["learnt"])
            self.listed = self.learnt.union(stored["related"])

    def seen(self, survey: Survey) -> set[Sample]:
        """The surveyed samples that the model has seen, in any form."""
        digests = _digests(survey, self._in_order)
        return survey.seen(
            sample
            for sample, digest in digests.items()
            if digest in self.listed or (sample.cut_from and short(sample.cut_from) in self.listed)
        )

    def is_all_in(self, survey: Survey) -> bool:
        """Whether everything that the model learnt from was surveyed."""
        return self.learnt <= set(_digests(survey, self._in_order).values())


def short(digest: bytes) -> str:
    return digest[:_DIGEST_BYTES].hex()


def _digests(survey: Survey, in_order: bool) -> dict[Sample, str]:
    by_sample: dict[Sample, str] = {}
    for samples in survey.dataset.splits.values():
        digests = list(map(survey.digest, samples))
        by_sample.update(
            zip(samples, map(short, _with_neighbours(digests) if in_order else digests), strict=True)
        )
    return by_sample


def _with_neighbours(digests: Sequence[bytes]) -> list[bytes]:
    """Each row's digest with those of the rows before it, so that rows added at the end change none."""
    joint, met = [], Counter[bytes]()
    for index in range(len(digests)):
        start = max(0, index + 1 - _ROWS_IN_DIGEST)
        window = hashlib.sha256(b"".join(digests[start : start + _ROWS_IN_DIGEST])).digest()
        joint.append(hashlib.sha256(b"%d %b" % (met[window], window)).digest())
        met[window] += 1
    return joint
