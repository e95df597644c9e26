"""Chooses the pictures to put before a person, and their order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from typing import Any, Literal

import numpy as np

from zoo.data.samples import Sample, Skipped
from zoo.exporting.shared_features import output_source
from zoo.model_folder.contents import ModelFolder, read_json, reading_part
from zoo.progress import bar
from zoo.reviewing.forms import RANKS, Form, Label
from zoo.reviewing.gathering import Material
from zoo.reviewing.ordering import labelling_order
from zoo.runtime.model_file import ModelFile
from zoo.tasks.evaluation import Prediction

_DOUBT_OF_UNKNOWN = 0.5
"""The least, since a model can be sure of a picture that shows a class that it lacks."""


@dataclass(frozen=True)
class Question:
    sample: Sample
    answer: Prediction
    reason: Literal["unlabelled", "suspect", "conflict"]
    suggested: Label
    was: Sequence[str] = ()
    """The labels of the picture and of its exact copies."""


def answers_for(file: ModelFile, form: Form[Any], material: Material) -> dict[str, Prediction | Skipped]:
    """By SHA-256."""
    learnt = material.learnt if material.unlabelled else ()
    samples = {material.hashes[each]: each for each in (*learnt, *material.labelled, *material.unlabelled)}
    source = output_source(file, len(samples), lambda sample: bytes.fromhex(material.hashes[sample]))
    answers: dict[str, Prediction | Skipped] = {}
    with bar("Answering", len(samples)) as advance:
        for key, own in zip(samples, source.outputs(list(samples.values())), strict=True):
            answers[key] = own if isinstance(own, Skipped) else form.interpreter.prediction(own, RANKS)
            advance(1)
    return answers


def to_label(
    form: Form[Any], material: Material, answers: Mapping[Sample, Prediction], count: int, *, random: bool
) -> list[Question]:
    pool = [sample for sample in material.unlabelled if sample in answers]
    if random or not pool:
        chosen = sorted(pool, key=material.hashes.__getitem__)[:count]
    else:
        own = [answers[sample] for sample in pool]
        doubts = [max(form.doubt(each), _DOUBT_OF_UNKNOWN * getattr(each, "unknown", False)) for each in own]
        learnt = [
            answers[each].embedding for each in (*material.learnt, *material.labelled) if each in answers
        ]
        order = labelling_order(
            np.array(doubts), np.array([each.embedding for each in own]), np.array(learnt), count
        )
        chosen = [pool[index] for index in order]
    return [
        Question(sample, answers[sample], "unlabelled", form.proposed(answers[sample])) for sample in chosen
    ]


def to_check(
    file: ModelFile, form: Form[Any], material: Material, answers: Mapping[Sample, Prediction]
) -> list[Question]:
    """Copies under two labels, then the labels that training doubted, then others that the model is sure are wrong."""
    labelled = [sample for sample in material.labelled if sample in answers]
    labels = defaultdict[str, set[str]](set)
    for sample in labelled:
        labels[material.hashes[sample]].add(str(sample.label))
    wrongness = {sample: form.looks_wrong(sample, answers[sample]) for sample in labelled}
    doubted = [
        *(
            (each, form.proposed(answers[each]))
            for each in labelled
            if len(labels[material.hashes[each]]) > 1
        ),
        *(
            (each, form.suggested(each, answers[each], own))
            for each, own in _suspects_of_training(file, labelled)
        ),
        *(
            (each, form.proposed(answers[each]))
            for each in sorted(labelled, key=wrongness.__getitem__, reverse=True)
            if wrongness[each] > 0
        ),
    ]
    questions: dict[str, Question] = {}
    for sample, suggested in doubted:
        was = sorted(labels[key := material.hashes[sample]])
        question = Question(sample, answers[sample], "conflict" if was[1:] else "suspect", suggested, was)
        questions.setdefault(key, question)
    return list(questions.values())


def _suspects_of_training(
    file: ModelFile, labelled: Sequence[Sample]
) -> Iterator[tuple[Sample, Mapping[str, Any]]]:
    """Those of the report, which judged each label without learning it. A path is matched from its end."""
    if not ((folder := ModelFolder.holding(file.path)) and folder.metrics.is_file()):
        return
    by_name = defaultdict[tuple[str, str | None], list[Sample]](list)
    for sample in labelled:
        by_name[Path(sample.id).name, sample.label].append(sample)
    with reading_part(folder.metrics):
        for suspect in read_json(folder.metrics).get("audit", {}).get("suspect_labels", ()):
            parts = Path(suspect["path"].replace("\\", "/")).parts[::-1]
            shared = {
                sample: len(commonprefix([parts, Path(sample.id).absolute().parts[::-1]]))  # noqa: RUF071
                for sample in by_name.get((parts[0], suspect["label"]), ())
            }
            if len(best := [sample for sample in shared if shared[sample] == max(shared.values())]) == 1:
                yield best[0], suspect
