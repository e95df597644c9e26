from collections import OrderedDict

import pytest
import torch
from torch import nn

import zoo
from zoo.tasks.evidence import Embeddings, Evidence, Scores
from zoo.tasks.unknown.gate import Unknown
from zoo.tasks.unknown.novelty import _thresholds
from zoo.tasks.unknown.typicality import Atypical


def test_thresholds_follow_where_further_training_spreads_the_samples_within_their_classes():
    random, targets = torch.Generator().manual_seed(0), torch.arange(600) % 2
    logits, is_held = torch.eye(2)[targets], torch.arange(600) >= 400

    def drawn(noise):
        return 4 * torch.eye(64)[targets] + noise * torch.randn(600, 64, generator=random)

    before = Embeddings(drawn(0.2), targets, is_held.long(), ~is_held, is_held.nonzero()[:, 0], True)
    after = Embeddings(drawn(0.3), targets, targets * 0, targets >= 0, targets[:0], True)
    evidence = Evidence(Scores((), targets[is_held], logits[is_held]), before, targets, refitted=after)
    unknown = Unknown(evidence, 0.025, by_class=True)
    shares = [unknown(logits, drawn(noise), logits, None).float().mean() for noise in (0.3, 1)]
    assert shares[0] < 0.06 and shares[1] > 0.95


def test_one_odd_sample_among_two_does_not_open_its_class_to_strays():
    torch.manual_seed(0)
    scores, predicted = torch.randn(200), torch.arange(200) % 100
    scores[0] = 6
    assert _thresholds(scores, predicted, 100, 0.025)[0] < 3.5


def test_statistics_of_frozen_layers_get_a_nearer_threshold():
    torch.manual_seed(0)
    atypical = Atypical(torch.randn(300, 200), torch.arange(300) % 5, is_frozen=True)
    assert (
        not atypical(torch.randn(300, 200)).any()
        and atypical(torch.randn(300, 200) * 1.45).float().mean() > 0.95
    )


@pytest.mark.parametrize(("frozen", "expected"), [("act1", True), ("conv1", False)])
def test_whether_the_midway_statistics_are_of_frozen_layers(frozen, expected):
    layers = {
        "conv1": nn.Conv2d(3, 4, 1),
        "conv2": nn.Conv2d(4, 4, 1),
        "act1": nn.ReLU(),
        "conv3": nn.Conv2d(4, 4, 1),
    }
    builder = zoo.GraphBuilder(nn.Sequential(OrderedDict(layers)), input_shape=(3, 4, 4))
    assert builder.set_feature_extractor(frozen).build().is_frozen_until_midway is expected
