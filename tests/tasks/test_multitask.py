"""Several outputs, each with its own task, and further inputs."""

import csv
import shutil

import numpy as np
import onnxruntime
import pytest

import zoo

HEADS = {"labels": 3, "level": 1, "colour": 3}


def heads(tiny, widths=HEADS):
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).set_feature_extractor("flatten")
    for name, width in widths.items():
        builder.add_layer(name, zoo.Dense(width), "flatten")
    return builder.set_outputs(*widths).build()


def check_learnt(model):
    outputs = model.metrics["outputs"]
    assert {name: own["task"] for name, own in outputs.items()} == {
        "labels": "multilabel",
        "level": "regression",
        "colour": "classification",
    }
    assert outputs["labels"]["score"]["value"] > 0.95 and outputs["colour"]["accuracy"] > 0.7
    assert outputs["level"]["score"]["value"] < outputs["level"]["baseline"] / 3
    assert model.predictor.output_names == [
        *("labels.probabilities", "labels.present", "level.value", "level.low", "level.high"),
        *("colour.probabilities", "unknown", "embedding"),
    ]


@pytest.fixture(scope="module")
def model(lamps, tiny, train_once):
    return train_once(lamps, backbone=tiny, label=list(HEADS), min_recall={"labels.red": 0.95})


def test_columns_of_different_kinds_share_one_solved_head(model):
    check_learnt(model)
    assert model.metrics["operating_point"][0]["label"] == "labels.red"
    page = model.report.read_text("utf-8")
    assert all(f'<section id="{name}"' in page for name in ("1-tags", "2-errors", "3-confusion"))


def test_every_command_takes_such_a_model(model, lamps, run, snippet, tmp_path):
    picture = lamps / "test-0.png"
    (answer,) = run("predict", model.folder, picture, "--json", "--csv", tmp_path / "answers.csv")
    (written,) = csv.DictReader((tmp_path / "answers.csv").open(encoding="utf-8-sig"))
    assert written["colour.label"] == answer["outputs"]["colour"]["label"]
    assert float(written["level"]) == pytest.approx(answer["outputs"]["level"]["values"]["level"]["value"])
    assert snippet(model, picture)["output"].name == "unknown"
    (figures,) = run("evaluate", shutil.copy(model.path, tmp_path), lamps / "test.csv", "--json")
    assert figures["outputs"]["level"]["score"] == model.metrics["outputs"]["level"]["score"]
    assert "no clear difference" in run("compare", model.folder, model.folder, "--data", lamps)
    assert "labels.red" in run("explain", model.folder, picture, "--label", "labels.red", "-o", tmp_path)
    assert "of level" in run("export", model.folder, "--int8", "--max-loss", 0.03, "-o", tmp_path)


def test_named_outputs_take_the_columns_of_their_names(lamps, tiny, tmp_path):
    model = zoo.train(lamps, tmp_path / "model", network=heads(tiny), learning_rate=0.1)
    check_learnt(model)
    assert zoo.load(model).outputs == tuple(HEADS)
    assert zoo.train(recipe=model.folder, output=tmp_path / "again").metrics["outputs"].keys() == HEADS.keys()


def test_in_a_recipe_each_width_follows_its_column(lamps, tiny, tmp_path):
    edits = [
        {"op": "add_layer", "name": name, "layer": {"kind": "dense", "n": "classes"}, "inputs": ["flatten"]}
        for name in HEADS
    ]
    edits.append({"op": "set_outputs", "names": list(HEADS)})
    check_learnt(
        zoo.train(lamps, tmp_path / "model", backbone=tiny, edits=edits, epochs=25, learning_rate=0.02)
    )


@pytest.mark.parametrize(
    ("widths", "message"),
    [
        ({"labels": 3, "lvel": 1}, "no column called 'lvel'. Did you mean 'level'"),
        ({"labels": 2, "level": 2}, "'labels' has shape \\(2,\\), and its column needs 3"),
    ],
)
def test_outputs_that_do_not_suit_the_list(lamps, tiny, tmp_path, widths, message):
    with pytest.raises(zoo.UsageError, match=message):
        zoo.train(lamps, tmp_path / "model", network=heads(tiny, widths))


@pytest.mark.parametrize("frozen", [True, False])
def test_a_further_input_takes_its_column_and_is_in_the_file(lamps, tiny, tmp_path, run, frozen):
    """`total` is `level`, which the picture shows, plus five times `age`, which it does not."""
    builder = (
        zoo.GraphBuilder(zoo.backbone(tiny))
        .add_inputs(age=(1,))
        .add_layer("total", zoo.Dense(1), "flatten", "age")
    )
    network = (builder.set_feature_extractor("flatten") if frozen else builder).set_outputs("total").build()
    model = zoo.train(
        lamps, tmp_path / "model", network=network, label="total", learning_rate=0.05, epochs=25
    )
    assert model.score < 15
    session = onnxruntime.InferenceSession(model.path, providers=["CPUExecutionProvider"])
    feed = {"image": np.full((2, 30, 40, 3), 60, np.uint8), "age": np.float32([[30], [50]])}
    assert np.diff(session.run(["value"], feed)[0], axis=0) == pytest.approx(100, abs=12)
    answers = run("predict", model.folder, lamps / "test.csv", "--json")
    truths = [float(row["total"]) for row in csv.DictReader((lamps / "test.csv").open())]
    errors = [
        abs(answer["values"]["total"]["value"] - truth) for answer, truth in zip(answers, truths, strict=True)
    ]
    assert np.mean(errors) == pytest.approx(model.score, rel=1e-3) == zoo.evaluate(model, lamps).score.value
    with pytest.raises(zoo.ZooError, match="also needs a number for age"):
        model.predict(lamps / "test-0.png")
    small = zoo.export(model, int8=True, fixed_size=True, max_loss=0.05)
    assert zoo.evaluate(small, lamps).score.value < 20
