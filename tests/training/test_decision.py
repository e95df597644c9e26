import pytest
import torch

import zoo
from zoo.tasks.classification.interpreter import ClassInterpreter
from zoo.tasks.evidence import Embeddings, Evidence, Scores

CLASSES = ["a", "b", "varied"]


def draw(counts, spreads=(1, 1, 1), gap=8.0):
    """Embeddings, targets, and the logits of a fixed head."""
    targets = torch.arange(3).repeat_interleave(torch.tensor(counts))
    embeddings = (
        torch.randn(len(targets), 32) * torch.tensor(spreads)[targets, None] + gap * torch.eye(3, 32)[targets]
    )
    return embeddings, targets, embeddings[:, :3]


def decide(counts, recipe=None, **shape):
    torch.manual_seed(0)
    (learnt, learnt_targets, _), (embeddings, targets, logits) = draw(counts, **shape), draw(counts, **shape)
    held = torch.arange(2 * len(targets)) >= len(targets)
    both = torch.cat([learnt, embeddings]), torch.cat([learnt_targets, targets])
    evidence = Evidence(
        Scores([None] * len(targets), targets, logits),
        Embeddings(*both, held.long(), ~held, held.nonzero()[:, 0], by_direction=True),
        targets,
    )
    return ClassInterpreter(CLASSES).task(zoo.Recipe(**recipe or {}), ()).calibrate(evidence)


@pytest.mark.parametrize("share", [0, 0.02, 0.1])
def test_the_share_of_known_samples_flagged_is_the_one_asked_for(share):
    decision = decide([700] * 3, {"unknown_share": share})
    embeddings, _, logits = draw([3000] * 3)
    assert decision(logits, embeddings, None)[1].float().mean() == pytest.approx(share, rel=0.35)


def test_strays_are_flagged_even_when_the_head_is_sure():
    decision = decide([100] * 3)
    strays = torch.randn(500, 32) + 8 * torch.eye(32)[0] + 15 * torch.eye(32)[20]
    probabilities, unknown = decision(strays[:, :3], strays, None)
    assert probabilities.amax(1).median() > 0.99
    assert unknown.float().mean() > 0.98


def test_a_rare_varied_class_has_a_threshold_of_its_own():
    decision = decide([1000, 1000, 25], spreads=(1, 1, 2))
    embeddings, _, logits = draw([0, 0, 2000], spreads=(1, 1, 2))
    assert decision(logits, embeddings, None)[1].float().mean() < 0.1


def test_its_size_does_not_grow_with_the_data():
    small, large = (sum(t.numel() for t in decide([n] * 3).state_dict().values()) for n in (40, 2000))
    assert small == large


def test_min_recall_holds_on_new_samples_and_shows_its_cost():
    decision = decide([1500] * 3, {"min_recall": {"b": 0.97}}, gap=1.5)
    embeddings, _, logits = draw([0, 5000, 0], gap=1.5)
    assert (decision(logits, embeddings, None)[0].argmax(1) == 1).float().mean() == pytest.approx(
        0.97, abs=0.012
    )
    (cost,) = decision.operating_point
    assert cost["recall_before"] < 0.85 < 0.97 <= cost["recall"]
    assert cost["precision"] < cost["precision_before"]


def test_recalls_that_exclude_each_other_are_refused():
    with pytest.raises(zoo.UsageError, match="at once"):
        decide([300] * 3, {"min_recall": {"a": 0.99, "b": 0.99}}, gap=1.0)


def test_the_operating_point_is_inside_the_file(tmp_path, tiny, paint):
    classes = {"good": (120, 120, 120), "defect": (150, 120, 120)}
    data, new = paint(tmp_path / "data", 60, classes), paint(tmp_path / "new", 60, classes, seed=1)
    plain = zoo.train(data, tmp_path / "plain", backbone=tiny)
    wary = zoo.train(data, tmp_path / "wary", backbone=tiny, min_recall={"defect": 0.98})
    assert (
        zoo.evaluate(plain, new).per_class["defect"].recall
        < 0.9
        < zoo.evaluate(wary, new).per_class["defect"].recall
    )


@pytest.mark.parametrize(
    "settings",
    [{"backbone": "tiny"}, {"backbone": "tiny", "freeze": "none"}, {"backbone": "small-cnn", "size": 16}],
)
def test_every_kind_of_model_calls_other_pictures_unknown(tmp_path, tiny, paint, settings):
    classes = {"red": (200, 60, 60), "blue": (60, 60, 200)}
    paint(tmp_path / "data/train", 60, classes, spread=8)
    paint(tmp_path / "data/test", 20, classes, seed=1, spread=8)
    paint(tmp_path / "data/test", 20, {"green": (30, 230, 30)}, seed=2, spread=8)
    metrics = zoo.train(tmp_path / "data", tmp_path / "model", **settings).metrics
    assert metrics["strays"] == {"count": 20, "caught": 20}
    assert metrics["flagged"] <= 0.15
