"""`zoo.train`: from data to a verified model folder."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from torch import nn

from zoo.api.model import Model
from zoo.fit.onnx_file import export_onnx
from zoo.graph.network import Network
from zoo.model_folder.destination import Destination
from zoo.options import Choice
from zoo.pipeline.earlier_model import with_past
from zoo.pipeline.echo import without_echo
from zoo.pipeline.measure import measure
from zoo.pipeline.run import restarts_on_change, training_run
from zoo.pipeline.save import save
from zoo.preparation.ports import Ports
from zoo.preparation.prepare import prepare
from zoo.preparation.reading import Paths
from zoo.preparation.teaching import with_teaching
from zoo.progress import shown
from zoo.recipe.files import resolve_recipe
from zoo.recipe.settings import Recipe
from zoo.search.clock import Clock
from zoo.search.search import Search

type Plugin = str | os.PathLike[str] | Mapping[str, Any] | Choice
"""A plugin's name, or a mapping with its `name` and options."""


@restarts_on_change
def train(
    data: Paths | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    network: nn.Module | None = None,
    backbone: Plugin | None = None,
    head: Plugin | None = None,
    size: int | str | tuple[int, int] | None = None,
    freeze: str | Sequence[str] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | Mapping[str, float] | None = None,
    budget: str | timedelta | None = None,
    max_mb: float | None = None,
    max_ms: float | None = None,
    teacher: str | os.PathLike[str] | None = None,
    task: str | Mapping[str, str] | None = None,
    label: str | Sequence[str] | None = None,
    corrections: Paths | None = None,
    group: str | None = None,
    seed: int | None = None,
    device: str | None = None,
    force: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Train a model on `data`, one source or a list of them, and write its folder to `output` or under `runs`.

    Unless the settings say what to train, several candidates may be tried, for as long as `budget` allows.
    The arguments from `backbone` to `seed`, and any further `settings`, are a recipe's keys, and win over `recipe`.
    `network` is a GraphBuilder's network, or any PyTorch module, to train in place of a backbone. A copy is trained.
    """
    if seed is None and isinstance(network, Network):
        seed = network.configuration.seed
    named: dict[str, Any] = {
        "data": data,
        "task": task,
        "label": label,
        "corrections": corrections,
        "group": group,
        "backbone": backbone,
        "head": head,
        "size": size,
    }
    named |= {"freeze": freeze, "epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    named |= {"budget": budget, "max_mb": max_mb, "max_ms": max_ms, "teacher": teacher, "seed": seed}
    asked = resolve_recipe(recipe, named | settings)
    clock = Clock(asked.budget)
    destination = Destination(output, asked.run_name, force)
    may_reuse = bool(output or recipe) and network is None  # the caller's own code may have changed

    with shown(progress), training_run(asked, destination, device, may_reuse=may_reuse) as run:
        prepared = prepare(asked, ports=Ports.of(asked, network if isinstance(network, Network) else None))
        settled, prepared = with_past(asked, with_teaching(prepared, asked), network)
        search = Search(settled, prepared, network, run.device, clock)
        if not run.is_done(search.key, prepared):
            found = without_echo(search.run(), prepared)  # the search fits each candidate
            if run.writes_model():
                decision = found.trained.candidate.task.calibrate(found.trained.evidence)
                exported = export_onnx(found.trained, decision)
                results = measure(exported, found, decision, prepared)
                save(run, exported, found, decision, results, prepared)
    return Model(run.folder, device, run.metrics)
