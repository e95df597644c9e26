"""What measuring finds: all that `metrics.json` and `report.html` are made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from zoo.data.audit.survey import Sets, Survey
from zoo.data.samples import Sample, Skipped
from zoo.inputs.pictures import Pictures
from zoo.runtime.metadata import Metadata
from zoo.tasks.evaluation import Epoch, Evaluation, Suspect
from zoo.tasks.marks import Score


@dataclass(frozen=True)
class Audit:
    """What is wrong with the data. `Survey` describes the four kinds of set."""

    unreadable: Sequence[Skipped] = ()
    duplicates: Sets = ()
    conflicts: Sets = ()
    leaks: Sets = ()
    suspects: Sequence[Suspect] = ()
    related: Sets = ()
    notices: Sequence[str] = ()

    @classmethod
    def of(cls, survey: Survey, suspects: Sequence[Suspect], notices: Sequence[str] = ()) -> Self:
        sets = survey.duplicates, survey.conflicts, survey.leaks
        return cls(survey.dataset.skipped, *sets, suspects, survey.related, notices)

    def as_dict(self) -> dict[str, Any]:
        sets = {name: getattr(self, name) for name in ("duplicates", "conflicts", "leaks", "related")}
        return {
            "unreadable": [asdict(item) for item in self.unreadable],
            **{name: [[sample.id for sample in members] for members in own] for name, own in sets.items()},
            "notices": list(self.notices),
            "suspect_labels": [suspect.as_dict() for suspect in self.suspects],
        }


@dataclass(frozen=True)
class CandidateRecord:
    """A row in the table of the candidates that were tried."""

    backbone: str
    size: int | None
    method: str
    score: Score | None = None
    """On the `count` samples that every candidate held out. None for one that was stopped."""
    count: int = 0
    seconds: float = 0
    megabytes: float | None = None
    milliseconds: float | None = None
    chosen: bool = False
    stopped: str | None = None
    """Why it was not trained to the end."""

    @property
    def name(self) -> str:
        return f"{self.backbone}{f' at {self.size} px' if self.size else ''}, {self.method}"

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "score": self.score and self.score.as_dict()}


@dataclass(frozen=True)
class Curve:
    """A learning curve: the held-out score of a linear head on frozen features, by how many samples it learnt."""

    output: str
    """Empty unless there are several."""
    points: Sequence[tuple[int, Score]]
    """Each has about twice the samples of the one before."""
    stands_in: bool = False
    """True if the model learnt more than such a head, so that its own curve may differ."""
    flexible: Score | None = None
    """For a table, the last point's score with a hidden layer as well."""


@dataclass(frozen=True, kw_only=True)
class Results:
    name: str
    metadata: Metadata
    train: Sequence[Sample]
    """The samples that the weights were fitted on."""
    evaluation: Evaluation[Any]
    """The headline figures. Its `split` says what they were measured on."""
    method: str
    """How the samples were split and the weights fitted, in a sentence or two."""
    audit: Audit
    candidates: Sequence[CandidateRecord] = ()
    curves: Sequence[Curve] = ()
    notices: Sequence[str]
    epochs: Sequence[Epoch] = ()
    """Empty for a head that was solved."""
    kept_epoch: int | None = None
    trainable_parameters: int
    parity: float
    """The largest difference between the file's first output and PyTorch's."""
    device: str
    extras: dict[str, Any] = field(default_factory=dict)
    """Further entries for `metrics.json`."""

    def as_dict(self) -> dict[str, Any]:
        model_input = self.metadata.input
        return {
            **self.evaluation.as_dict(),
            "measured_on": self.evaluation.split,
            "method": self.method,
            "size": max(model_input.shape[:2]) if isinstance(model_input, Pictures) else None,
            "backbone": self.metadata.backbone,
            "licence": self.metadata.licence,
            "training_samples": len(self.train),
            "trainable_parameters": self.trainable_parameters,
            "skipped": [asdict(item) for item in self.audit.unreadable],
            "audit": self.audit.as_dict(),
            "notices": list(self.notices),
            "candidates": [record.as_dict() for record in self.candidates],
            "epochs": [
                asdict(epoch) | {"score": epoch.score and epoch.score.as_dict()} for epoch in self.epochs
            ],
            "kept_epoch": self.kept_epoch,
            "parity": self.parity,
            "device": self.device,
            **self.extras,
        }
