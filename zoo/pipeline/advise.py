"""Gathers what the advice on a training run is drawn from."""

from typing import Any

from zoo.advice.commands import Commands
from zoo.advice.outlook import unseen_in_training
from zoo.advice.situation import Situation
from zoo.advice.steps import advice
from zoo.inputs.pictures import Pictures
from zoo.model_folder.contents import OWN_NETWORK
from zoo.pipeline.run import TrainingRun
from zoo.preparation.prepare import Data
from zoo.search.search import Outcome
from zoo.tasks.results import Results

_MORE_DETAIL = 1.5


def advise(run: TrainingRun, found: Outcome, results: Results, data: Data) -> dict[str, Any]:
    candidate, asked, audit = found.trained.candidate, run.asked, results.audit
    splits, model_input = candidate.splits, results.metadata.input
    were_validating = bool(splits.validation) and not splits.test
    unseen = unseen_in_training(
        results.evaluation,
        results.train,
        were_validating=were_validating,
        were_learnt=were_validating and len(results.train) > len(splits.train),
    )
    # A network that the caller built leaves no trace in the settings, but the saved recipe may describe it.
    is_own = candidate.backbone == OWN_NETWORK or bool(
        candidate.task.default_head and not candidate.recipe.head
    )
    recipe = candidate.recipe if is_own else asked
    size = (
        (model_input.geometry.width, model_input.geometry.height)
        if isinstance(model_input, Pictures)
        else None
    )
    return advice(
        Situation(
            results.evaluation,
            unseen,
            Commands(run.destination.path, asked.sources, recipe, is_saved=is_own),
            results.metadata,
            results.train,
            results.curves,
            doubted=len({each.sample.id for each in audit.suspects} | {own[0].id for own in audit.conflicts}),
            is_limited=bool(
                asked.limit and len(data.dataset.train) + len(data.dataset.skipped) >= asked.limit
            ),
            was_searched=found.key != candidate.run_key(data, found.trained.device),
            seconds=sum(record.seconds for record in results.candidates),
            size=size if size and max(data.survey.typical_size) >= _MORE_DETAIL * max(size) else None,
        )
    )
