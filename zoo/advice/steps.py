"""The next steps. Each rule gives one only where this run's own figures call for it."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median_high
from typing import Any, NamedTuple

from zoo.advice.commands import CORRECTIONS_FILE, Commands
from zoo.advice.outlook import Outlook, Unseen, outlook
from zoo.advice.trends import Trend, has_little_left, trend
from zoo.data.samples import Sample
from zoo.data.splits import CROSS_VALIDATION
from zoo.recipe.budget import seconds_in
from zoo.tasks.anomaly.metrics import AnomalyEvaluation
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.intervals import interval
from zoo.tasks.results import Curve
from zoo.text import counted, percent, some

_MOST_STEPS = 3
_SURE = 0.9
_MANY_DOUBTED = 0.15
"""Labels come first if the doubted ones would explain this share of the mistakes."""
_MANY_UNKNOWN = 0.1
_FEW_TO_LEARN, _FEW_GOOD = 50, 50
_LEAST_BUDGET = 600


@dataclass(frozen=True)
class Situation:
    """What is known of a training run or of an evaluation."""

    evaluation: Evaluation[Any]
    unseen: Unseen
    commands: Commands
    train: Sequence[Sample] = ()
    """Empty for an evaluation, like the three that follow."""
    curves: Sequence[Curve] = ()
    doubted: int = 0
    """How many samples have a suspect label, or a copy under another."""
    is_limited: bool = False
    """Whether `--limit` left samples out."""
    was_searched: bool = False
    size: tuple[int, int] | None = None
    """What pictures are shrunk to, if they have much more detail than that."""


class Step(NamedTuple):
    kind: str
    title: str
    text: str
    commands: Sequence[str | None]
    """In the order to run them. None stands for one that can't be spelt."""

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"commands": list(filter(None, self.commands))}


def advice(situation: Situation) -> dict[str, Any]:
    """The entries `outlook`, `next_steps` and `learning_curves` of the metrics."""
    evaluation = situation.evaluation
    view = outlook(evaluation, situation.unseen)
    trends = [trend(curve, evaluation.by_output[curve.output]) for curve in situation.curves]
    return {
        "outlook": asdict(view),
        "next_steps": [step.as_dict() for step in _Adviser(situation, view, trends).steps()],
        "learning_curves": [each.as_dict() for each in trends],
    }


class _Adviser:
    def __init__(self, situation: Situation, view: Outlook, trends: Sequence[Trend]) -> None:
        self._run, self._view, self._trends = situation, view, trends
        self._evaluation, self._commands = situation.evaluation, situation.commands
        self._noun, self._recipe = situation.evaluation.noun, situation.commands.recipe
        self._has_room = not all(map(has_little_left, self._evaluation.by_output.values()))

    def steps(self) -> list[Step]:
        """What costs the user no work comes before collecting samples, unless it could not be measured."""
        evaluation = self._evaluation
        if evaluation.seen:
            return [self._measure_on_new()]
        labels, test = self._check_labels(), self._enlarge_test()
        share_doubted = self._doubted() / max(1, len(self._run.train) + self._tested_apart())
        labels_matter = share_doubted >= _MANY_DOUBTED * len(evaluation.mistakes) / max(1, evaluation.count)
        ordered = [
            self._lift_limit(),
            self._learn_the_unknown(),
            test if self._view.too_small else None,
            labels if labels_matter else None,
            *(self._for_anomalies(evaluation) if isinstance(evaluation, AnomalyEvaluation) else ()),
            self._add_scenes(),
            *(
                [self._add_samples(), self._search()]
                if self._run.was_searched
                else [self._search(), self._add_samples()]
            ),
            labels,
            test,
            self._try_it(),
        ]
        return _firsts(ordered)[:_MOST_STEPS]

    def _tested_apart(self) -> int:
        return 0 if self._is_tested_on_its_own else self._evaluation.count

    @property
    def _is_tested_on_its_own(self) -> bool:
        """Whether the headline comes from the training split, so that both grow together."""
        return bool(self._run.train) and self._evaluation.split in (CROSS_VALIDATION, "holdout")

    @property
    def _again(self) -> str:
        return "train again" if self._commands.train() else "train the model again as before"

    def _doubted(self) -> int:
        """An evaluation looks for no suspects, so its surest mistakes stand for them."""
        if self._run.train:
            return self._run.doubted
        return len(
            {
                answer.sample.id
                for own in self._evaluation.by_output.values()
                for answer in own.mistakes
                if (own.confidence_in(answer) or 0) >= _SURE
            }
        )

    def _measure_on_new(self) -> Step:
        text = f"Add labelled {self._noun}s that the model has not seen to this data. Only those will be counted."
        return Step("measure", f"Measure it on new {self._noun}s", text, [self._commands.evaluate()])

    def _lift_limit(self) -> Step | None:
        if not (self._run.is_limited and self._has_room and (command := self._commands.train(limit=None))):
            return None
        text = f"`--limit` left the model only {counted(len(self._run.train), self._noun)} to learn from."
        return Step("lift_limit", f"Train on all your {self._noun}s", text, [command])

    def _check_labels(self) -> Step | None:
        if not (count := self._doubted()):
            return None
        title, these = f"Check {counted(count, 'label')}", counted(count, self._noun)
        if not self._run.train:
            text = (
                f"The model was at least {_SURE:.0%} sure of another answer for {these}, so the label may be "
                "what is wrong."
            )
            if self._noun != "picture":
                return Step(
                    "check_labels",
                    title,
                    f"{text} Correct the table, and measure again.",
                    [self._commands.evaluate()],
                )
            return Step(
                "check_labels",
                title,
                f"{text} This page lets you go through them.",
                [self._commands.review()],
            )
        text = f"The label of {these} looks wrong."
        if self._evaluation.task == "anomaly":
            text = (
                f"Of the good pictures, {count:,} may show a defect. Move out any that do, and {self._again}."
            )
        elif self._noun != "picture" or self._evaluation.task not in ("classification", "multilabel"):
            text += f" The report lists them. Correct any that are, and {self._again}."
        else:
            text += f" Go through them on the review page, save its {CORRECTIONS_FILE} here, and {self._again} with it."
            earlier = self._recipe.corrections if self._recipe else ()
            files = list(dict.fromkeys([*earlier, CORRECTIONS_FILE]))
            return Step(
                "check_labels",
                title,
                text,
                [self._commands.review(), self._commands.train(corrections=files)],
            )
        return Step("check_labels", title, text, [self._commands.train()])

    def _enlarge_test(self) -> Step | None:
        evaluation, wanted = self._evaluation, self._view.wanted
        if not wanted or self._run.is_limited or wanted <= evaluation.count:
            return None
        more = f"about {wanted:,} {self._noun}s in all"
        if not self._is_tested_on_its_own:
            where = (
                f"the `{evaluation.split}` split" if evaluation.split in ("test", "valid") else "this data"
            )
            text = (
                f"With {counted(evaluation.count, self._noun)}, a real change is hard to tell from luck. "
                f"Bring {where} to {more}, and measure again."
            )
            return Step("enlarge_test", f"Add {self._noun}s to the test", text, [self._commands.evaluate()])
        if not self._view.too_small:
            return None
        learnt = len(self._run.train)
        if evaluation.split != CROSS_VALIDATION and evaluation.count:
            more = f"about {round(wanted * max(1, learnt / evaluation.count), -2):,.0f} {self._noun}s in all"
        text = (
            f"With {counted(learnt, self._noun)}, too few are left to measure the model on. Collect {more}, "
            f"and {self._again}."
        )
        return Step("add_samples", f"Add more {self._noun}s", text, [self._commands.train()])

    def _learn_the_unknown(self) -> Step | None:
        """Many unknown answers mean that the measured samples are not like those that were learnt."""
        evaluation, share = self._evaluation, self._evaluation.flagged or 0
        usual = self._recipe.unknown_share if self._recipe else 0
        if self._is_tested_on_its_own or interval(share * evaluation.count, evaluation.count)[0] < max(
            _MANY_UNKNOWN, 2 * usual
        ):
            return None
        text = (
            f"The model called {percent(share)} of these {self._noun}s unknown, so they differ from those that it "
            f"learnt from. Add others of their kind to its training {self._noun}s, and {self._again}."
        )
        return Step("add_unlike", f"Train on {self._noun}s like these", text, [self._commands.train()])

    def _add_scenes(self) -> Step | None:
        if not (self._run.train and (classes := self._evaluation.one_scene)):
            return None
        text = (
            f"Nearly all pictures of {some(classes, 3)} show one scene, so the model may know the scene and not "
            f"the subject. Add some from other places or days, and {self._again}."
        )
        return Step("add_scenes", "Add pictures of other scenes", text, [self._commands.train()])

    def _add_samples(self) -> Step | None:
        """A weak class is named if the curve still rises, or if it has had few samples to learn from."""
        if self._run.is_limited or self._evaluation.task == "anomaly":
            return None
        outputs, nouns = self._evaluation.by_output, f"{self._noun}s"
        verdicts = {each.curve.output: each.verdict for each in self._trends}
        counts = Counter(name for sample in self._run.train for name in sample.names)
        usual = median_high(counts.values()) if counts else 0
        weak = [
            each
            for name, own in outputs.items()
            for each in own.weaknesses()
            if verdicts.get(name) not in ("flat", "at the top") or counts[each.label] < usual / 2
        ]
        rising = next((each for each in self._trends if each.verdict == "rising"), None)
        if weak:
            title = f"Add {nouns} of {some([each.label for each in weak], 3)}"
            learnt = f", after learning from {counts[weak[0].label]:,}" * bool(counts)
            text = f"The weakest is {weak[0].label}{learnt}: {weak[0].text}."
        elif rising:
            title, text = f"Add more {nouns}", ""
        elif self._has_room and 0 < len(self._run.train) < _FEW_TO_LEARN and not self._trends:
            title, text = f"Add more {nouns}", f"The model had only {len(self._run.train):,} to learn from."
        else:
            return None
        how = f"Add {'some' if weak else 'as many again'} to the training data, and {self._again}."
        return Step(
            "add_samples",
            title,
            " ".join(filter(None, [text, rising and rising.fact, how])),
            [self._commands.train()],
        )

    def _search(self) -> Step | None:
        evaluation, recipe = self._evaluation, self._recipe
        if not (recipe and self._has_room and evaluation.mistakes) or evaluation.task == "anomaly":
            return None
        if 0 < len(self._run.train) < _FEW_TO_LEARN:  # too few for any candidate to win clearly
            return None
        if self._noun != "picture":
            return self._bend_the_line()
        spent = seconds_in(recipe.budget) if recipe.budget and self._run.was_searched else 0
        budget = f"{math.ceil(max(_LEAST_BUDGET, 3 * spent) / 60)}m"
        if not self._run.train:
            title, text = "Let more networks compete", "Another network may suit these pictures better."
        elif self._run.was_searched:
            title, text = (
                "Raise the budget",
                "With more time, the search tries larger networks and longer training.",
            )
        else:
            title, text = "Let other networks compete", "This run tried only one network."
        text += " A search keeps whichever does best on your training pictures. It may find none better."
        return Step("search", title, text, [self._commands.search(budget)])

    def _bend_the_line(self) -> Step | None:
        if not any(not each.curve.stands_in and each.verdict == "flat" for each in self._trends):
            return None
        text = (
            "This model only weighs and adds the columns, and more rows would help it little. One with a "
            "hidden layer may do better."
        )
        return Step("hidden_layer", "Try a more flexible model", text, [self._commands.train(head="mlp")])

    def _for_anomalies(self, evaluation: AnomalyEvaluation) -> list[Step]:
        steps, train = [], self._commands.train
        if not evaluation.defects:
            text = (
                "Put pictures of faulty parts in a folder such as `defect`, beside a folder `good` of the "
                "others. They are only measured on, never learnt from."
            )
            command = train() if self._run.train else self._commands.evaluate()
            steps.append(Step("add_defects", "Measure it on some defects", text, [command]))
        if 0 < len(self._run.train) < _FEW_GOOD and self._has_room:
            text = (
                f"The model knows only {len(self._run.train):,}, so ordinary differences can look like defects, "
                f"and its threshold is rough. Bring them to {_FEW_GOOD} or more, and {self._again}."
            )
            steps.append(Step("add_samples", "Add good pictures", text, [train()]))
        if not (missed := [answer.score for answer in evaluation.defects if not answer.anomalous]):
            return steps
        if self._run.size and self._has_room:
            size = [round(side * 1.5 / 28) * 28 for side in self._run.size]
            text = (
                f"It missed {counted(len(missed), 'defect')}, and sees pictures at {self._run.size[0]} × "
                f"{self._run.size[1]} pixels. If those defects are small, a larger size may show them, at over "
                "twice the time."
            )
            steps.append(Step("enlarge_size", "Look at finer detail", text, [train(size=size)]))
        share = min(0.5, round(3 * evaluation.stated, 4))
        # The threshold will be set on the training pictures, so this is only an estimate.
        least = evaluation.good[int(share * len(evaluation.good))].score if evaluation.good else 1
        if share > evaluation.stated and (gained := sum(score > least for score in missed)):
            text = (
                f"If a missed defect costs more than a false alarm, allow {100 * share:g}% of those. Going by these "
                f"scores, that would catch about {gained:,} of the {len(missed):,} that were missed."
            )
            steps.append(
                Step("allow_alarms", "Trade false alarms for defects", text, [train(false_alarms=share)])
            )
        return steps

    def _try_it(self) -> Step | None:
        evaluation = self._evaluation
        if not evaluation.count or any(own.warning() for own in evaluation.by_output.values()):
            return None
        name = evaluation.scored[0].sample.id
        # A row is named by its file and line. A crop, or a picture in an archive, is no file.
        if not os.path.isfile(file := name if self._noun == "picture" else name.rpartition(":")[0]):  # noqa: PTH113 - it never raises
            return None
        text = f"The best test is {self._noun}s from where the model will work. Give your own in place of this file."
        return Step("use", f"Try it on new {self._noun}s", text, [self._commands.predict(file)])


def _firsts(steps: Sequence[Step | None]) -> list[Step]:
    """The first of each kind."""
    found: dict[str, Step] = {}
    for step in filter(None, steps):
        found.setdefault(step.kind, step)
    return list(found.values())
