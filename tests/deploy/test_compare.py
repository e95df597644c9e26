"""Several models on the same samples."""

import itertools
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.stats import binomtest

import zoo
from zoo.data.audit import survey
from zoo.data.pictures.decode import Unreadable
from zoo.inputs.pictures import Pictures
from zoo.tasks.marks import Mark, Score
from zoo.tasks.ranking import Contender, standings
from zoo.tasks.significance import sign_flip_p_value
from zoo_cli.main import zoo as command

RED, GREEN, BLUE = (200, 60, 60), (60, 200, 60), (60, 60, 200)


def run(*arguments, status=0):
    result = CliRunner().invoke(command, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def models(tmp_path_factory, tiny, paint):
    """`good` and `large` know the three colours, and `swapped` takes red for green and green for red.

    `partial` lacks blue, and spells the others so that they come in the other order.
    """
    root = tmp_path_factory.mktemp("compare")
    data = paint(root / "data", 10, seed=10, spread=8)
    swapped = paint(root / "s", 10, {"red": GREEN, "green": RED, "blue": BLUE}, seed=11, spread=8)
    partial = paint(root / "p", 10, {"RED": RED, "green": GREEN}, seed=12, spread=8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(root / "cache"))
        for name, source, size in [
            ("good", data, 16),
            ("large", data, 24),
            ("swapped", swapped, 16),
            ("partial", partial, 16),
        ]:
            zoo.train(source, root / name, backbone=tiny, size=size)
    return SimpleNamespace(**{path.name: str(path) for path in root.iterdir()})


@pytest.fixture
def fresh(tmp_path, paint):
    """Twelve new pictures of each colour."""
    return paint(tmp_path / "fresh", seed=20, spread=8)


def test_the_p_value_is_that_of_the_exact_binomial_test(models, fresh, paint):
    paint(fresh, 7, {"red": GREEN}, seed=21, spread=8)  # `swapped` alone is right on these
    result = json.loads(run(models.swapped, models.good, "--data", fresh, "--json").stdout)
    assert result["p_value"] == pytest.approx(binomtest(24, 31).pvalue)
    assert (result["better"], result["count"], result["groups"]) == (models.good, 43, 43)
    swapped, good = result["models"]
    assert (swapped["model"], swapped["wins"], swapped["losses"]) == (models.swapped, 7, 24)
    alone = json.loads(json.dumps(zoo.evaluate(models.good, fresh).as_dict()))
    assert good["score"] == alone["score"] == {"name": "accuracy", "value": 36 / 43}
    assert good["interval"] == alone["interval"]
    assert good["megabytes"] == zoo.Model(models.good).path.stat().st_size / 1e6
    assert len(result["disagreements"]) == 31
    example = {"path": str(fresh / "red/21-0.png"), "label": "red", "answers": ["red", "green"]}
    assert example in result["disagreements"]


@pytest.mark.parametrize(("ahead", "behind"), [(1, 0), (5, 5), (3, 9), (40, 22), (50_400, 50_000)])
def test_groups_of_one_give_mcnemars_exact_test(ahead, behind):
    differences = np.repeat([1.0, -1.0, 0.0], [ahead, behind, 4])
    expected = binomtest(ahead, ahead + behind, alternative="greater").pvalue
    assert sign_flip_p_value(differences, range(len(differences))) == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "tolerance"), [(1, 1e-12), (0.37, 0.01)])
def test_larger_groups_agree_with_trying_every_sign(scale, tolerance):
    sums = np.array([5, 3, -2, 2, 1, 1, -1, 1, 0, -4, 1, 2])
    signs = np.array(list(itertools.product([1, -1], repeat=len(sums))))
    expected = np.mean(signs @ sums >= sums.sum())
    groups = np.repeat(np.arange(len(sums)), abs(sums))
    differences = scale * np.sign(sums)[groups].astype(float)
    p_value = sign_flip_p_value(differences, groups.tolist())
    assert p_value == pytest.approx(expected, abs=tolerance)
    assert p_value == sign_flip_p_value(differences[::-1], groups[::-1].tolist())


def test_copies_of_one_picture_do_not_make_a_difference_significant(models, tmp_path, paint):
    data = paint(tmp_path / "copies", {"red": 1, "green": 0, "blue": 5}, seed=22, spread=8)
    for number in range(29):
        shutil.copy(data / "red/22-0.png", data / f"red/copy-{number}.png")
    ranking = zoo.compare([models.good, models.swapped], data)
    assert (ranking.models[1].losses, ranking.groups) == (30, 6)
    assert (ranking.better, ranking.p_value) == (None, 1)
    assert "no clear difference" in ranking.headline


def test_a_named_group_counts_once(models, fresh):
    pair = [models.good, models.swapped]
    assert zoo.compare(pair, fresh).better == models.good
    grouped = zoo.compare(pair, fresh, group=r"-(\d)")  # ten groups, of which `1` also holds 10 and 11
    assert (grouped.groups, grouped.p_value) == (10, pytest.approx(2 / 2**10))
    assert "matches nothing" in run(*pair, "--data", fresh, "--group", "patient", status=2).stderr


def test_the_best_of_several_must_beat_each_other_one(models, fresh):
    ranking = zoo.compare([models.swapped, models.good, models.large], fresh)
    assert (ranking.better, ranking.p_value) == (None, 1)
    assert ranking.models[0].p_value == pytest.approx(3 / 2**24)
    assert f"between {models.good} and {models.large} on" in ranking.headline
    assert ranking.headline.endswith(f"is ahead of {models.swapped}.")


def test_equal_models_rarely_give_a_winner():
    """Each model is right on a random half of the samples, so any winner is a false one."""
    random, samples = np.random.default_rng(0), [zoo.Sample(str(n), np.zeros(1), "a") for n in range(200)]

    def has_winner(count):
        contenders = [
            Contender("m", 1, Score("accuracy", 0.5), (0, 1), [Mark(merit, "") for merit in merits])
            for merits in random.integers(0, 2, (count, len(samples))).tolist()
        ]
        return all(each.p_value is None or each.p_value < 0.05 for each in standings(contenders, samples))

    assert 0.015 < np.mean([has_winner(2) for _ in range(1000)]) < 0.055
    assert np.mean([has_winner(4) for _ in range(300)]) < 0.05


def test_what_any_model_has_seen_is_left_out_for_all(models, fresh):
    shutil.copy(f"{models.data}/red/10-0.png", fresh / "red/of-good.png")
    with Image.open(f"{models.s}/blue/11-0.png") as picture:
        picture.save(fresh / "blue/of-swapped.bmp")
    ranking = zoo.compare([models.good, models.swapped], fresh)
    assert (ranking.count, ranking.left_out.seen) == (36, 2)
    assert (
        "Left out: 2 pictures that a model has seen"
        in run(models.good, models.swapped, "--data", fresh).stdout
    )


def test_data_that_one_model_learnt_from_names_no_winner(models):
    result = run(models.swapped, models.good, "--data", models.data, "--json", status=1)
    assert not result.stdout
    assert f"of 30, {models.good} has seen 30" in result.stderr


def test_a_split_that_was_seen_gives_way_to_the_next(models, tmp_path, paint):
    data = tmp_path / "splits"
    shutil.copytree(models.data, data / "test")
    paint(data / "valid", 2, seed=23, spread=8)
    paint(data / "train", 3, seed=24, spread=8)
    pair = [models.good, models.swapped]
    ranking = zoo.compare(pair, data)
    assert (ranking.split, ranking.count) == ("valid", 6)
    assert any("compared on `valid` instead" in text for text in ranking.notices)
    assert zoo.compare(pair, data, split="train").count == 9
    with pytest.raises(zoo.ZooError, match="No sample in `test` is new"):
        zoo.compare(pair, data, split="test")


def test_models_of_different_sizes_share_their_audits(models, fresh, monkeypatch):
    scanned, scan = [], survey.scan
    monkeypatch.setattr(
        survey, "scan", lambda files, *a, **k: scanned.append(len(files)) or scan(files, *a, **k)
    )
    assert zoo.compare([models.good, models.large], fresh).count == 36
    assert scanned == [36, 36 + 30]  # the data, and then the data beside the training pictures


def test_classes_are_matched_by_name_and_only_shared_ones_are_scored(models, fresh):
    assert zoo.Predictor(models.partial).labels == ("RED", "green")
    ranking = zoo.compare([models.good, models.partial], fresh)
    assert [each.score.value for each in ranking.models] == [1, 1]
    assert (ranking.count, ranking.left_out.unknown_label, ranking.disagreements) == (24, 12, [])
    assert any(f"{models.partial} does not know 'blue'" in text for text in ranking.notices)


def test_the_same_model_twice_and_a_file_without_its_folder(models, fresh, tmp_path):
    text = run(models.good, models.good, "--data", fresh).stdout
    assert "no clear difference" in text
    assert "the same answer for every picture" in text
    bare = shutil.copy(f"{models.good}/model.onnx", tmp_path / "bare.onnx")
    ranking = zoo.compare([bare, zoo.Predictor(models.good), zoo.Model(models.swapped)], fresh)
    assert ranking.better is None
    for part in (f"{bare} has no record", "If they are one model"):
        assert any(part in text for text in ranking.notices)


def test_a_file_that_one_model_cannot_read_is_scored_for_none(models, fresh, monkeypatch):
    (fresh / "blue/broken.png").write_bytes(b"not a picture")
    load = Pictures.load_for_file

    def load_or_fail(self, name, source, **options):
        if self.geometry.width == 24 and name == str(fresh / "blue/20-0.png"):
            raise Unreadable("it has changed", name)
        return load(self, name, source, **options)

    monkeypatch.setattr(Pictures, "load_for_file", load_or_fail)
    ranking = zoo.compare([models.swapped, models.large], fresh)
    assert (ranking.count, ranking.left_out.unreadable, ranking.models[0].score.value) == (35, 2, 11 / 35)
    broken, changed = ranking.skipped
    assert (broken.path, "(for" in broken.reason) == (str(fresh / "blue/broken.png"), False)
    assert changed.reason == f"it has changed (for {models.large})"


def test_the_console_lists_the_first_differences_with_whole_paths(models, fresh):
    lines = run(models.swapped, models.good, "--data", fresh).stdout.splitlines()
    assert lines[0] == f"{models.good} is better than {models.swapped} on 36 pictures (p < 0.0001)."
    assert lines[3].split()[:5] == [models.good, "100.0%", "90.4", "to", "100.0%"]
    listed = [line.split() for line in lines if line.endswith(".png")]
    assert (len(listed), listed[0]) == (20, ["green", "red", "green", str(fresh / "green/20-0.png")])
    assert lines[-1] == "`--json` also lists the other 4."


def test_tables_with_other_columns_and_other_labels(models, tmp_path):
    def table(name, seed, columns):
        random, numbers = np.random.default_rng(seed), np.arange(80) % 2
        cells = {
            "x": numbers * 12 + random.normal(size=80),
            "noise": random.normal(size=80),
            "label": np.array(["no", "yes"])[numbers],
            "other": np.array(["yes", "no"])[numbers],
        }
        rows = [columns, *zip(*(cells[column] for column in columns), strict=True)]
        (tmp_path / name).write_text("\n".join(",".join(map(str, row)) for row in rows))
        return tmp_path / name

    both = zoo.train(table("both.csv", 0, ["noise", "x", "label"]), tmp_path / "both")
    blind = zoo.train(table("blind.csv", 1, ["noise", "label"]), tmp_path / "blind")
    new = table("new.csv", 2, ["x", "noise", "label"])
    ranking = zoo.compare([blind, both], new)
    assert (ranking.better, ranking.count, ranking.models[1].score.value) == (str(both.folder), 80, 1)
    assert "80 rows" in ranking.headline
    with pytest.raises(zoo.UsageError, match=r"both: .*\bx\b"):
        zoo.compare([blind, both], table("narrow.csv", 3, ["noise", "label"]))

    other = zoo.train(table("other.csv", 4, ["x", "other"]), tmp_path / "other", label="other")
    wide = table("wide.csv", 5, ["x", "noise", "label", "other"])
    with pytest.raises(zoo.UsageError, match="labels from different places"):
        zoo.compare([both, other], wide)
    assert "classification of rows" in run(models.good, both.folder, "--data", new, status=2).stderr


def test_a_single_model_is_misuse(models, fresh):
    assert "two or more" in run(models.good, "--data", fresh, status=2).stderr
    with pytest.raises(zoo.UsageError, match="two or more"):
        zoo.compare(models.good, fresh)


def test_comparing_never_imports_torch(models, fresh):
    arguments = ["compare", models.good, models.swapped, "--data", str(fresh)]
    code = f"import sys; from zoo_cli.main import zoo; zoo({arguments}, standalone_mode=False)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
