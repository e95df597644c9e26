"""Every figure is measured on what the model has not seen, or says that it is not."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import zoo
from zoo.data.samples import Sample
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation, design_effect
from zoo.tasks.unknown import novelty
from zoo_cli.main import zoo as command

RED_BLUE = {"red": (200, 60, 60), "blue": (60, 60, 200)}
FIGURES = ("accuracy", "count", "interval", "confusion")


def figures(found):
    found = found if isinstance(found, dict) else json.loads(json.dumps(found.as_dict()))
    return {key: found[key] for key in FIGURES}


def test_evaluate_leaves_out_the_copies_that_train_left_out(tmp_path, tiny, paint):
    data = paint(tmp_path / "data/train", spread=70).parent
    paint(data / "test", 5, seed=1, spread=70)
    for file in data.glob("train/*/0-[0-4].png"):
        shutil.copy(file, data / "test" / file.parent.name / f"copy{file.name}")
    model = zoo.train(data, tmp_path / "model", backbone=tiny)
    assert model.metrics["count"] == 15
    alone = shutil.copy(model.path, tmp_path / "alone.onnx")
    for source, given in ((model, data), (model, data / "test"), (alone, data)):
        assert figures(zoo.evaluate(source, given)) == figures(model.metrics)


def test_a_renamed_copy_of_the_training_folder_gives_the_holdouts_figure(tmp_path, tiny, paint):
    model = zoo.train(paint(tmp_path / "data", spread=70), tmp_path / "model", backbone=tiny, holdout=0.25)
    for file in (copy := shutil.copytree(tmp_path / "data", tmp_path / "copy")).glob("*/*"):
        file.rename(file.with_stem(f"renamed{file.stem[::-1]}"))
    assert figures(zoo.evaluate(model, copy)) == figures(model.metrics)


def test_where_all_was_learnt_from_the_headline_says_so(colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny)
    found = zoo.evaluate(model, shutil.copytree(colours, tmp_path / "copy"))
    assert (found.count, found.seen) == (36, True)
    assert found.headline.startswith("The model was trained on these pictures")


def test_evaluate_reads_a_list_as_training_did(colours, tiny, tmp_path, paint):
    for name, folder in (("a", colours), ("b", paint(tmp_path / "new", 2, seed=1))):
        rows = [f"{file},{'xy'[n % 2]},{file.parent.name}" for n, file in enumerate(folder.glob("*/*"))]
        (tmp_path / f"{name}.csv").write_text("\n".join(["path,category,diagnosis", *rows]))
    with pytest.raises(zoo.UsageError, match="--label"):
        zoo.train(tmp_path / "a.csv", tmp_path / "model", backbone=tiny)
    arguments = [
        "train",
        tmp_path / "a.csv",
        "-o",
        tmp_path / "model",
        "--backbone",
        tiny,
        "--label",
        "diagnosis",
    ]
    opening = CliRunner().invoke(command, list(map(str, arguments))).stderr.splitlines()[0]
    assert all(part in opening for part in ("'list'", "'diagnosis'", "blue (12), green (12), red (12)"))
    for data in ("b.csv", "new"):
        assert figures(zoo.evaluate(tmp_path / "model", tmp_path / data))["count"] == 6


def test_python_callers_are_warned_and_results_keep_their_notices(trained, tmp_path, paint):
    data = paint(
        tmp_path / "new", 2, {"RED": (200, 60, 60), "blue": (60, 60, 200), "white": (250,) * 3}, seed=5
    )
    with pytest.warns(zoo.ZooWarning, match="no class 'white'"):
        found = zoo.evaluate(trained, data)
    assert found.count == 4
    assert any("no class 'white'" in note for note in found.as_dict()["notices"])


def test_outputs_that_are_not_numbers_are_an_error(trained, tmp_path):
    model = onnx.load(trained.path)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.dims == [3, 24])
    tensor.raw_data = np.full(72, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "nan.onnx")
    with pytest.raises(zoo.ZooError, match="NaN"):
        zoo.evaluate(tmp_path / "nan.onnx", trained.data)
    with pytest.raises(zoo.ZooError, match="NaN"):
        zoo.export(tmp_path / "nan.onnx", int8=True, data=trained.data)
    assert [file.name for file in tmp_path.iterdir()] == ["nan.onnx"]


def test_no_figure_claims_a_class_that_was_not_measured(tmp_path, tiny, paint):
    metrics = zoo.train(
        paint(tmp_path / "data", {"red": 20, "blue": 1}, RED_BLUE), tmp_path / "m", backbone=tiny
    ).metrics
    assert (metrics["balanced_accuracy"], metrics["per_class"]["blue"]["recall"]) == (None, None)
    assert "Not measured: blue." in metrics["headline"]


def test_min_recall_prints_what_was_measured_and_a_bad_model_says_so_first(tmp_path, tiny, paint):
    paint(tmp_path / "data/train", {"red": 20, "blue": 3}, RED_BLUE)
    paint(tmp_path / "data/test", {"red": 3, "blue": 2}, RED_BLUE, seed=1)
    paint(tmp_path / "data/test", 8, {"blue": RED_BLUE["red"]}, seed=2)  # another kind of defect
    arguments = [
        "train",
        tmp_path / "data",
        "-o",
        tmp_path / "m",
        "--backbone",
        tiny,
        "--min-recall",
        "blue=0.99",
    ]
    result = CliRunner().invoke(command, list(map(str, arguments)))
    assert result.stdout.startswith("Worse than always naming the commonest class (76.9%).")
    assert "Recall of blue: 20.0% of 10 samples" in result.stdout
    assert "expect" not in result.output


def test_a_cross_validated_recall_is_not_that_of_the_samples_that_set_it(tmp_path, tiny, paint):
    data = paint(tmp_path / "data", 15, {"a": (120, 100, 100), "b": (100, 100, 120)})
    (point,) = zoo.train(data, tmp_path / "m", backbone=tiny, min_recall={"a": 0.99}).metrics[
        "operating_point"
    ]
    assert point["measured_recall"] < point["recall"] == 1


@pytest.mark.parametrize(
    "settings", [{}, {"epochs": 3}, {"epochs": 20, "solve_head": False, "learning_rate": 0.05}]
)
def test_wrong_labels_are_found_in_every_split(tmp_path, tiny, paint, settings):
    for seed, split in enumerate(("train", "valid", "test")):
        folder = paint(tmp_path / "data" / split, 30 if split == "train" else 10, seed=seed, spread=8)
        (folder / f"red/{seed}-0.png").rename(folder / "blue/wrong.png")
    audit = zoo.train(tmp_path / "data", tmp_path / "m", **{"backbone": tiny, **settings}).metrics["audit"]
    found = sorted(Path(suspect["path"]).parts[-3::2] for suspect in audit["suspect_labels"])
    assert found == [(split, "wrong.png") for split in ("test", "train", "valid")]


def test_related_answers_count_for_less():
    assert design_effect([True, False] * 50, range(100)) == 1
    assert design_effect([True] * 200 + [False] * 200, [n // 4 for n in range(400)]) == pytest.approx(4)
    assert design_effect([True] * 400, [n // 4 for n in range(400)]) == pytest.approx(4)
    assert design_effect([True, False] * 200, [n // 4 for n in range(400)]) == 1


def test_the_metrics_of_many_classes_grow_with_the_mistakes():
    sample = Sample("a", Path("a"), "0")
    answers = [
        ClassAnswer(sample, target, target // 2 * 2, 0.9, 0.1, target % 2, False) for target in range(2000)
    ]
    found = ClassEvaluation(list(map(str, range(2000))), answers).as_dict()
    assert len(json.dumps(found)) < 500_000
    assert (len(found["confusions"]), found["confusions"][0]) == (
        1000,
        {"label": "1", "predicted": "0", "times": 1},
    )


def test_the_share_called_unknown_is_measured_and_not_the_setting(tmp_path, tiny, paint, monkeypatch):
    """No sample helps to set the threshold that it is held against."""
    sizes, thresholds = [], novelty._thresholds
    monkeypatch.setattr(
        novelty, "_thresholds", lambda scores, *rest: sizes.append(len(scores)) or thresholds(scores, *rest)
    )
    zoo.train(paint(tmp_path / "data", 10), tmp_path / "model", backbone=tiny)
    assert sizes == [30, *[24] * 5] * 2  # once for the table of candidates, and once for the headline


def test_a_run_claims_no_cross_validation_that_it_could_not_do(tmp_path, tiny, paint):
    model = zoo.train(paint(tmp_path / "data", 1), tmp_path / "model", backbone=tiny)
    assert "none could be held out" in model.metrics["method"]


def test_a_stray_file_makes_no_other_run(colours, tiny, tmp_path):
    written = zoo.train(colours, tmp_path / "model", backbone=tiny).path.stat().st_mtime_ns
    (colours / "red/notes.txt").write_text("mine")
    assert zoo.train(colours, tmp_path / "model", backbone=tiny).path.stat().st_mtime_ns == written
