"""All that is known about a finished training run: what `metrics.json` and `report.html` are made from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from zoo.data.samples import Sample, Skipped
from zoo.deploy.contract import Metadata
from zoo.report.metrics import Evaluation


@dataclass(frozen=True)
class Epoch:
    """Figures after an epoch, or before training for number 0. Those of the validation samples may be None."""

    number: int
    train_loss: float | None = None
    train_accuracy: float | None = None
    loss: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    """Like `recall` and `f1`, the mean over the classes."""
    recall: float | None = None
    f1: float | None = None
    confusion: Sequence[Sequence[int]] | None = None
    """Kept for up to 20 classes."""
    seconds: float = 0.0
    """Of training, without the validation."""
    step_losses: Sequence[float] = ()
    step_accuracies: Sequence[float] = ()

    def line(self, epochs: int) -> str:
        parts = [f"Epoch {self.number}/{epochs}" if self.number else "Before training"]
        if self.train_loss is not None:
            parts.append(f"training loss {self.train_loss:.4f}")
        if self.loss is not None:
            parts.append(
                f"validation loss {self.loss:.4f}, accuracy {self.accuracy:.1%}, precision {self.precision:.1%}, "
                f"recall {self.recall:.1%}, F1 {self.f1:.1%}"
            )
        return " | ".join(parts) + (f" | {self.seconds:.1f} s" if self.number else "")


@dataclass(frozen=True)
class Audit:
    """What is wrong with the data."""

    unreadable: Sequence[Skipped] = ()
    duplicates: Sequence[Sequence[Sample]] = ()
    conflicts: Sequence[Sequence[Sample]] = ()
    """The sets of copies that have two labels."""
    leaks: Sequence[Sequence[Sample]] = ()
    """The sets of copies or related pictures that lie in two splits."""
    suspects: Evaluation | None = None
    """For the samples whose labels are probably wrong, the answers of a model that was not fitted on them."""
    related: Sequence[Sequence[Sample]] = ()
    """The sets of versions of one picture, or frames of one clip."""
    notices: Sequence[str] = ()

    def as_dict(self) -> dict[str, Any]:
        def paths(sets: Sequence[Sequence[Sample]]) -> list[list[str]]:
            return [[sample.id for sample in copies] for copies in sets]

        return {
            "unreadable": [asdict(item) for item in self.unreadable],
            "duplicates": paths(self.duplicates),
            "conflicts": paths(self.conflicts),
            "leaks": paths(self.leaks),
            "related": paths(self.related),
            "notices": list(self.notices),
            "suspect_labels": [
                {
                    "path": answer.sample.id,
                    "label": answer.sample.label,
                    "suggested": self.suspects.classes[answer.predicted],
                    "confidence": answer.confidence,
                }
                for answer in self.suspects.mistakes
            ]
            if self.suspects
            else [],
        }


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str
    metadata: Metadata
    train: Sequence[Sample]
    """The samples that the weights were fitted on."""
    evaluation: Evaluation
    """The headline figures. Its `split` says what they were measured on."""
    method: str
    """How the samples were split and the weights fitted, in a sentence or two."""
    audit: Audit
    notices: Sequence[str]
    epochs: Sequence[Epoch] = ()
    """Empty for a head that was solved."""
    kept_epoch: int | None = None
    trainable_parameters: int
    parity: float
    """The largest difference between the file's probabilities and PyTorch's."""
    recipe: str
    """As TOML."""
    device: str
    extras: dict[str, Any] = field(default_factory=dict)
    """Further entries for `metrics.json`."""

    def as_dict(self) -> dict[str, Any]:
        geometry = self.metadata.geometry
        return {
            **self.evaluation.as_dict(),
            "measured_on": self.evaluation.split,
            "method": self.method,
            "size": geometry and max(geometry.width, geometry.height),
            "backbone": self.metadata.backbone,
            "licence": self.metadata.licence,
            "training_samples": len(self.train),
            "trainable_parameters": self.trainable_parameters,
            "skipped": [asdict(item) for item in self.audit.unreadable],
            "audit": self.audit.as_dict(),
            "notices": list(self.notices),
            "epochs": [asdict(epoch) for epoch in self.epochs],
            "kept_epoch": self.kept_epoch,
            "parity": self.parity,
            "device": self.device,
            **self.extras,
        }
