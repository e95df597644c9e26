import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from zoo.tasks.classification.calibration import fit_temperature, lift_rare_classes
from zoo.tasks.classification.solver import solve


def blobs(counts, width=10, gap=1.0, seed=0):
    random = torch.Generator().manual_seed(seed)
    targets = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return torch.randn(len(targets), width, generator=random) + gap * torch.eye(len(counts), width)[
        targets
    ], targets


def solved(features, targets, **options):
    options = {"balanced": True, **options}
    return solve(features, targets, int(targets.max()) + 1, torch.arange(len(targets)) % 5, **options)


@pytest.mark.parametrize("balanced", [True, False])
def test_it_finds_the_optimum_that_scikit_learn_does(balanced):
    features, targets = blobs([150, 60, 30])
    features = features * 7 + 100
    ours = solved(features, targets, l2=0.5, balanced=balanced)
    peer = LogisticRegression(
        alpha=0.5 * len(targets), class_weight="balanced" if balanced else None, tol=1e-9
    )
    centred = (features - 100).double()
    expected = peer.fit(centred, targets).predict_proba(centred)
    assert np.abs((features @ ours.weight.T + ours.bias).softmax(1).numpy() - expected).max() < 0.02


def test_noise_gets_a_stronger_penalty_than_a_fine_distinction():
    noisy = solved(*blobs([40, 40], width=60, gap=1.5))
    features, targets = blobs([200, 200], width=3, gap=0.0)
    features[:, 1] = features[:, 0] + 0.05 * targets + 0.005 * features[:, 1]
    fine = solved(features, targets)
    assert noisy.penalty > 1000 * fine.penalty
    assert (fine.outputs.argmax(1) == targets[fine.held_out]).float().mean() > 0.99


def test_held_out_logits_never_saw_their_sample():
    features, targets = blobs([30, 30], width=200, gap=0.0)
    solution = solved(features, targets, l2=1e-3)
    assert ((features @ solution.weight.T + solution.bias).argmax(1) == targets).all()
    assert (solution.outputs.argmax(1) == targets[solution.held_out]).float().mean() < 0.7


def test_a_rare_class_is_not_sacrificed():
    new, truth = blobs([1000, 1000], width=40, gap=2.0, seed=99)
    recalls = []
    for seed in range(5):
        features, targets = blobs([600, 30], width=40, gap=2.0, seed=seed)
        solution = solved(features, targets)
        lift = lift_rare_classes(solution.outputs, targets[solution.held_out], targets.bincount())
        right = (new @ solution.weight.T + solution.bias + lift).argmax(1) == truth
        recalls.append(right.view(2, -1).float().mean(1))
    common, rare = torch.stack(recalls).mean(0)
    assert rare > 0.85
    assert abs(common - rare) < 0.06


def test_the_temperature_undoes_a_scaling():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    targets = torch.multinomial(logits.softmax(1), 1).squeeze(1)
    assert fit_temperature(logits * 7, targets, False).value == pytest.approx(7, rel=0.05)


@pytest.mark.parametrize("count", [8, 98])
def test_all_right_gives_the_rule_of_succession_and_not_certainty(count):
    targets = torch.arange(count) % 2
    logits = 3 * torch.eye(2)[targets]
    confidence = (logits / fit_temperature(logits, targets, True).value).softmax(1).max()
    assert confidence == pytest.approx((count + 1) / (count + 2), abs=2e-3)


@pytest.mark.parametrize("few", [1, 2, 3, 5])
def test_a_tiny_class_never_takes_over_a_large_one(few):
    new, _ = blobs([2000, 0], width=100, gap=1.0, seed=99)
    for seed in range(6):
        features, targets = blobs([150, few], width=100, gap=1.0, seed=seed)
        solution = solved(features, targets)
        lift = lift_rare_classes(solution.outputs, targets[solution.held_out], targets.bincount())
        assert ((new @ solution.weight.T + solution.bias + lift).argmax(1) == 0).float().mean() > 0.9
