"""The whole pipeline, from data to a verified model folder."""

import hashlib
import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from torch import nn

from zoo.data.decode import Changed
from zoo.data.survey import Survey
from zoo.graph.fingerprint import fingerprint, state_digest
from zoo.graph.network import Network
from zoo.model import Model
from zoo.progress import collected_notices, shown, status
from zoo.training import ranks
from zoo.training.assembly import assemble
from zoo.training.checkpoints import Checkpoint
from zoo.training.classifier import Classifier
from zoo.training.destination import Destination
from zoo.training.device import Device, choose_device, running_on
from zoo.training.fitting import fit_weights, needs_steps
from zoo.training.folder import is_run, is_whole, write_network
from zoo.training.inspection import check_shrinking, check_trainable
from zoo.training.plan import plan_splits
from zoo.training.portable import remember
from zoo.training.preparation import prepare
from zoo.training.recipe import Recipe, resolve_recipe
from zoo.training.results import Results


def train(
    data: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    network: nn.Module | None = None,
    device: str | None = None,
    force: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Train a classifier on DATA, and write its model folder to `output`, or else under `runs`.

    `settings` are a recipe's keys, such as `backbone`, `size`, `freeze` and `epochs`, and win over `recipe`.
    `network` is a GraphBuilder's network, or any PyTorch module, to train in place of a backbone. A copy is trained.
    """
    own_seed = network.configuration.seed if isinstance(network, Network) else None
    asked = resolve_recipe(recipe, {"seed": own_seed, **settings, "data": data})
    destination = Destination(output, asked.run_name, force)
    # The key misses code that a caller's own modules call, so such a run is never taken for finished.
    may_reuse = bool(output or recipe) and network is None
    with shown(progress):
        try:
            return _run(asked, network, destination, device, may_reuse)
        except Changed:
            if ranks.count() > 1:
                raise
        status("Pictures were changed during the run, so it starts again.")
        return _run(asked, network, destination, device, may_reuse)


def _run(
    asked: Recipe, network: nn.Module | None, destination: Destination, device: str | None, may_reuse: bool
) -> Model:
    hardware = choose_device(device, asked.training.precision)
    with collected_notices() as notices, running_on(hardware, asked.seed), ranks.joined():
        survey = prepare(asked)
        check_trainable(survey, asked.source)
        classifier, settled = assemble(asked, survey, network)
        check_shrinking(survey, classifier.preprocessing.geometry)
        data_key = _data_key(survey)
        ranks.check_alike(data_key)
        key = _run_key(settled, data_key, len(survey.dataset.skipped), classifier, hardware)
        if not ranks.from_first(lambda: may_reuse and _is_finished(destination, key)):
            ranks.from_first(destination.check_free)
            plan = plan_splits(survey, settled, steps=needs_steps(classifier, settled))
            status(f"Training on {classifier.backbone} ({hardware}).")
            fit = fit_weights(classifier, plan, settled, hardware, survey, key)
            ranks.from_first(
                lambda: _write(Results(classifier, fit, plan, survey, settled), destination, key, notices)
            )
        path, metrics = ranks.from_first(lambda: (str(destination.path), Model(destination.path).metrics))
    return Model(path, device, metrics)


def _write(results: Results, destination: Destination, key: str, notices: Sequence[str]) -> None:
    with destination.staged() as folder:
        write_network(folder, results.classifier, results.decision, key)
        results.write(folder, notices)
    remember(key, results.recipe.data)
    Checkpoint(key).discard()


def _is_finished(destination: Destination, key: str) -> bool:
    """If an earlier folder holds this run, whole or not, it becomes the destination."""
    for folder in destination.earlier_runs():
        if is_run(folder, key):
            destination.take(folder)
            if whole := is_whole(folder):
                status(f"{folder} already holds this very run. Use --force to train it again.")
            else:
                status(f"{folder} holds this run, but is damaged, so it is trained again.")
            return whole
    return False


def _data_key(survey: Survey) -> str:
    """A hash of the samples' contents, labels, groups and splits, wherever their files lie."""
    splits = [
        [(sample.label, sample.group, survey.digest(sample).hex()) for sample in split]
        for split in survey.dataset.splits.values()
    ]
    return hashlib.sha256(json.dumps(splits).encode()).hexdigest()


def _run_key(recipe: Recipe, data_key: str, skipped: int, classifier: Classifier, device: Device) -> str:
    """A hash of all that decides a run's result, and of nothing else."""
    settings = recipe.model_dump(mode="json", exclude={"data", "description", "reader", "label"})
    facts = (version("zoograft"), settings, data_key, skipped, classifier.columns, str(device))
    network = classifier.network
    text = f"{json.dumps(facts)} {network.summary()} {fingerprint(network.current_graph())}"
    return state_digest(classifier.preprocessing.state_dict(), text).hex()[:32]
