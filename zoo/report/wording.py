"""Results in plain words, for the page and the command line alike."""

from zoo.data.samples import is_row
from zoo.report.metrics import Evaluation
from zoo.text import counted, some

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
    """The accuracy, what it was measured on and how far it can be trusted."""
    if evaluation.accuracy is None or evaluation.baseline is None:
        return "Accuracy was not measured: there were no labelled samples that the model had not seen."
    noun = "row" if is_row(evaluation.scored[0].sample.source) else "picture"
    samples = counted(evaluation.count, _QUALIFIERS.get(evaluation.split, "") + noun)
    figure = f"{percent(evaluation.accuracy)}: right on {evaluation.count - len(evaluation.mistakes):,} of {samples}"
    if evaluation.seen:
        return f"The model was trained on these {noun}s, so this says nothing of new ones. Accuracy {figure}."
    how = ", by cross-validation" if evaluation.split == "cross-validation" else ""
    sentences = [f"Accuracy {figure}{how} (95% interval {span(evaluation.interval)})."]
    # Of a single class, naming the commonest is no rival.
    if evaluation.accuracy < evaluation.baseline < 1:
        sentences.insert(0, f"Worse than always naming the commonest class ({percent(evaluation.baseline)}).")
    if evaluation.unmeasured:
        sentences.append(f"Not measured: {some(evaluation.unmeasured)}.")
    if evaluation.one_scene:
        sentences.append(
            f"It holds for one scene only, which nearly all pictures of {some(evaluation.one_scene)} show."
        )
    return " ".join(sentences)
