"""Fits a candidate by its method."""

from dataclasses import replace

from zoo.fit.assembly.candidate import Candidate
from zoo.fit.device import Device
from zoo.fit.extractors import Body
from zoo.fit.footprint import Footprint
from zoo.fit.methods.remembering import remember
from zoo.fit.methods.solving import by_solving
from zoo.fit.methods.stepping import Stepping
from zoo.fit.methods.working_copy import Trained, WorkingCopy
from zoo.fit.steps.loop import Watch
from zoo.preparation.prepare import Data
from zoo.progress import status
from zoo.recipe.methods import Remember, Solve, Steps
from zoo.tasks.evidence import Evidence


def fit(candidate: Candidate, data: Data, device: Device, watch: Watch | None = None) -> Trained:
    """Fit a copy of the candidate's network, which comes back on the CPU. `refit` finishes the work."""
    status(f"Training with the backbone {candidate.backbone} ({device}).")
    work, method = WorkingCopy(candidate, data, device), candidate.method
    body, cost = work.converted()
    if isinstance(method, Steps):
        trained = Stepping(work).train(body, method, watch)
    elif isinstance(method, Solve):
        trained = by_solving(work, body, method)
    else:
        trained = _by_remembering(work, body, method)
    return replace(trained, footprint=cost)


def untrained_footprint(candidate: Candidate, data: Data, device: Device, limit: float) -> Footprint:
    return WorkingCopy(candidate, data, device).converted(limit)[1]


def refit(trained: Trained, data: Data) -> Trained:
    """Go on to learn from the validation samples too, if the method asks for that. Their scores stay as they were."""
    candidate, method = trained.candidate, trained.candidate.method
    if not (isinstance(method, Steps) and method.refit_epochs and candidate.splits.validation):
        return trained
    return Stepping(WorkingCopy(candidate, data, trained.device, trained), trained.projection).refit(
        trained, method
    )


def cross_validate(candidate: Candidate, data: Data, device: Device) -> Evidence:
    """The held-out scores of a solved head, whatever the candidate's method. No model could be exported from it."""
    work = WorkingCopy(candidate, data, device)
    if isinstance(candidate.method, Remember):
        return _by_remembering(work, work.body(), candidate.method).evidence
    return by_solving(
        work, work.head_body(), Solve(largest_batch=candidate.recipe.training.batch_size)
    ).evidence


def _by_remembering(work: WorkingCopy, body: Body, method: Remember) -> Trained:
    features = work.features(body, method.largest_batch)
    return work.trained(body, *remember(features, work.samples, work.device, work.seed))
