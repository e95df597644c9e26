import csv
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import zoo
from zoo.data.samples import Sample
from zoo.data.splits import hold_out
from zoo.tasks.multilabel.interpreter import TagInterpreter
from zoo.tasks.multilabel.metrics import TagAnswer, TagEvaluation, average_precision


@pytest.fixture(scope="module")
def model(lamps, tiny, train_once):
    return train_once(lamps, backbone=tiny)


def edited(lamps, folder, change):
    """A copy of the data, with `change` made to the lines of the training list."""
    shutil.copytree(lamps, folder)
    (folder / "train.csv").write_text("\n".join(change((lamps / "train.csv").read_text().splitlines())))
    return folder


def retagged(line, tags):
    path, _, rest = line.split(",", 2)
    return f"{path},{tags},{rest}"


def test_a_run_names_its_task_and_learns_every_tag(model):
    assert model.metrics["understood"].startswith("Multi-label: 250 pictures (train 150, test 100)")
    assert (model.task, model.metrics["score"]["name"], model.classes) == (
        "multilabel",
        "mean_average_precision",
        ["blue", "green", "red"],
    )
    assert model.score > 0.99
    assert all(own["recall"] > 0.9 and own["precision"] > 0.9 for own in model.metrics["per_label"].values())
    assert model.metrics["calibration_error"] < 0.05
    assert model.metrics["audit"]["suspect_labels"] == []


def test_the_file_answers_alike_through_every_interface(model, lamps, run, snippet, tmp_path):
    rows = list(csv.DictReader((lamps / "test.csv").open()))[:20]
    pictures = [lamps / row["path"] for row in rows]
    answers = run("predict", model.folder, *pictures, "--json", "--csv", tmp_path / "answers.csv")
    assert answers[0].keys() == {"path", "labels", "probabilities", "unknown"}
    assert [set(answer["labels"]) for answer in answers] == [
        set(row["labels"].split(";")) - {""} for row in rows
    ]
    written = list(csv.DictReader((tmp_path / "answers.csv").open(encoding="utf-8-sig")))
    assert [row["labels"] for row in written] == [";".join(answer["labels"]) for answer in answers]
    run("predict", model.folder, pictures[0], "--csv", tmp_path / "answers.csv")
    assert model.predictor.output_names == ["probabilities", "present", "unknown", "embedding"]
    assert snippet(model, pictures[0])["probabilities"] == pytest.approx(
        list(answers[0]["probabilities"].values()), abs=0.02
    )


def test_evaluate_repeats_the_headline_even_from_the_bare_file(model, lamps, run, tmp_path):
    bare = shutil.copy(model.path, tmp_path)
    for given_model in (model.folder, bare):
        (figures,) = run(
            "evaluate", given_model, lamps / "test.csv", "--json", "--report", tmp_path / "page.html"
        )
        assert figures["score"] == model.metrics["score"]
    assert "Precision against recall" in (tmp_path / "page.html").read_text("utf-8")
    assert "average precision" in run("evaluate", model.folder, lamps)


def test_explain_int8_and_a_repeat(model, lamps, tmp_path):
    assert zoo.explain(model, lamps / "test-0.png", tmp_path, label="red").heat.any()
    assert zoo.export(model, tmp_path, int8=True).as_dict()["mean_average_precision"] > 0.99
    assert zoo.train(recipe=model.folder, output=tmp_path / "again").score == model.score


def test_compare_tells_a_poor_model_from_a_good_one(model, lamps, tiny, tmp_path):
    def shuffled(lines):
        tags = np.random.default_rng(0).permutation([line.split(",")[1] for line in lines[1:]])
        return [lines[0], *map(retagged, lines[1:], tags)]

    poor = zoo.train(
        edited(lamps, tmp_path / "data", shuffled) / "train.csv", tmp_path / "poor", backbone=tiny
    )
    assert poor.metrics["headline"].startswith("No better than guessing")
    assert zoo.compare([poor, model], lamps / "test.csv").better == str(model.folder)
    assert zoo.compare([model, model], lamps / "test.csv").better is None


def test_a_wrong_tag_is_found_and_a_lone_one_left_out(lamps, tiny, tmp_path):
    def spoilt(lines):
        red = [index for index, line in enumerate(lines) if ",red," in line[:20]]
        lines[red[0]], lines[red[1]] = retagged(lines[red[0]], "red;blue"), retagged(lines[red[1]], "red;rde")
        spoilt.name = lines[red[0]].split(",")[0]
        return lines

    data = edited(lamps, tmp_path / "data", spoilt)
    model = zoo.train(data, tmp_path / "model", backbone=tiny)
    assert "only one training sample has each: the tags 'rde'" in " ".join(model.metrics["notices"])
    for audit in (model.metrics["audit"], zoo.check(data, backbone=tiny).as_dict()):
        (suspect,) = audit["suspect_labels"]
        assert suspect["path"].endswith(spoilt.name)
        assert (suspect["about"], suspect["suggested"]) == ("blue", "red")


def test_min_recall_lowers_one_threshold(lamps, tiny, tmp_path):
    def noisy(lines):
        return [retagged(line, "red") if index % 9 == 1 else line for index, line in enumerate(lines)]

    data = edited(lamps, tmp_path / "data", noisy) / "train.csv"
    usual, eager = (
        zoo.train(data, tmp_path / str(len(wanted)), backbone=tiny, min_recall=wanted).metrics
        for wanted in ({}, {"red": 0.97})
    )
    assert usual["per_label"]["red"]["recall"] < 0.92 < eager["operating_point"][0]["measured_recall"]
    assert eager["thresholds"]["blue"] == usual["thresholds"]["blue"]
    with pytest.raises(zoo.UsageError, match="Did you mean 'red'"):
        zoo.train(data, tmp_path / "other", backbone=tiny, min_recall={"redd": 0.9})


def test_fine_tuning(lamps, tiny, tmp_path):
    model = zoo.train(lamps, tmp_path / "model", backbone=tiny, freeze="none", epochs=4)
    assert model.score > 0.95
    assert model.metrics["epochs"][-1]["score"]["name"] == "mean_average_precision"


def test_a_split_keeps_rare_tags_on_both_sides():
    tags = [
        {"a", "b"} if n < 10 else {"a", "c"} if n < 15 else {"a"} if n < 150 else set() for n in range(200)
    ]
    samples = [
        Sample(str(n), np.zeros(1), "").with_targets({"label": frozenset(own)}) for n, own in enumerate(tags)
    ]
    stratum = TagInterpreter("abc").task(zoo.Recipe(), samples).stratum
    for seed in range(5):
        held = hold_out(samples, 0.2, seed, stratum)[1]
        assert [sum(tag in sample.names for sample in held) for tag in "abc"] == [30, 2, 1]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=1, max_size=30))
def test_average_precision_and_its_influences_are_scikit_learns(pairs):
    truth, scores = map(np.array, zip((True, 3), *pairs, strict=True))
    value, influences = average_precision(truth, scores)
    assert value == pytest.approx(average_precision_score(truth, scores))
    weights = np.ones(len(truth))
    weights[-1] += 1e-6
    assert influences[-1] == pytest.approx(
        (average_precision_score(truth, scores, sample_weight=weights) - value) / 1e-6, abs=1e-4
    )


def test_the_interval_holds_the_true_score():
    random = np.random.default_rng(0)

    def drawn(count):
        truth = random.random((count, 3)) < (0.1, 0.3, 0.5)
        chances = 1 / (1 + np.exp(1 - 2 * truth - random.normal(size=truth.shape)))
        sample = Sample("", np.zeros(1), "")
        return TagEvaluation(
            "abc", [TagAnswer(sample, *row, row[1] > 0.5, False) for row in zip(truth, chances, strict=True)]
        )

    true = drawn(50_000).score.value
    assert (
        0.88 < np.mean([low < true < high for low, high in (drawn(200).interval for _ in range(200))]) < 0.99
    )


def test_pictures_with_no_tag_measure_false_alarms(model, lamps, run, tmp_path):
    folder = edited(lamps, tmp_path / "data", lambda lines: lines)
    header, *lines = (folder / "test.csv").read_text().splitlines()
    (folder / "healthy.csv").write_text("\n".join([header, *(retagged(line, "") for line in lines)]))
    assert "False alarms: " in run("evaluate", model.folder, folder / "healthy.csv")
