"""The trials of a search so far, and which of them leads."""

from typing import Any

from zoo.fit import distributed
from zoo.fit.assembly.candidate import Candidate
from zoo.fit.methods.working_copy import Trained
from zoo.inputs.pictures import Pictures
from zoo.progress import collected_notices, hushed
from zoo.recipe.methods import Steps
from zoo.search import choice
from zoo.search.choice import Losses, Trial
from zoo.search.planner import Plan
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.evidence import Scores
from zoo.tasks.results import CandidateRecord
from zoo.text import counted


class Standings:
    leading: Plan
    leader: Trained
    """That plan's result."""

    def __init__(self, first: Candidate) -> None:
        self.first = first
        self.trials: list[Trial] = []

    def winner(self) -> int:
        return distributed.from_main(lambda: choice.choose(self.trials))

    @property
    def best_losses(self) -> Losses:
        return self.trials[self.winner()].losses

    def losses(self, scores: Scores) -> Losses:
        task, splits = self.first.task, self.first.splits
        if not scores.samples:
            return {}
        losses = task.losses(scores, task.targets([*splits.train, *splits.validation]))
        return dict(zip(scores.samples, losses.tolist(), strict=True))


def held_out_answers(trained: Trained) -> Evaluation[Any]:
    with hushed(True), collected_notices():  # the winner's are given when it is calibrated for good
        return trained.candidate.task.calibrate(trained.evidence).held_out(trained.evidence)


def record_for(plan: Plan) -> CandidateRecord:
    candidate = plan.candidate
    backbone = plan.entrant.backbone.name if plan.entrant else candidate.backbone
    recipe, model_input = candidate.recipe, candidate.preprocessing.input
    if not isinstance(method := candidate.method, Steps):
        how = "frozen"
    else:
        part = f" after {', '.join(recipe.freeze)}" if recipe.freeze not in ((), ("none",)) else ""
        how = f"{'fine-tuned' if recipe.freeze else 'trained'}{part}, {counted(method.epochs, 'epoch')}"
    how += f", read at {counted(recipe.depths, 'depth')}" if recipe.depths else ""
    how += ", with a teacher" if recipe.teacher else ""
    how += ", int8" if recipe.int8 else ""
    how += ", 8-bit weights" if recipe.weight_bits == 8 else ""
    return CandidateRecord(
        backbone, max(model_input.shape[:2]) if isinstance(model_input, Pictures) else None, how
    )
