import torch

from zoo.tasks.evidence import Embeddings, Evidence, Scores
from zoo.tasks.unknown.gate import Unknown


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
