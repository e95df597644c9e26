"""`samples.json`: which samples a model has seen, as digests that give away neither pictures nor paths."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo.data.groups import rows_are_distinctive
from zoo.data.samples import Sample
from zoo.data.survey import Survey
from zoo.deploy.contract import SAMPLES_FILE
from zoo.errors import ZooError

_DIGEST_BYTES = 8
_ROWS_IN_DIGEST = 16
"""A row of few values is known by its neighbours too. Alone, it could be guessed, and may recur by chance."""


def write_record(folder: Path, survey: Survey, learnt: Iterable[Sample]) -> None:
    """Pictures that are related to those learnt from are listed too, since they may be met again without them."""
    dataset, own = survey.dataset, set(learnt)
    in_order = bool(dataset.columns) and not rows_are_distinctive([sample.source for sample in dataset.train])
    digests = _digests(survey, in_order)
    lists = {"learnt": own, "related": survey.seen(own) - own}
    record = {name: sorted({digests[sample] for sample in samples}) for name, samples in lists.items()}
    (folder / SAMPLES_FILE).write_text(json.dumps({"in_order": in_order, **record}) + "\n")


class Record:
    def __init__(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            self._in_order, self._learnt = stored["in_order"], set(stored["learnt"])
            self._listed = self._learnt.union(stored["related"])
        except (ValueError, KeyError, TypeError) as error:
            raise ZooError(f"{path} is damaged ({error}). Copy the model folder again.") from error

    def seen(self, survey: Survey) -> set[Sample]:
        """The surveyed samples that the model has seen, in any form."""
        digests = _digests(survey, self._in_order)
        return survey.seen(sample for sample, digest in digests.items() if digest in self._listed)

    def is_all_in(self, survey: Survey) -> bool:
        """Whether everything that the model learnt from was surveyed."""
        return self._learnt <= set(_digests(survey, self._in_order).values())


def _digests(survey: Survey, in_order: bool) -> dict[Sample, str]:
    found: dict[Sample, str] = {}
    for samples in survey.dataset.splits.values():
        digests = list(map(survey.digest, samples))
        short = (
            digest[:_DIGEST_BYTES].hex() for digest in (_with_neighbours(digests) if in_order else digests)
        )
        found.update(zip(samples, short, strict=True))
    return found


def _with_neighbours(digests: Sequence[bytes]) -> list[bytes]:
    """Each row's digest with those of the rows before it, so that rows added at the end change none."""
    found, met = [], Counter[bytes]()
    for index in range(len(digests)):
        start = max(0, index + 1 - _ROWS_IN_DIGEST)
        window = hashlib.sha256(b"".join(digests[start : start + _ROWS_IN_DIGEST])).digest()
        found.append(hashlib.sha256(b"%d %b" % (met[window], window)).digest())
        met[window] += 1
    return found
