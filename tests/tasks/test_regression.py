import csv
import shutil
import tomllib

import numpy as np
import pytest
from PIL import Image, ImageDraw

import zoo
from zoo.fit.assembly.candidate import assemble
from zoo.preparation.prepare import prepare
from zoo.tasks.regression.interpreter import Estimate, ValueInterpreter, ValuePrediction


@pytest.fixture(scope="module")
def model(lamps, tiny, train_once):
    return train_once(lamps, backbone=tiny, label="level")


def table(path, count, seed, slip=None):
    """The price is 3 a + 2 b + 100, with an error that grows with a."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, 100, count), random.normal(0, 1, count)
    price = 3 * a + 2 * b + 100 + random.normal(0, 1, count) * (1 + a / 10)
    price[0] = slip or price[0]
    np.savetxt(path, np.column_stack([a, b, price]), "%.4f", ",", header="a,b,price", comments="")
    return path


def test_values_come_in_the_users_units_beside_the_baseline(model):
    assert model.metrics["understood"].startswith("Regression: 250 pictures")
    figures = model.metrics["per_column"]["level"]
    assert model.metrics["score"] == {"name": "mean_absolute_error", "value": figures["mean_absolute_error"]}
    assert 2.5 < model.score < 8 and 45 < figures["baseline"] < 60
    assert 0.8 <= figures["coverage"] <= 0.97
    assert model.metrics["audit"]["suspect_labels"] == []


def test_the_file_answers_alike_through_every_interface(model, lamps, run, snippet, tmp_path):
    row = next(csv.DictReader((lamps / "test.csv").open()))
    (answer,) = run("predict", model.folder, lamps / row["path"], "--json", "--csv", tmp_path / "answers.csv")
    level = answer["values"]["level"]
    assert answer.keys() == {"path", "values", "unknown"}
    assert level["low"] < level["value"] == pytest.approx(float(row["level"]), abs=15)
    (written,) = csv.DictReader((tmp_path / "answers.csv").open(encoding="utf-8-sig"))
    assert float(written["level_high"]) == pytest.approx(level["high"])
    assert model.predictor.output_names == ["value", "low", "high", "unknown", "embedding"]
    assert snippet(model, lamps / row["path"])["value"] == pytest.approx([level["value"]], abs=1)
    assert model.predict(Image.new("RGB", (40, 30), "lime"))[0].unknown


def test_a_bare_file_finds_its_own_column(model, lamps, tmp_path):
    assert zoo.evaluate(shutil.copy(model.path, tmp_path), lamps / "test.csv").score.value == model.score


def test_explain_int8_compare_and_a_repeat(model, lamps, tiny, tmp_path, run):
    assert zoo.explain(model, lamps / "test-0.png", tmp_path).label == "level"
    assert "mean absolute error" in run("export", model.folder, "--int8", "--max-loss", 0.05, "-o", tmp_path)
    assert zoo.train(recipe=model.folder, output=tmp_path / "again").score == model.score
    poor = zoo.train(lamps, tmp_path / "poor", backbone=tiny, label="level", l2=100)
    assert zoo.compare([poor, model], lamps).better == str(model.folder)


def test_several_columns_by_fine_tuning(lamps, tiny, tmp_path):
    model = zoo.train(
        lamps, tmp_path / "model", backbone=tiny, label=["level", "age"], freeze="none", epochs=8
    )
    figures = model.metrics["per_column"]
    assert figures["level"]["mean_absolute_error"] < figures["level"]["baseline"] / 2
    assert figures["age"]["r2"] < 0.1
    augment = tomllib.loads((model.folder / "recipe.toml").read_text())["training"]["augment"]
    assert not any(augment[key] for key in ("shift", "zoom", "rotate", "lighting", "erase"))


@pytest.mark.parametrize(
    ("target", "safe"),
    [
        (lambda x, count: count, {"flip", "flip_vertical", "lighting"}),
        (lambda x, count: x, {"flip_vertical", "lighting"}),
        (lambda x, count: x - 24, {"lighting"}),
    ],
)
def test_augmentation_never_changes_a_target(tmp_path, tiny, target, safe):
    """A count survives a flip, a place survives only the other one, and a signed value is never risked."""
    random, lines = np.random.default_rng(0), ["path,value"]
    for number in range(300):
        x, count = random.uniform(4, 44), random.integers(1, 6)
        picture = Image.new("L", (48, 48), int(random.uniform(0, 100)))
        for y in random.uniform(2, 46, count):
            ImageDraw.Draw(picture).circle((x, y), 2, int(random.uniform(110, 255)))
        picture.save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{target(x, count):.1f}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    recipe = zoo.Recipe(
        data=str(tmp_path / "list.csv"),
        task="regression",
        backbone=tiny,
        freeze="none",
        size=48,
        find_related=False,
    )
    used = {key for key, value in assemble(recipe, prepare(recipe)).method.augment if value}
    assert used - {"lighting", "turn"} == safe - {"lighting"}
    assert "turn" not in used or "flip" in safe


def test_a_table_gets_its_weights_and_an_interval_that_follows_the_error(tmp_path):
    model = zoo.train(table(tmp_path / "train.csv", 600, 0), tmp_path / "model", label="price")
    assert model.metrics["weights"]["price"] == pytest.approx({"a": 3, "b": 2}, abs=0.6)
    assert 0.87 < model.metrics["coverage"] < 0.93
    fresh = zoo.evaluate(model, table(tmp_path / "fresh.csv", 3000, 1))
    is_low = fresh.column("truth")[:, 0] < 200
    assert 0.85 < fresh.inside[is_low].mean() < 0.95 and 0.85 < fresh.inside[~is_low].mean() < 0.95
    assert fresh.interval[0] < model.score < fresh.interval[1] * 1.1
    assert model.predict(np.array([50, 40]))[0].unknown


def test_one_slip_is_pointed_out_and_does_not_bend_the_model(tmp_path):
    model = zoo.train(table(tmp_path / "train.csv", 200, 0, slip=99_999), tmp_path / "model", label="price")
    assert "train.csv:2 (99,999)" in " ".join(model.metrics["notices"])
    assert model.metrics["audit"]["suspect_labels"][0]["path"].endswith("train.csv:2")
    fresh = zoo.evaluate(model, table(tmp_path / "fresh.csv", 1000, 1))
    assert fresh.score.value < 5.5 and 0.84 < fresh.coverage < 0.96


def test_a_count_is_never_negative_and_a_negative_value_stays_a_number(tmp_path, run):
    a = np.linspace(-3, 3, 60)
    np.savetxt(
        tmp_path / "rows.csv",
        np.column_stack([a, a.clip(0).round(), a]),
        "%.3f",
        ",",
        header="a,count,change",
        comments="",
    )
    run("train", tmp_path / "rows.csv", "--label", "count", "--label", "change", "-o", tmp_path / "model")
    run("predict", tmp_path / "model", tmp_path / "rows.csv", "--csv", tmp_path / "answers.csv")
    first = next(csv.DictReader((tmp_path / "answers.csv").open(encoding="utf-8-sig")))
    assert float(first["count"]) == float(first["count_low"]) == 0
    assert float(first["change"]) == pytest.approx(-3, abs=0.01)


def test_a_constant_column_is_refused(tmp_path):
    (tmp_path / "rows.csv").write_text("a,y\n" + "".join(f"{n}.5,7\n" for n in range(9)))
    with pytest.raises(zoo.UsageError, match=r"Every y in .* is 7"):
        zoo.train(tmp_path / "rows.csv", tmp_path / "model", task="regression")


def test_values_that_float32_can_not_tell_apart_are_refused(tmp_path):
    rows = [f"{n % 7},{1_700_000_000 + n / 4}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["x,target", *rows]))
    with pytest.raises(zoo.UsageError, match="Subtract an offset such as 1700000000 "):
        zoo.train(tmp_path / "t.csv", tmp_path / "model", task="regression")


def test_an_answer_keeps_its_ends_and_its_columns_apart():
    values = {"error": Estimate(48.1372, 48.1361, 48.1383)}
    answer = ValuePrediction(path="a.jpg", values=values, unknown=False, embedding=np.zeros(1))
    assert answer.text() == "error 48.137 (48.136 to 48.138)"
    header = ValueInterpreter(["error"]).csv_columns(1)
    assert header == ["path", "error_value", "error_low", "error_high", "unknown", "error"]
    assert list(answer.cells()) == header[1:-1]


def test_where_counts_are_hit_the_interval_holds_the_nearest_whole_number(tmp_path):
    random = np.random.default_rng(0)
    counts = random.integers(1, 5, 200)
    rows = np.column_stack([counts + random.normal(0, 0.02, 200), counts])
    np.savetxt(tmp_path / "t.csv", rows, "%.4f", ",", header="a,count", comments="")
    model = zoo.train(tmp_path / "t.csv", tmp_path / "model", task="regression", label="count")
    estimate = model.predict(np.array([2.3]))[0].values["count"]
    assert (estimate.low, estimate.value) == (2, pytest.approx(2.3, abs=0.02))
