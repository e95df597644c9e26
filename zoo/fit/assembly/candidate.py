"""A network and a method, ready to be fitted to some data."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from torch import nn

from zoo.data.remote.models import named_model
from zoo.errors import UsageError
from zoo.exporting.convert import weight_bytes
from zoo.fit.assembly.defaults import choose_method
from zoo.fit.assembly.networks import (
    OWN_NETWORK,
    DefaultHead,
    adopted,
    check_size_is_own,
    check_trainable,
    edited,
    facts_of,
    load_backbone,
    takes_channels_last,
    with_defaults,
)
from zoo.fit.assembly.patch_network import patch_network
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.fit.assembly.saved_network import load
from zoo.fit.device import Device
from zoo.graph.blueprint import blueprint
from zoo.graph.hashing.fingerprint import content_hash, fingerprint
from zoo.graph.network import Network
from zoo.inputs.pictures import Pictures
from zoo.options import Choice
from zoo.preparation.prepare import Data
from zoo.preparation.splits import Splits
from zoo.preparation.teaching import teacher_folder
from zoo.progress import notice, status
from zoo.recipe.files import updated
from zoo.recipe.methods import Remember, Solve, Steps
from zoo.recipe.settings import Recipe
from zoo.tasks.anomaly.memory import MOST_MEMORY_BYTES
from zoo.tasks.task import Task
from zoo.text import counted, some

_ROOM = 1.15
"""A file is taken to be at most so many times the size of its network's weights."""


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    """Fully resolved, so that it gives this candidate again whatever the defaults have become."""
    defaults: dict[str, Any]
    """The settings of the recipe that the user left open and that follow from the others, by dotted key."""
    task: Task
    preprocessing: Preprocessing
    network: Network
    method: Solve | Remember | Steps
    splits: Splits

    @property
    def backbone(self) -> str:
        choice = facts_of(self.network).choice
        return choice.name if choice else OWN_NETWORK

    @cached_property
    def _digest(self) -> str:
        # Paths decide nothing. What lies at them is in the data's digest.
        left_out = {"data", "description", "reader", "label", "unlabelled"}
        left_out |= {"teacher"} if teacher_folder(self.recipe.teacher) else set()
        settings = self.recipe.model_dump(mode="json", exclude=left_out)
        facts = json.dumps([version("zoograft"), settings, self.preprocessing.input.as_properties()])
        text = f"{facts} {self.network.summary()} {fingerprint(self.network.current_graph())}"
        return content_hash({"run": (text, dict(self.preprocessing.state_dict()))})

    def run_key(self, data: Data, device: Device) -> str:
        """A hash of all that decides what `fit` gives, wherever the data lies."""
        return hashlib.sha256(f"{self._digest} {data.digest} {device}".encode()).hexdigest()[:32]


def assemble(
    recipe: Recipe, data: Data, own_network: nn.Module | None = None, *, competing: bool = False
) -> Candidate:
    """The candidate that a recipe describes. `own_network` takes the place of its backbone.

    One that is `competing` is validated on training samples, which its rivals can hold out too, whatever the splits.
    """
    if recipe.teacher and not (recipe.freeze or recipe.edits or own_network):
        recipe = updated(recipe, {"freeze": "none"})
    task = task_for(recipe, data)
    _give_notice_of_flaws(data)
    task.check_data(data.dataset, recipe.source)
    if task.default_head:
        head = DefaultHead(task.default_head, len(data.interpreter.labels), data.interpreter.widths)
        network, built = _network(recipe, data, head, own_network)
        check_trainable(network, data)
    else:
        network, built = patch_network(recipe, data, own_network)
    task.check_network(network)
    if recipe.teacher and network.split().linear is not None:
        raise UsageError(
            "A teacher changes the features, and these are frozen. Freeze less, as with `--freeze none`."
        )
    preprocessing = Preprocessing(recipe.preprocess, facts_of(network), data.input, data.extra_inputs)
    preprocessing.channels_last = takes_channels_last(network)
    if isinstance(pictures := preprocessing.input, Pictures):
        built["size"] = pictures.geometry.width, pictures.geometry.height
        if network.backbone is None and not recipe.preprocess:
            status("The network is given ImageNet's normalisation. `preprocess` names another.")
    elif recipe.training.augment:
        raise UsageError("`augment` is for pictures, and the data is a table.")

    defaults: dict[str, Any] = (
        {"head": built["head"].model_dump(mode="json")} if built["head"] and not recipe.head else {}
    )
    built |= {
        f"training.{key}": own for key, own in network.configuration if getattr(recipe.training, key) is None
    }
    most_bytes = weight_bytes(network) * _ROOM + (0 if task.default_head else MOST_MEMORY_BYTES)
    if recipe.max_mb and not (recipe.weight_bits or recipe.int8) and most_bytes > recipe.max_mb * 1e6:
        built["weight_bits"] = defaults["weight_bits"] = 8
    if recipe.teacher and data.dataset.unlabelled and not (data.teaching.unlabelled or recipe.unlabelled):
        # A search that picks its own teacher leaves them out, and so must its recipe.
        built["unlabelled"] = False
    built |= {"max_mb": None, "max_ms": None}  # they choose a candidate, and are no part of it
    built["preprocess"] = [with_defaults("preprocessors", choice) for choice in preprocessing.choices]
    recipe = updated(recipe, {**built, **data.interpreter.settings(), "reader": dict(data.dataset.reader)})
    method, splits, chosen = choose_method(recipe, network, preprocessing, data, task, competing=competing)
    if recipe.int8 and not (isinstance(method, Solve) and isinstance(data.input, Pictures)):
        raise UsageError(
            "`int8` is for a frozen backbone with a linear head. For others, run `zoo export --int8` afterwards."
        )
    if recipe.int8 and recipe.weight_bits:
        raise UsageError("`int8` stores weights in 8 bits already. Leave out `weight_bits`.")
    return Candidate(updated(recipe, chosen), defaults | chosen, task, preprocessing, network, method, splits)


def task_for(recipe: Recipe, data: Data) -> Task:
    return data.interpreter.task(recipe, list(filter(data.interpreter.learns_from, data.dataset.train)))


def _network(
    recipe: Recipe, data: Data, head: DefaultHead, own: nn.Module | None
) -> tuple[Network, dict[str, Any]]:
    """The network, and the settings that build it again."""
    if own is not None:
        network = adopted(own, recipe, data.input, head)
        facts = facts_of(network)
        repeatable = facts.choice and not facts.preprocess_state and not blueprint(network)["own_modules"]
        backbone, edits = (facts.choice, network.edits) if repeatable else (OWN_NETWORK, ())
        return network, {"backbone": backbone, "edits": edits, "depths": None, "head": None, "freeze": ()}
    choice = recipe.backbone or Choice(name=data.input.default_backbone)
    if folder := named_model(choice.name):
        check_size_is_own(trained := load(folder.path), recipe, str(folder.path))
        network, used = edited(recipe, trained, head, as_backbone=True)
    else:
        source = load_backbone(choice, data.input.network_shape(recipe.size))
        network, used = edited(recipe, source, head)
        choice = with_defaults("backbones", choice, source.choice)
    return network, {"backbone": choice, "head": used}


def _give_notice_of_flaws(data: Data) -> None:
    if skipped := data.dataset.skipped:
        notice(
            f"Skipped {counted(len(skipped), 'file')}: {some([f'{s.path} ({s.reason})' for s in skipped], 3)}."
        )
    if conflicts := data.survey.conflicts:
        notice(
            f"{counted(len(conflicts), 'sample has', 'samples have')} copies under another label, such as "
            f"{conflicts[0][0].id}. report.html shows them."
        )
