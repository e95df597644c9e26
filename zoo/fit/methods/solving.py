"""Fits a lone linear layer on cached features."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from zoo.data.splits import folds
from zoo.fit.extractors import Body
from zoo.fit.methods.depth_weights import solve_at_depths
from zoo.fit.methods.working_copy import FOLDS, Trained, WorkingCopy
from zoo.recipe.methods import Solve
from zoo.tasks.evidence import Embeddings, Evidence, Scores, Solution
from zoo.text import counted


def by_solving(work: WorkingCopy, body: Body, method: Solve) -> Trained:
    """Solve the output layer on all the samples, and score each of them by cross-validation."""
    layer = body.cut.linear
    assert layer is not None
    features, targets = work.features(body, method.largest_batch), work.task.targets(work.samples)
    fold_of = torch.from_numpy(folds(work.samples, FOLDS, work.seed, work.task.stratum))

    solve = partial(work.task.solve, penalty=method.penalty, device=work.device.torch_device)

    def scored(
        solver: Callable[[Tensor, Tensor, Tensor], Solution], values: Tensor, rows: Tensor
    ) -> tuple[Solution, float]:
        solution = solver(values, targets[rows], fold_of[rows])
        scores = Scores((), targets[rows][solution.held_out], solution.outputs)
        return solution, float(work.task.losses(scores, targets[rows]).sum()) if len(scores.targets) else 0

    depths = ""
    if width := work.network.own_features:
        kinds = [solve] if method.penalty is not None else [*work.task.quick_solvers(), solve]
        solvers = [partial(scored, kind) for kind in kinds]  # type: ignore[arg-type]
        solution, values, share = solve_at_depths(features, work.samples, width, solvers, work.seed)
        depths = f" The backbone's earlier depths got {share:.0%} of the weight."
    else:
        (values,) = features.of(work.samples)
        solution = solve(values, targets, fold_of)
    with torch.no_grad():
        layer.weight.copy_(solution.weight)
        layer.bias.copy_(solution.bias)
    work.round(frozen_only=not isinstance(work.candidate.method, Solve))
    held = solution.held_out
    evidence = Evidence(
        Scores([work.samples[index] for index in held.tolist()], targets[held], solution.outputs),
        Embeddings(
            values,
            targets,
            fold_of,
            torch.ones(len(targets), dtype=torch.bool),
            held,
            work.is_of_pictures,
        ),
        targets,
    )
    how = f"with its choices made by {len(fold_of.unique())}-fold cross-validation on them"
    description = f"A linear head was solved on {counted(len(targets), 'sample')}, "
    description += f"{how if len(held) else 'of which none could be held out to choose its penalty'}."
    return work.trained(body, evidence, description + depths, penalty=solution.penalty)
