"""Results in plain words, for the page and the command line alike."""

from zoo.data.samples import is_row
from zoo.report.metrics import Evaluation
from zoo.text import counted

_QUALIFIERS = {"test": "test ", "valid": "validation ", "train": "training ", "holdout": "held-out "}


def percent(share: float) -> str:
    """To one decimal place, or as many more as keep a near miss from reading as 0 or 100%."""
    places = 1
    while 0 < share < 1 and round(100 * share, places) in (0, 100) and places < 6:
        places += 1
    return f"{100 * share:.{places}f}%"


def span(interval: tuple[float, float]) -> str:
    """As in "98.5 to 99.6%"."""
    low, high = (percent(round(end, 9)) for end in interval)
    return f"{low.removesuffix('%')} to {high}"


def headline(evaluation: Evaluation) -> str:
    """The accuracy, what it was measured on and how far it can be trusted, in one sentence."""
    if evaluation.accuracy is None:
        return "Accuracy was not measured: there were no labelled samples to score."
    noun = "row" if is_row(evaluation.scored[0].sample.source) else "picture"
    samples = counted(evaluation.count, _QUALIFIERS.get(evaluation.split, "") + noun)
    how = ", by cross-validation" if evaluation.split == "cross-validation" else ""
    right = evaluation.count - len(evaluation.mistakes)
    return (
        f"Accuracy {percent(evaluation.accuracy)}: right on {right:,} of {samples}{how} "
        f"(95% interval {span(evaluation.interval)})."
    )
