"""Reads what earlier formats stored. The values here are those formats' own, so they never change."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from zoo.model_folder.contents import ModelFolder, read_json

_FULL_WHITE = 65535
_NEW_LAYER_RATES = {"adamw": 2e-3, "adam": 1e-3, "sgd": 2e-2, "nesterov": 2e-2, "adadelta": 1.0, "muon": 5e-2}


def properties_of_format_1(properties: Mapping[str, str]) -> dict[str, str]:
    """An ONNX file's metadata."""
    added = {"task": "classification", "decimal_marks": "{}"}
    if "geometry" in properties:
        # Ordinary models had the same white as those of full 16-bit pictures, so these take both.
        geometry = json.loads(properties["geometry"])
        added["geometry"] = json.dumps(
            {**geometry, "deep": None if geometry["white"] == _FULL_WHITE else True}
        )
    return {**properties, **added}


def defaults_of_format_1(folder: ModelFolder, recipe: Mapping[str, Any]) -> dict[str, Any]:
    """What a format 1 run took for granted, by dotted key. The recipe's own values win over these."""
    network, backbone = folder.read_manifest().network, recipe.get("backbone")
    built, training = network.get("backbone", {}), recipe.get("training", {})
    # Labels were taken as they came, and a file's first page was used.
    defaults: dict[str, Any] = {"task": "classification", **({"page": 1} if "size" in recipe else {})}
    defaults |= {f"backbone.{key}": built[key] for key in ("pooling", "tag") if key in built and backbone}
    heads = [edit["layer"] for edit in network["builds"][-1]["edits"] if edit["op"] == "replace_head"]
    edits_head = any(edit["op"] == "replace_head" for edit in recipe.get("edits", ()))
    if heads and not edits_head and backbone != {"name": "own network"}:
        defaults["head"] = heads[-1]["choice"]
    metrics = read_json(folder.metrics) if folder.metrics.is_file() else {}
    # A batch size alone asked for minibatches.
    if metrics.get("epochs") or "batch_size" in training:
        defaults["holdout"] = 0.15
        defaults |= {
            f"training.{key}": value for key, value in _steps_of_format_1(folder, training, metrics).items()
        }
    return defaults


def _steps_of_format_1(
    folder: ModelFolder, training: Mapping[str, Any], metrics: Mapping[str, Any]
) -> dict[str, Any]:
    optimizer = training.get("optimizer", "adamw")
    steps = {"optimizer": optimizer, "l2": 0.05 if optimizer == "adamw" else 0.0, "augment": {}}
    steps |= {"keep": "accuracy", "validation": 0.15, "label_smoothing": 0.0, "refit_epochs": 0}
    steps |= {"layer_decay": 1.0, "batch_norm": "update", "zero_head": False}
    if not training.get("epoch_rates") and (new := _NEW_LAYER_RATES.get(optimizer)):
        trained = _fine_tune_rate_of_format_1(folder) * new / _NEW_LAYER_RATES["adamw"]
        steps |= {"schedule": "one_cycle", "learning_rate": {"new": new, "trained": trained}}
    if metrics.get("epochs"):
        steps["batch_size"] = 16 if metrics["training_samples"] < 512 else 32
        if "patience" not in training:
            steps["epochs"] = len(metrics["epochs"]) - 1
    return steps


def _fine_tune_rate_of_format_1(folder: ModelFolder) -> float:
    """Under AdamW. A plugin's backbone is taken to have named no rate, since the folder does not record it."""
    from safetensors import SafetensorError, safe_open

    manifest = folder.read_manifest()
    name = manifest.network.get("backbone", {}).get("name", "keras")
    if name == "keras" or manifest.packages:
        return 1e-4
    if "dinov" in name:
        return 5e-6
    with suppress(OSError, SafetensorError), safe_open(folder.weights, "numpy") as weights:
        if not any(key.endswith("running_mean") for key in weights.keys()):  # noqa: SIM118
            return 3e-5
    return 3e-4


def backbone_name_of_format_1(folder: ModelFolder, name: str) -> str:
    """Local weights got the normalisation of their architecture's usual tag, which now has to be named."""
    built: str = folder.read_manifest().network.get("backbone", {}).get("name", "")
    return built if built.startswith(f"{name}.") else name
