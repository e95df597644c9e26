"""The next steps that mend the data, or add to it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_high

from zoo.advice.outlook import FEWEST
from zoo.advice.situation import Situation, Step
from zoo.data.feedback.corrections import FILE_NAME
from zoo.data.feedback.provenance import is_easy, is_picked, is_unchecked
from zoo.data.feedback.sorted_folders import UNSURE
from zoo.data.splits import CROSS_VALIDATION
from zoo.tasks.anomaly.metrics import AnomalyEvaluation
from zoo.tasks.evaluation import Weakness
from zoo.tasks.intervals import interval
from zoo.text import counted, percent, some

FEW_TO_LEARN = 50
_SURE = 0.95
"""The review page shows the mistakes that were made with this confidence."""
_MANY_UNKNOWN = 0.1
_MOST_FOLDERS = 3
_HOW_TO_REVIEW = (
    f"Open the page that the first command writes, decide, and save {FILE_NAME} in this folder. The second trains "
    "with it."
)


def measure_on_new(run: Situation) -> Step:
    text = f"Add labelled {run.nouns} that the model has not seen to this data. Only those will be counted."
    return Step("measure", f"Measure it on new {run.nouns}", text, [run.commands.evaluate()])


def lift_limit(run: Situation) -> Step | None:
    if not (run.is_limited and (run.has_room or run.outlook.wanted)):
        return None
    text = f"`--limit` left the model only {counted(len(run.train), run.evaluation.noun)} to learn from."
    return Step("lift_limit", f"Train on all your {run.nouns}", text, [run.commands.train(limit=None)])


def doubted(run: Situation) -> int:
    """An evaluation looks for no suspects, so its surest mistakes stand for them."""
    if run.train:
        return run.doubted
    outputs = run.evaluation.by_output.values()
    return len({a.sample.id for own in outputs for a in own.mistakes if (own.confidence_in(a) or 0) > _SURE})


def check_labels(run: Situation) -> Step | None:
    if not (count := doubted(run)):
        return None
    commands, title = run.commands, f"Check {counted(count, 'label')}"
    if not run.train:
        text = (
            f"The model is over {_SURE:.0%} sure of another answer for {counted(count, run.evaluation.noun)}, "
            "so the label may be what is wrong."
        )
        if run.can_review:
            return Step(
                "check_labels", title, f"{text} The review page shows such labels.", [commands.review()]
            )
        return Step(
            "check_labels", title, f"{text} Correct any that are, and measure again.", [commands.evaluate()]
        )
    text = f"{counted(count, 'label looks', 'labels look')} wrong."
    if run.evaluation.task == "anomaly":
        text = f"Among the good pictures, {count:,} may show a defect."
    elif run.is_poor_judge:
        text += " The model is often wrong itself, so many may be right."
    if not run.can_review:
        text += " The report lists the suspects. Correct the wrong ones, and train again."
        return Step("check_labels", title, text, [commands.train()])
    return Step(
        "check_labels", title, f"{text} {_HOW_TO_REVIEW}", [commands.review(), commands.train_corrected()]
    )


def label_at_random(run: Situation) -> Step | None:
    """For a test that is small because a model's answers, or pictures that were picked, don't count in it."""
    if not (run.outlook.wanted and run.is_tested_on_its_own) or run.is_limited:
        return None
    commands, answers = run.commands, sum(map(is_unchecked, run.train))
    wanted = run.outlook.wanted - run.evaluation.count
    sources = [Path(each).expanduser().absolute() for each in commands.data]
    homes = {Path(sample.id).absolute().parent for sample in filter(is_picked, run.train)}
    folders = sorted(home for home in homes if not any(map(home.is_relative_to, sources)))
    if answers:
        title = "Check some of the model's answers"
        amount = f"about {wanted:,}, at random" if wanted < answers else "as many as you can, at random"
        text = f"Nothing is measured on an answer that nobody checked. Check {amount}."
    elif any(map(is_easy, run.train)):
        title = "Label the unsure pictures"
        text = f"The sorted pictures are the easy ones, and are measured on once all in `{UNSURE}` have labels too."
    elif homes and len(folders) <= _MOST_FOLDERS:
        title = "Label some pictures at random"
        text = f"Nothing is measured on pictures that were picked for being hard. Label up to {wanted:,} at random."
    else:
        return None
    if not run.can_review:
        text += " Put your name in the column `labelled_by` of each, and train again."
        return Step("label_at_random", title, text, [commands.train()])
    review = commands.review(*folders[:_MOST_FOLDERS], random=True)
    return Step("label_at_random", title, f"{text} {_HOW_TO_REVIEW}", [review, commands.train_corrected()])


def enlarge_test(run: Situation) -> Step | None:
    evaluation, wanted = run.evaluation, run.outlook.wanted
    if not wanted or run.is_limited:
        return None
    if not run.is_tested_on_its_own:
        where = f"the `{evaluation.split}` split" if evaluation.split in ("test", "valid") else "this data"
        text = (
            f"With {counted(evaluation.count, evaluation.noun)}, a real change is hard to tell from luck. "
            f"Bring {where} to about {wanted:,}, and measure again."
        )
        return Step("enlarge_test", f"Add {run.nouns} to the test", text, [run.commands.evaluate()])
    if not run.outlook.too_small:
        return None
    if evaluation.split != CROSS_VALIDATION and evaluation.count:
        text = (
            f"Only {evaluation.count:,} were set aside to measure on. Bring the {run.nouns} that the model has "
            f"not seen to about {wanted:,}: add new ones to the same data, and this command scores only those."
        )
        return Step("enlarge_test", f"Measure it on more {run.nouns}", text, [run.commands.evaluate()])
    measured = f"only {counted(evaluation.count, evaluation.noun)}" if evaluation.count else f"no {run.nouns}"
    text = f"The model could be measured on {measured}. Collect about {wanted:,} in all, and train again."
    return Step("add_samples", f"Add more {run.nouns}", text, [run.commands.train()])


def add_defects(run: Situation) -> Step | None:
    if not isinstance(run.evaluation, AnomalyEvaluation) or run.evaluation.defects:
        return None
    text = (
        "Keep the good pictures in a folder `good`, and put some of faulty parts in a folder `defect` beside it. "
        "Those are only measured on, and never learnt from."
    )
    command = run.commands.train() if run.train else run.commands.evaluate()
    return Step("add_defects", "Measure it on some defects", text, [command])


def add_unlike(run: Situation) -> Step | None:
    """Many unknown answers mean that the measured samples are not like those that were learnt."""
    share, count, recipe = run.evaluation.flagged or 0, run.evaluation.count, run.commands.recipe
    least = max(_MANY_UNKNOWN, 2 * recipe.unknown_share if recipe else 0)
    if run.is_tested_on_its_own or interval(share * count, count)[0] < least:
        return None
    text = (
        f"The model called {percent(share)} of these {run.nouns} unknown, so they differ from those that it "
        "learnt from. Add others of their kind to its training data, and train again."
    )
    return Step("add_unlike", f"Train on {run.nouns} like these", text, [run.commands.train()])


def add_scenes(run: Situation) -> Step | None:
    if not (run.train and (classes := run.evaluation.one_scene)):
        return None
    text = (
        f"Nearly all pictures of {some(classes, 3)} show one scene, so the model may know the scene and not "
        "the subject. Add some from other places or days, and train again."
    )
    return Step("add_scenes", "Add pictures of other scenes", text, [run.commands.train()])


def add_to_scarce(run: Situation) -> Step | None:
    """For the weak classes that had under half the usual number to learn from."""
    counts = run.counts
    usual = median_high(counts.values()) if counts else 0
    outputs = run.evaluation.by_output.values()
    scarce = [each for own in outputs for each in own.weaknesses() if counts[each.label] < usual / 2]
    return _add_to(run, scarce, f"Others had {usual:,}. ") if scarce and not run.is_limited else None


def _add_to(run: Situation, weak: Sequence[Weakness], reason: str) -> Step:
    label, how = weak[0]
    learnt = f" It had {run.counts[label]:,} to learn from." * bool(run.train)
    text = f"The weakest is {label}: {how}.{learnt} {reason}Add some to the training data, and train again."
    title = f"Add {run.nouns} of {some([each.label for each in weak], 3)}"
    return Step("add_samples", title, text, [run.commands.train()])


def add_samples(run: Situation) -> Step | None:
    """Weak classes are named, unless the curve is flat or the test is too small to compare classes."""
    if run.is_limited or not run.has_room:
        return None
    flat = {each.curve.output for each in run.trends if each.verdict == "flat"}
    outputs = run.evaluation.by_output.items()
    rising = next((f"{each.fact} " for each in run.trends if each.verdict == "rising"), "")
    title, is_few = f"Add more {run.nouns}", 0 < len(run.train) < FEW_TO_LEARN
    weak = [each for name, own in outputs if name not in flat for each in own.weaknesses()]
    if weak and run.evaluation.count >= FEWEST:
        return _add_to(run, weak, rising)
    if rising:
        text = f"{rising}Add as many again to the training data, and train again."
    elif is_few and run.evaluation.task == "anomaly":
        title = "Add good pictures"
        text = (
            f"The model knows only {len(run.train):,}, so ordinary differences can look like defects. "
            f"Bring them to {FEW_TO_LEARN} or more, and train again."
        )
    elif is_few:
        text = f"The model had only {len(run.train):,} to learn from. Add more, and train again."
    else:
        return None
    return Step("add_samples", title, text, [run.commands.train()])
