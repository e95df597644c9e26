"""The next steps that train differently on the same data."""

import math

from zoo.advice.data_steps import FEW_TO_LEARN
from zoo.advice.situation import Situation, Step
from zoo.advice.trends import is_gain
from zoo.recipe.budget import seconds_in
from zoo.tasks.anomaly.metrics import AnomalyEvaluation
from zoo.tasks.marks import Score
from zoo.tasks.results import Curve
from zoo.text import counted

_LEAST_BUDGET, _MORE_TIME = 600, 3
_MORE_PIXELS, _MORE_ALARMS = 1.5, 3
_SIDES_IN = 28


def search(run: Situation) -> Step | None:
    evaluation, recipe = run.evaluation, run.commands.recipe
    if not (recipe and run.has_room and evaluation.mistakes):
        return None
    # On few samples no candidate can win clearly.
    if evaluation.noun != "picture" or evaluation.task == "anomaly" or 0 < len(run.train) < FEW_TO_LEARN:
        return None
    spent = max(run.seconds, seconds_in(recipe.budget or "") * run.was_searched)
    budget = f"{math.ceil(max(_LEAST_BUDGET, _MORE_TIME * spent) / 60)}m"
    if run.was_searched and not recipe.candidates:
        title, command = "Raise the budget", run.commands.train(budget=budget)
        text = "With more time, the search tries larger networks and longer training."
    else:
        title, command = "Let other networks compete", run.commands.search(budget)
        text = "Another network may suit these pictures better. A search tries several, and keeps the best."
    for curve in run.curves[:1] if run.is_tested_on_its_own else ():
        if curve.stands_in and _beats_the_model(run, curve, frozen := curve.points[-1][1]):
            text = (
                f"A quick fit to the frozen backbone did better than this model, with {frozen.text()}. {text}"
            )
    return Step("search", title, f"{text} It may find none better.", [command]) if command else None


def hidden_layer(run: Situation) -> Step | None:
    for curve in run.curves if run.has_room else ():
        _, linear = curve.points[-1]
        if (
            curve.flexible
            and is_gain(linear, curve.flexible)
            and _beats_the_model(run, curve, curve.flexible)
        ):
            text = (
                "This model only weighs and adds the columns. In a quick trial, a hidden layer took the "
                f"{linear.words}{f' for {curve.output}' * bool(curve.output)} from {linear.text()} to "
                f"{curve.flexible.text()}."
            )
            return Step("hidden_layer", "Try a more flexible model", text, [run.commands.train(head="mlp")])
    return None


def enlarge_size(run: Situation) -> Step | None:
    if not (run.size and run.has_room and (missed := _missed_defects(run))):
        return None
    size = [math.ceil(side * _MORE_PIXELS / _SIDES_IN) * _SIDES_IN for side in run.size]
    text = (
        f"It missed {counted(len(missed), 'defect')}, and sees pictures at {run.size[0]} × {run.size[1]} pixels. "
        "If those defects are small, a larger size may show them, in over twice the time."
    )
    return Step("enlarge_size", "Look at finer detail", text, [run.commands.train(size=size)])


def allow_alarms(run: Situation) -> Step | None:
    """The threshold will be set on the training pictures, so the gain is only an estimate."""
    evaluation, missed = run.evaluation, _missed_defects(run)
    if not (isinstance(evaluation, AnomalyEvaluation) and evaluation.good):
        return None
    share = round(_MORE_ALARMS * evaluation.stated, 4)
    # Where false alarms are already far commoner than was asked for, the estimate would not hold.
    if share > 0.5 or (evaluation.false_alarms.share or 0) > 2 * evaluation.stated:
        return None
    least = evaluation.good[int(share * len(evaluation.good))].score
    if not (gained := sum(score > least for score in missed)):
        return None
    text = (
        f"If a missed defect costs you more than a false alarm, allow {100 * share:g}% of false alarms. Going by "
        f"these scores, that would catch about {gained:,} of the {len(missed):,} missed."
    )
    return Step(
        "allow_alarms", "Trade false alarms for defects", text, [run.commands.train(false_alarms=share)]
    )


def _beats_the_model(run: Situation, curve: Curve, score: Score) -> bool:
    """By more than luck."""
    low, high = run.evaluation.by_output[curve.output].interval
    return score.value is not None and (score.value > high if score.is_share else score.value < low)


def _missed_defects(run: Situation) -> list[float]:
    """Their scores."""
    defects = run.evaluation.defects if isinstance(run.evaluation, AnomalyEvaluation) else ()
    return [answer.score for answer in defects if not answer.anomalous]
