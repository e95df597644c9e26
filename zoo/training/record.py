"""`samples.json`: which samples a model has seen, as digests that give away neither pictures nor paths."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo.data.samples import Sample
from zoo.data.survey import Survey
from zoo.deploy.contract import SAMPLES_FILE
from zoo.errors import ZooError

_DIGEST_BYTES = 8
_ROWS_IN_DIGEST = 16
"""A row is known by its neighbours too. Alone, it could be guessed from its digest, and may recur by chance."""


def write_record(folder: Path, survey: Survey, learnt: Iterable[Sample]) -> None:
    """Pictures that are related to those learnt from are listed too, since they may be met again without them."""
    digests, own = _digests(survey), set(learnt)
    lists = {"learnt": own, "related": survey.seen(own) - own}
    record = {name: sorted({digests[sample] for sample in samples}) for name, samples in lists.items()}
    (folder / SAMPLES_FILE).write_text(json.dumps(record) + "\n")


def recorded(folder: Path, survey: Survey) -> set[Sample] | None:
    """The surveyed samples that the folder's model has seen. None if the folder has no record."""
    path = folder / SAMPLES_FILE
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        listed = {*record["learnt"], *record["related"]}
    except (ValueError, KeyError, TypeError) as error:
        raise ZooError(f"{path} is damaged ({error}). Copy the model folder again.") from error
    return survey.seen(sample for sample, digest in _digests(survey).items() if digest in listed)


def _digests(survey: Survey) -> dict[Sample, str]:
    found: dict[Sample, str] = {}
    for samples in survey.dataset.splits.values():
        digests: Sequence[bytes] = list(map(survey.digest, samples))
        if survey.dataset.columns:
            digests = _with_neighbours(digests)
        found |= {
            sample: digest[:_DIGEST_BYTES].hex() for sample, digest in zip(samples, digests, strict=True)
        }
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
