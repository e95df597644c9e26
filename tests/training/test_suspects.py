import pytest
import torch

from zoo.tasks.classification.calibration import fit_temperature
from zoo.tasks.classification.suspects import find_suspects


def scores(classes, strength, changed_share, count=4000, seed=0):
    """The calibrated logits of the best model for overlapping classes, their labels, and which were changed."""
    torch.manual_seed(seed)
    truth = torch.arange(count) % classes
    logits = strength * (torch.randn(count, classes) + strength * torch.eye(classes)[truth])
    changed = torch.rand(count) < changed_share
    targets = (truth + changed * torch.randint(1, classes, (count,))) % classes
    return logits / fit_temperature(logits, targets, False).value, targets, changed


@pytest.mark.parametrize(("classes", "strength"), [(2, 1.5), (10, 2.2), (100, 3.2)])
def test_a_weak_model_does_not_blame_right_labels(classes, strength):
    logits, targets, _ = scores(classes, strength, 0)
    mistakes = (logits.argmax(1) != targets).sum()
    assert mistakes > 400
    assert len(find_suspects(logits, targets)) < mistakes / 30


@pytest.mark.parametrize("count", [100, 400, 4000])
def test_a_model_that_guesses_blames_hardly_any_label(count):
    logits, targets, _ = scores(2, 0.2, 0, count)
    assert len(find_suspects(logits, targets)) <= count / 100


@pytest.mark.parametrize("classes", [2, 10, 100])
@pytest.mark.parametrize("share", [0.005, 0.05, 0.25])
def test_a_good_model_finds_wrong_labels_whether_they_are_few_or_many(classes, share):
    logits, targets, changed = scores(classes, 5.0, share)
    found = changed[find_suspects(logits, targets)]
    assert found.sum() >= 0.9 * changed.sum()
    assert found.float().mean() >= 2 / 3


@pytest.mark.parametrize(("classes", "strength"), [(2, 0.7), (6, 1.0), (6, 1.5), (6, 2.5)])
def test_sixty_right_labels_give_hardly_a_suspect(classes, strength):
    counts = [len(find_suspects(*scores(classes, strength, 0, 60, seed)[:2])) for seed in range(20)]
    assert sum(counts) / len(counts) <= 1


def test_no_samples_give_no_suspects():
    assert find_suspects(torch.empty(0, 3), torch.empty(0, dtype=torch.long)).tolist() == []
