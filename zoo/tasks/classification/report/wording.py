"""Results in plain words, for the page and the command line alike."""

from zoo.data.splits import CROSS_VALIDATION
from zoo.tasks.classification.metrics import Evaluation
from zoo.text import counted, percent, some, span

_QUALIFIERS = {"test": "test ", "valid": "validation ", "train": "training ", "holdout": "held-out "}


def headline(evaluation: Evaluation) -> str:
    """The accuracy, what it was measured on and how far it can be trusted."""
    if evaluation.accuracy is None or evaluation.baseline is None:
        return "Accuracy was not measured: there were no labelled samples that the model had not seen."
    noun = evaluation.noun
    samples = counted(evaluation.count, _QUALIFIERS.get(evaluation.split, "") + noun)
    figure = f"{percent(evaluation.accuracy)}: right on {evaluation.count - len(evaluation.mistakes):,} of {samples}"
    if evaluation.seen:
        return f"The model was trained on these {noun}s, so this says nothing of new ones. Accuracy {figure}."
    how = ", by cross-validation" if evaluation.split == CROSS_VALIDATION else ""
    sentences = [f"Accuracy {figure}{how} (95% interval {span(evaluation.interval)})."]
    # Of a single class, naming the commonest is no rival.
    if evaluation.accuracy < evaluation.baseline < 1:
        sentences.insert(0, f"Worse than always naming the commonest class ({percent(evaluation.baseline)}).")
    if evaluation.unmeasured:
        sentences.append(f"Not measured: {some(evaluation.unmeasured)}.")
    if evaluation.one_scene:
        sentences.append(
            f"Nearly all pictures of {some(evaluation.one_scene)} show one scene, so other scenes may give less."
        )
    return " ".join(sentences)
