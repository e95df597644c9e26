"""A part is a woven tile, and a defect is a red blot on it."""

import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

import zoo
from zoo.tasks.anomaly import memory


def tiles(folder, count, seed, *, blot=False, masks=None, upright=True):
    random = np.random.default_rng(seed)
    for home in filter(None, (folder, masks)):
        home.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        y, x = np.indices((64, 64))
        angle = random.normal(0, 0.03) if upright else random.uniform(0, 2 * np.pi)
        weave = 128 + 60 * np.sin((x * np.cos(angle) + y * np.sin(angle)) / 2 + random.uniform(0, 7))
        picture = Image.fromarray((weave[..., None] + random.normal(0, 12, (64, 64, 3))).astype(np.uint8))
        mask, place = Image.new("L", (64, 64)), random.uniform(12, 52, 2).tolist()
        if blot:
            ImageDraw.Draw(picture).circle(place, 4, "red")
            ImageDraw.Draw(mask).circle(place, 4, 255)
        picture.save(folder / f"{seed}{number:03}.png")
        if masks:
            mask.save(masks / f"{seed}{number:03}_mask.png")
    return folder


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """In MVTec AD's layout."""
    root = tmp_path_factory.mktemp("parts")
    tiles(root / "train/good", 110, 0)
    tiles(root / "test/good", 100, 1)
    tiles(root / "test/blot", 12, 2, blot=True, masks=root / "ground_truth/blot")
    return root


@pytest.fixture(scope="module", autouse=True)
def small_memory():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "_TUNING", memory._Tuning(patches=1200))
        yield


@pytest.fixture(scope="module")
def settings(tiny):
    return {"backbone": tiny, "size": 32, "find_related": False}


@pytest.fixture(scope="module")
def model(parts, settings, train_once):
    return train_once(parts, **settings)


def test_mvtecs_layout_is_recognised_and_measured(model):
    metrics = model.metrics
    assert metrics["understood"].startswith("Anomaly detection: 222 pictures (train 110, test 112)")
    assert metrics["score"] == {"name": "auroc", "value": 1}
    assert metrics["caught"]["share"] == metrics["located"] == 1
    assert 0 < metrics["false_alarms"]["share"] <= 2 * metrics["false_alarms"]["stated"]
    assert len(metrics["audit"]["suspect_labels"]) <= 1
    assert re.search(r"1,(200|1\d\d) patches of 1(10|09) good pictures\.", metrics["method"])


def test_the_file_answers_alike_through_every_interface(model, parts, run, snippet, tmp_path):
    picture = parts / "test/blot/2000.png"
    (answer,) = run("predict", model.folder, picture, "--json", "--csv", tmp_path / "answers.csv")
    assert answer.keys() == {"path", "anomalous", "score"} and answer["anomalous"] is True
    assert (tmp_path / "answers.csv").read_text("utf-8-sig").startswith("path,anomalous,score,error,")
    assert model.predictor.output_names == ["score", "anomalous", "map", "embedding"]
    assert snippet(model, picture)["score"] == pytest.approx(answer["score"], rel=0.05)


def test_explain_draws_the_map_where_the_defect_is(model, parts, tmp_path):
    heat = zoo.explain(model, parts / "test/blot/2003.png", tmp_path).heat
    blot = np.argwhere(np.asarray(Image.open(parts / "ground_truth/blot/2003_mask.png"))).mean(0)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx(blot * 10, abs=60)


def test_a_wrong_mask_is_not_counted_as_located(model, parts, tmp_path):
    shutil.copytree(parts, tmp_path / "data")
    for path in (tmp_path / "data/ground_truth/blot").iterdir():
        Image.fromarray(np.roll(Image.open(path), 32, 0)).save(path)
    assert zoo.evaluate(model, tmp_path / "data").located == 0


def test_evaluate_compare_int8_and_a_repeat(model, parts, tmp_path, run):
    evaluation = zoo.evaluate(model, parts, report=tmp_path / "page.html")
    assert evaluation.as_dict()["false_alarms"]["flagged"] == model.metrics["false_alarms"]["flagged"]
    assert "Some defects that were caught" in (tmp_path / "page.html").read_text("utf-8")
    again = zoo.train(recipe=model.folder, output=tmp_path / "again")
    assert again.predict(parts / "test/blot")[0].score == model.predict(parts / "test/blot")[0].score
    assert "no clear difference" in run("compare", model.folder, again.folder, "--data", parts)
    assert "AUROC" in run("export", model.folder, "--int8", "--max-loss", 0.05, "-o", tmp_path)
    assert zoo.load(model).outputs == ("patches",)


def test_a_plain_folder_needs_the_task_and_no_defects(parts, settings, tmp_path):
    with pytest.raises(zoo.UsageError, match="`--task anomaly`"):
        zoo.train(parts / "train/good", tmp_path / "model", **settings)
    model = zoo.train(parts / "train/good", tmp_path / "model", task="anomaly", false_alarms=0.3, **settings)
    assert model.score is None and "no defects" in model.metrics["headline"]
    assert 0.15 < zoo.evaluate(model, parts / "test").false_alarms.share < 0.45


def test_defects_among_the_training_classes_only_measure(parts, settings, tmp_path):
    shutil.copytree(parts / "train/good", tmp_path / "data/fine")
    tiles(tmp_path / "data/blotted", 3, 5, blot=True)
    with pytest.raises(zoo.UsageError, match=r"Which classes .* are good.*`--set normal="):
        zoo.train(tmp_path / "data", tmp_path / "model", task="anomaly", **settings)
    model = zoo.train(tmp_path / "data", tmp_path / "model", task="anomaly", normal="fine", **settings)
    assert (model.metrics["training_samples"], model.metrics["count"], model.score) == (110, 113, 1)


def test_bad_parts_among_the_good_are_pointed_out_and_do_not_blind_it(parts, settings, tmp_path):
    shutil.copytree(parts, tmp_path / "data")
    tiles(tmp_path / "data/train/good", 3, 9, blot=True)
    model = zoo.train(tmp_path / "data", tmp_path / "model", **settings)
    for audit in (model.metrics["audit"], zoo.check(tmp_path / "data", **settings).as_dict()):
        names = [each["path"][-8:] for each in audit["suspect_labels"]]
        assert sorted(names[:3]) == ["9000.png", "9001.png", "9002.png"] and len(names) <= 8
    assert model.metrics["caught"]["share"] == 1 and model.metrics["false_alarms"]["share"] <= 0.1


@pytest.mark.parametrize("upright", [True, False])
def test_few_pictures_are_turned_only_if_parts_lie_at_any_angle(settings, tmp_path, upright):
    data = tiles(tmp_path / "good", 24, 0, upright=upright)
    model = zoo.train(data, tmp_path / "model", task="anomaly", **settings)
    assert ("also turned" in model.metrics["method"]) != upright
    if upright:
        assert model.predict(Image.open(data / "0000.png").rotate(90))[0].anomalous


@pytest.mark.parametrize(
    ("count", "more", "message"),
    [(3, {}, "needs 4"), (5, {"epochs": 2}, "trains no weights"), (5, {"head": "mlp"}, "`head`")],
)
def test_what_can_not_work_is_refused(settings, tmp_path, count, more, message):
    with pytest.raises(zoo.UsageError, match=message):
        zoo.train(tiles(tmp_path / "good", count, 0), tmp_path / "model", task="anomaly", **settings, **more)


def test_a_transformers_tokens_are_laid_out_as_the_picture_is():
    backbone = zoo.backbone("vit_tiny_patch16_224.augreg_in21k", (96, 48), weights="none")
    network = zoo.GraphBuilder(backbone).read_patches().build()
    pictures = torch.zeros(2, 3, 48, 96)
    pictures[1, :, 16:32, 64:80] = 3
    plain, marked = network(pictures)
    change = (marked - plain).norm(dim=0)
    assert (change.shape, divmod(int(change.argmax()), 6)) == ((3, 6), (1, 4))


@pytest.mark.parametrize("count", [8, 16, 200])
def test_the_threshold_keeps_its_promise(count):
    torch.manual_seed(0)
    thresholds = torch.stack(
        [
            memory.threshold_for((torch.randn(count) / 10).exp(), torch.ones(count).bool(), 0.05)
            for _ in range(400)
        ]
    )
    passed = 1 - torch.special.ndtr(thresholds.log() * 10)
    assert 0.02 < passed.mean() < 0.055


def test_auroc_is_scikit_learns(model, parts):
    evaluation = zoo.evaluate(model, parts)
    scores = np.random.default_rng(0).integers(0, 5, evaluation.count).tolist()
    answers = [answer._replace(score=score) for answer, score in zip(evaluation.answers, scores, strict=True)]
    tied = model.predictor.interpreter.evaluation(answers)
    assert tied.score.value == pytest.approx(roc_auc_score([answer.is_defect for answer in answers], scores))
    assert sum(mark.part for mark in tied.marks().values()) == pytest.approx(tied.score.value)


def test_twins_among_the_good_do_not_hide_each_other():
    random = torch.Generator().manual_seed(0)
    patches = torch.randn(24, 50, 8, generator=random)
    patches[[3, 17], :6] = 9 + torch.randn(6, 8, generator=random)
    remembered = memory.Memory(
        memory.Candidates(patches.flatten(0, 1), torch.arange(24).repeat_interleave(50)), random
    )
    assert remembered.unlike_most().tolist() == [3, 17]
