"""A teacher's features. Each picture passes it once, unchanged, and the result is cached."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo.cache import Store
from zoo.data.audit.signatures import content_digest
from zoo.data.pictures.decode import Changed
from zoo.data.samples import Sample, Skipped
from zoo.errors import UsageError, ZooError
from zoo.exporting.shared_features import output_source
from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate, assemble
from zoo.fit.assembly.networks import facts_of
from zoo.fit.device import Device
from zoo.fit.extractors import Body, extractor_for
from zoo.fit.features import Features
from zoo.preparation.prepare import Data, Teaching
from zoo.preparation.teaching import key_of, teacher_folder
from zoo.progress import bar
from zoo.recipe.files import updated
from zoo.recipe.settings import Recipe
from zoo.registry import registry
from zoo.runtime.model_file import ModelFile, Outputs

_SHARED = {"data", "task", "label", "holdout", "seed"}
"""The keys of the student's recipe that hold for a backbone that teaches it."""
_KEPT_AT_ONCE = 256


def teacher_candidate(name: str, recipe: Recipe, data: Data) -> Candidate:
    """A frozen backbone, at its own size and with its own normalisation. It sees the student's part of a picture."""
    shared = Recipe(**recipe.model_dump(include=_SHARED, exclude_none=True))
    steps = [
        own for own in recipe.preprocess if not registry().find("preprocessors", own.name).spec.normalises
    ]
    teacher = assemble(
        updated(shared, {"backbone": name, "preprocess": steps}),
        replace(data, extra_inputs={}, teaching=Teaching()),
    )
    if not facts_of(teacher.network).pretrained:
        raise UsageError(
            f"{name} has no pretrained weights, so it has nothing to teach. Train it first, and give its model folder."
        )
    return teacher


def teacher_features(recipe: Recipe, data: Data, device: Device, samples: Sequence[Sample]) -> Tensor:
    assert recipe.teacher
    if folder := teacher_folder(recipe.teacher):
        return distributed.from_main(lambda: _embeddings(folder.path, data, samples, device))
    teacher = teacher_candidate(recipe.teacher, recipe, data)
    train = teacher.splits.train
    body = Body(teacher.preprocessing.fitted(train), teacher.network.split_at_output_layer(), train)
    return Features(extractor_for(body, device), data.survey.digest).of(samples)[0]


def _embeddings(model: Path, data: Data, samples: Sequence[Sample], device: Device) -> Tensor:
    digests = {sample: data.survey.digest(sample) for sample in samples}

    def computed(missing: list[int]) -> Iterator[list[bytes]]:
        if not missing:
            return
        file, asked = ModelFile(model, "auto" if device.is_cuda else "cpu"), [samples[i] for i in missing]
        if key_of(file) != data.teaching.key:
            raise Changed(f"The teacher {model} was changed while it was in use. Run the command again.")
        answers = output_source(file, len(asked), digests.__getitem__).outputs(asked)
        with bar("Asking the teacher", len(asked)) as advance:
            for batch in batched(zip(asked, answers, strict=True), _KEPT_AT_ONCE):
                yield [_embedding(sample, digests[sample], outputs) for sample, outputs in batch]
                advance(len(batch))

    keys = [bytes.fromhex(data.teaching.key)[:16] + digests[sample] for sample in samples]
    with Store() as store:
        rows = sorted(store.found_or_computed(keys, computed))
    return torch.from_numpy(np.stack([np.frombuffer(row, np.float32) for _, row in rows]))


def _embedding(sample: Sample, digest: bytes, outputs: Outputs | Skipped) -> bytes:
    if isinstance(outputs, Skipped):
        raise ZooError(f"The teacher can't read {outputs.path}: {outputs.reason}.")
    if content_digest(sample.source) != digest:
        raise Changed(f"{sample.id} was changed while it was in use. Run the command again.")
    return outputs.values["embedding"].tobytes()
