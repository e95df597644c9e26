"""A teacher's features. Each picture passes it once, unchanged, and the result is cached."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo.cache import Store
from zoo.data.samples import Sample, Skipped
from zoo.errors import ZooError
from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate, assemble
from zoo.fit.device import Device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.preparation.prepare import Data, Teaching
from zoo.preparation.teaching import teacher_folder
from zoo.progress import bar
from zoo.recipe.files import updated
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import ModelFile

_SHARED = {"data", "task", "label", "holdout", "seed", "preprocess"}
"""The keys of the student's recipe that hold for a backbone that teaches it."""


def teacher_candidate(name: str, recipe: Recipe, data: Data) -> Candidate:
    """A frozen backbone, at its own size."""
    shared = Recipe(**recipe.model_dump(include=_SHARED, exclude_none=True))
    return assemble(updated(shared, {"backbone": name}), replace(data, extra_inputs={}, teaching=Teaching()))


def teacher_features(recipe: Recipe, data: Data, device: Device, samples: Sequence[Sample]) -> Tensor:
    assert recipe.teacher
    if folder := teacher_folder(recipe.teacher):
        return distributed.from_main(lambda: _embeddings(folder.path, data, samples, device))
    teacher = teacher_candidate(recipe.teacher, recipe, data)
    train = teacher.splits.train
    body = Body(teacher.preprocessing.fitted(train), teacher.network.split_at_output_layer(), train)
    return Features(extractor_for(body, device), data.survey.digest).of(samples)[0]


def _embeddings(model: Path, data: Data, samples: Sequence[Sample], device: Device) -> Tensor:
    keys = [bytes.fromhex(data.teaching.key)[:16] + data.survey.digest(sample) for sample in samples]
    with Store() as store:
        rows = dict(zip(keys, store.get_many(keys), strict=True))
        missing = {key: sample for key, sample in zip(keys, samples, strict=True) if rows[key] is None}
        where = "auto" if device.is_cuda else "cpu"
        answers = ModelFile(model, where).outputs(list(missing.values())) if missing else ()
        with bar("Asking the teacher", len(missing)) as advance:
            for key, outputs in zip(missing, answers, strict=True):
                if isinstance(outputs, Skipped):
                    raise ZooError(f"The teacher can't read {outputs.path}: {outputs.reason}.")
                rows[key] = outputs.values["embedding"].tobytes()
                advance(1)
        store.put_many((key, rows[key] or b"") for key in missing)
    return torch.from_numpy(np.stack([np.frombuffer(rows[key] or b"", np.float32) for key in keys]))
