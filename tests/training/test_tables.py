"""Tables, from the file to the answers."""

import numpy as np
import pytest

import zoo


def write(path, header, *columns, delimiter=","):
    rows = [header, *zip(*columns, strict=True)]
    path.write_text("\n".join(delimiter.join(map(str, row)) for row in rows))
    return path


@pytest.fixture
def separable():
    chance, labels = np.random.default_rng(0), np.arange(120) % 2
    return labels * 6 + chance.normal(size=120), chance.normal(size=120), np.array(["no", "yes"])[labels]


def test_equal_rows_are_not_leaks(tmp_path):
    a, b, c = np.random.default_rng(0).integers(0, 2, (3, 200))
    splits = ["train"] * 150 + ["test"] * 50
    table = write(
        tmp_path / "t.csv", ["a", "b", "c", "label", "split"], a, b, c, np.array(["x", "y"])[a], splits
    )
    model = zoo.train(table, tmp_path / "model")
    assert (model.accuracy, model.metrics["count"], model.metrics["audit"]["leaks"]) == (1, 50, [])
    assert (zoo.evaluate(model, table).count, zoo.evaluate(model, table, split="train").seen) == (50, True)


def test_rows_added_to_the_training_table_are_the_ones_evaluated(tmp_path, separable):
    header = ["x", "noise", "label"]
    model = zoo.train(
        write(tmp_path / "t.csv", header, *(column[:100] for column in separable)), tmp_path / "model"
    )
    assert zoo.evaluate(model, write(tmp_path / "t.csv", header, *separable)).count == 20


@pytest.mark.parametrize("cells", [1, 12])
def test_a_code_for_missing_does_not_ruin_its_column(tmp_path, separable, cells):
    x, noise, labels = separable
    x[: 2 * cells : 2] = -9999999
    assert (
        zoo.train(
            write(tmp_path / "t.csv", ["x", "noise", "label"], x, noise, labels), tmp_path / "m"
        ).accuracy
        > 0.97
    )


@pytest.mark.parametrize("moved", [0, 1])
def test_a_column_far_from_zero_keeps_its_differences(tmp_path, separable, moved):
    columns = list(separable)
    columns[moved] = columns[moved] * 10 + 2.4e9
    table = write(tmp_path / "t.csv", ["x", "noise", "label"], *columns)
    model = zoo.train(table, tmp_path / "model")
    assert model.accuracy > 0.97
    for predictor in (model, zoo.Predictor(zoo.export(model, fixed_size=True))):
        assert np.mean([answer.label for answer in predictor.predict(table)] == columns[2]) > 0.97


def test_an_ordinary_table_model_takes_float32(tmp_path, separable):
    model = zoo.train(write(tmp_path / "t.csv", ["x", "noise", "label"], *separable), tmp_path / "model")
    assert model.predictor.metadata.input.dtype == np.float32


def test_numbers_are_read_as_in_training(tmp_path, separable):
    x, noise, labels = separable
    commas = [[f"{value:.3f}".replace(".", ",") for value in column] for column in (x, noise)]
    model = zoo.train(
        write(tmp_path / "t.csv", ["x", "noise", "label"], *commas, labels, delimiter=";"), tmp_path / "m"
    )
    (tmp_path / "one.csv").write_text('x,noise\n"1,200",0\n')
    assert model.predict(tmp_path / "one.csv")[0].embedding == pytest.approx(
        model.predict(np.array([1.2, 0]))[0].embedding
    )


def test_measurements_are_classes_only_when_the_user_says_so(tmp_path, separable):
    ages = np.random.default_rng(0).integers(18, 70, 120)
    table = write(tmp_path / "t.csv", ["x", "label"], separable[0], ages)
    with pytest.raises(zoo.UsageError, match="--task classification"):
        zoo.train(table, tmp_path / "model")
    assert len(zoo.train(table, tmp_path / "model", task="classification").classes) == len(set(ages))


def test_rows_too_fine_to_recur_by_chance_are_copies_wherever_they_stand(tmp_path):
    values, labels = np.random.default_rng(0).normal(size=(40, 60)), np.array(["a", "b"] * 30)
    header = [*(f"x{number}" for number in range(40)), "label"]
    model = zoo.train(
        write(tmp_path / "t.csv", header, *np.tile(values, 4), np.tile(labels, 4)), tmp_path / "m"
    )
    assert model.metrics["interval"][0] < 0.5
    assert zoo.evaluate(model, write(tmp_path / "u.csv", header, *values[:, ::-1], labels[::-1])).seen


def test_a_saved_frames_index_is_no_feature(tmp_path, separable):
    x, noise, labels = separable
    model = zoo.train(
        write(tmp_path / "t.csv", ["", "x", "n", "label"], range(0, 360, 3), x, noise, labels), tmp_path / "m"
    )
    assert model.predictor.metadata.input.columns == ("x", "n")


def test_a_code_for_missing_in_every_class_costs_only_its_own_rows(tmp_path, separable):
    x, noise, labels = separable
    x[:14] = -9999999
    model = zoo.train(write(tmp_path / "t.csv", ["x", "noise", "label"], x, noise, labels), tmp_path / "m")
    assert model.accuracy > 0.9
    assert any(note.startswith("-9999999 lies far") for note in model.metrics["notices"])
