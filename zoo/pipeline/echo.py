"""Keeps a model's unchecked answers from flattering the next model.

Those answers echo the labels that the earlier model learnt. A new model that learns from them knows such a label even
while it is held out, and so seems more often right, and surer, than it is. benchmarks/labelling.py measures that.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import filterfalse

import torch
from torch import Tensor

from zoo.data.feedback.provenance import is_unchecked, may_be_echoed
from zoo.data.samples import Sample
from zoo.fit.fitting import fit
from zoo.preparation.prepare import Data
from zoo.progress import notice, status
from zoo.recipe.files import updated
from zoo.recipe.methods import Steps
from zoo.search.search import Outcome
from zoo.search.standings import held_out_answers
from zoo.tasks.evidence import Evidence, Scores

_FEWEST = 8
"""Fewer checked samples than this calibrate even worse than a model's own answers do."""


def without_echo(found: Outcome, data: Data) -> Outcome:
    """The same weights, with the held-out scores of checked samples alone.

    Those that an earlier model may have learnt are scored by the same method, fitted without any unchecked answer.
    """
    trained = found.trained
    candidate, held_out = trained.candidate, trained.evidence.held_out
    checked = list(filterfalse(is_unchecked, candidate.splits.train))
    if len(checked) == len(candidate.splits.train):
        return found
    outputs = {
        s: row for s, row in zip(held_out.samples, held_out.outputs, strict=True) if not is_unchecked(s)
    }
    if len(checked) > 1 and any(map(may_be_echoed, outputs)):
        status("Training once more without the unchecked answers, to measure and to calibrate.")
        again = replace(candidate, splits=replace(candidate.splits, train=checked))
        if isinstance(candidate.method, Steps):  # another seed has another checkpoint
            again = replace(again, recipe=updated(again.recipe, {"seed": (again.recipe.seed + 2) % 2**32}))
        clean = fit(again, data, trained.device)
        outputs |= _on_the_scale_of(outputs, clean.evidence.held_out)
        answers = {
            each.sample: each for each in held_out_answers(clean).answers if may_be_echoed(each.sample)
        }
        found = found._replace(
            stand_ins={**found.stand_ins, **answers},
            checkpoints=[*found.checkpoints, again.run_key(data, trained.device)],
        )
    if len(outputs) < _FEWEST:
        notice("Too few labels were checked to calibrate on, so the model seems surer than it should.")
        return found
    return found._replace(trained=replace(trained, evidence=_with_only(outputs, trained.evidence)))


def _on_the_scale_of(outputs: Mapping[Sample, Tensor], clean: Scores) -> dict[Sample, Tensor]:
    """Another fit has another penalty, and a temperature suits outputs of one size only."""
    rows = {
        s: row
        for s, row in zip(clean.samples, clean.outputs, strict=True)
        if s in outputs and may_be_echoed(s)
    }
    if len(rows) < 2:
        return rows
    wanted, own = (torch.stack([each[s] for s in rows]).float().var(0).sum() for each in (outputs, rows))
    scale = float(wanted / own) ** 0.5 if wanted and own else 1
    return {sample: scale * row for sample, row in rows.items()}


def _with_only(outputs: Mapping[Sample, Tensor], evidence: Evidence) -> Evidence:
    kept = torch.tensor([sample in outputs for sample in evidence.held_out.samples])
    return replace(
        evidence,
        held_out=Scores(list(outputs), evidence.held_out.targets[kept], torch.stack(list(outputs.values()))),
        embeddings=replace(evidence.embeddings, held_out=evidence.embeddings.held_out[kept]),
    )
