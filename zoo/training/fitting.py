"""Fits a classifier's weights: a lone linear head is solved, and anything else goes through the loop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from zoo.data.samples import Sample
from zoo.data.splits import capped, folds
from zoo.data.survey import Survey
from zoo.graph.split import Split
from zoo.protocols import OwnLoss
from zoo.report.run import Epoch
from zoo.text import counted
from zoo.training.assembly import facts_of
from zoo.training.batches import Batches
from zoo.training.calibration import fit_temperature
from zoo.training.checkpoints import Checkpoint
from zoo.training.classifier import Classifier
from zoo.training.decision import HeldOut
from zoo.training.device import Device, to_device
from zoo.training.exporting import check_exportable
from zoo.training.features import Features
from zoo.training.loop import Loop
from zoo.training.memory import reusing_memory
from zoo.training.novelty import Distance, Texture
from zoo.training.optimizer import check_settings
from zoo.training.plan import Plan
from zoo.training.recipe import Recipe, Training
from zoo.training.solver import FOLDS, solve

_LEAST_STEPS = 500


@dataclass(frozen=True)
class Fit:
    features: Features
    """Of the trained network, on the CPU."""
    held_out: HeldOut
    distance: Distance
    method: str
    epochs: Sequence[Epoch] = ()
    kept_epoch: int | None = None
    start: "Fit | None" = None
    """The solved head that the loop began from."""
    fitted_logits: Tensor | None = None
    """Those of the training samples, where no solved head has scored them by cross-validation."""
    texture: Texture | None = None
    extras: dict[str, float] = field(default_factory=dict)


def needs_steps(classifier: Classifier, recipe: Recipe) -> bool:
    network = classifier.network
    own_rate = any(group.learning_rate is not None for group in network.parameter_groups())
    return recipe.training.asks_for_steps or own_rate or not _is_solvable(classifier, network.split())


def _is_solvable(classifier: Classifier, split: Split) -> bool:
    has_bias = split.linear is not None and split.linear.bias is not None
    return has_bias and not isinstance(classifier.network.output_layer, OwnLoss)


def targets_of(classifier: Classifier, samples: Sequence[Sample]) -> Tensor:
    index = {label: position for position, label in enumerate(classifier.classes)}
    return torch.tensor([index[sample.label or ""] for sample in samples], dtype=torch.long)


def fit_weights(
    classifier: Classifier, plan: Plan, recipe: Recipe, device: Device, found: Survey, key: str
) -> Fit:
    """`key` names the run, so that it can be resumed."""
    classifier.preprocessing.fit(plan.fit)
    if plan.steps:
        return _run_loop(classifier, plan, recipe, device, found, key)
    own_l2 = classifier.network.parameter_groups()[0].l2
    features = features_at(
        classifier.network.split_at_output_layer(), classifier, plan.fit, recipe, device, found
    )
    check_exportable(classifier, features)
    return solve_head(
        classifier, features, plan.fit, recipe, recipe.training.l2 if own_l2 is None else own_l2
    )


def features_at(
    split: Split,
    classifier: Classifier,
    samples: Sequence[Sample],
    recipe: Recipe,
    device: Device,
    found: Survey,
) -> Features:
    return Features(
        classifier.preprocessing, split, device, found.digest, samples, recipe.training.batch_size
    )


def solve_head(
    classifier: Classifier,
    features: Features,
    samples: Sequence[Sample],
    recipe: Recipe,
    l2: float | None = None,
) -> Fit:
    """Solve the output layer on all the samples, and score each of them by cross-validation."""
    split, device = features.split, features.device
    assert split.linear is not None
    (values,) = features.of(samples)
    targets, fold_of = targets_of(classifier, samples), torch.from_numpy(folds(samples, FOLDS, recipe.seed))
    classes, settings = len(classifier.classes), recipe.training
    solution = solve(values, targets, classes, fold_of, balanced=settings.balanced, l2=l2, place=device.place)
    with torch.no_grad():
        split.linear.weight.copy_(solution.weight)
        split.linear.bias.copy_(solution.bias)

    unit, held = not classifier.columns, solution.held_out
    distances = torch.empty(len(held))
    for fold in fold_of[held].unique():
        inside = fold_of[held] == fold
        others = Distance(values, targets, classes, unit=unit, used=fold_of != fold)
        distances[inside] = others(values[held[inside]], solution.logits[inside].argmax(1))
    return Fit(
        features,
        HeldOut(
            [samples[index] for index in held.tolist()],
            targets[held],
            solution.logits,
            distances,
            targets.bincount(),
            fold_of[held],
        ),
        Distance(values, targets, classes, unit=unit),
        f"A linear head was solved on {counted(len(samples), 'sample')}, with its choices made by "
        f"{len(fold_of.unique())}-fold cross-validation on them.",
        extras={"l2": solution.l2},
    )


def _run_loop(
    classifier: Classifier, plan: Plan, recipe: Recipe, device: Device, found: Survey, key: str
) -> Fit:
    """Train by minibatches, from a solved head where there are pretrained features to solve it on."""
    network, classes = classifier.network, len(classifier.classes)
    is_new = not facts_of(network).pretrained or any(group.is_new for group in network.parameter_groups())
    check_settings(network, recipe.training)
    features = features_at(network.split(), classifier, plan.fit, recipe, device, found)
    check_exportable(classifier, features)
    start = None
    if recipe.training.solve_head and _has_only_a_new_head(classifier):
        last = features_at(network.split_at_output_layer(), classifier, plan.fit, recipe, device, found)
        same = features.split.linear is not None  # then it is converted to ONNX already
        start = solve_head(classifier, features if same else last, plan.fit, recipe)
        _calibrate_head(start, recipe)
    settings = _with_defaults(recipe.training, len(plan.fit), trained_start=start is not None or not is_new)

    def batches(samples: Sequence[Sample], *, raw: bool = False, quiet: bool = False) -> Batches:
        return Batches(features, samples, targets_of(classifier, samples), raw=raw, quiet=quiet)

    train = batches(plan.fit, raw=settings.augment is not None)
    valid = batches(plan.choose) if plan.choose else None
    some = _some_of_each_class(plan.fit, classes, recipe.seed)
    reference, stage, texture = batches(some, quiet=True), classifier.preprocessing, None
    if features.split.frozen is None and stage.geometry and min(stage.shape[1:]) > 1:
        texture = Texture(map(stage, stage.read(some, 64)))
    with _on_device(classifier, features), reusing_memory():
        loop = Loop(network, features, settings, solved_head=start is not None)
        epochs, kept = loop.run(train, valid, Checkpoint(key), recipe.seed)
        distance = Distance(
            loop.outputs(reference)[1], reference.targets, classes, unit=not classifier.columns
        )
        logits, embeddings = loop.outputs(valid) if valid else (torch.empty(0, classes), distance.means[:0])
        fitted = None if start else loop.outputs(train)[0]
    held = HeldOut(
        plan.choose,
        targets_of(classifier, plan.choose),
        logits,
        distance(embeddings, logits.argmax(1)),
        train.targets.bincount(),
    )
    others = counted(len(plan.choose), "other sample")
    choice = f"{f'Epoch {kept}' if kept else 'The start'} was kept, going by {others}."
    if settings.keep == "last":
        choice = f"The last was kept, and calibrated on {others}."
    method = (
        f"The network was trained on {counted(len(plan.fit), 'sample')} for {counted(len(epochs) - 1, 'epoch')}"
        f"{', starting from a solved linear head' if start else ''}. {choice}"
    )
    return Fit(features, held, distance, method, epochs, kept, start, fitted, texture)


def _some_of_each_class(samples: Sequence[Sample], classes: int, seed: int) -> list[Sample]:
    """Enough samples to place each class's mean."""
    by_class = defaultdict(list)
    for sample in samples:
        by_class[sample.label].append(sample)
    return [sample for own in by_class.values() for sample in capped(own, max(30, 300 // classes), seed)]


def _with_defaults(settings: Training, samples: int, *, trained_start: bool) -> Training:
    """Random weights need some hundreds of steps, however few the samples."""
    batch_size = settings.batch_size or (16 if samples < 512 else 32)
    epochs = 10 if trained_start else max(30, min(100, _LEAST_STEPS * batch_size // samples))
    return settings.model_copy(update={"batch_size": batch_size, "epochs": settings.epochs or epochs})


def _has_only_a_new_head(classifier: Classifier) -> bool:
    """Whether the output layer is linear, and all that feeds it has been trained before."""
    network = classifier.network
    head = set(network.output_layer.parameters())
    groups = network.parameter_groups()
    others = [group for group in groups if head.isdisjoint(group.parameters)]
    trained = not others or (facts_of(network).pretrained and not any(group.is_new for group in others))
    head_is_new = any(group.is_new for group in groups)
    return trained and head_is_new and _is_solvable(classifier, network.split_at_output_layer())


@torch.no_grad()
def _calibrate_head(start: Fit, recipe: Recipe) -> None:
    """A strongly penalised head is timid, and the loop would spend its steps on mending that."""
    temperature = fit_temperature(
        start.held_out.logits, start.held_out.targets, recipe.training.balanced
    ).value
    for parameter in start.features.split.trainable.parameters():
        parameter.div_(temperature)


@contextmanager
def _on_device(classifier: Classifier, features: Features) -> Iterator[None]:
    # A split shares the network's modules, but has its own references to bare buffers.
    parts = nn.ModuleList([classifier.network, features.body, features.split.trainable])
    to_device(parts, features.device, channels_last=classifier.preprocessing.channels_last)
    try:
        yield
    finally:
        parts.cpu().eval().zero_grad()
