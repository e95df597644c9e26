"""Choosing among candidates, on made-up answers."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.data.samples import Sample
from zoo.search.choice import Trial, choose, stand_ins, wins_clearly
from zoo.tasks.classification.interpreter import ClassInterpreter
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation
from zoo.tasks.results import CandidateRecord

TASK = ClassInterpreter(["a", "b"]).task(zoo.Recipe(), ())
SAMPLES = [zoo.Sample(str(number), Path(str(number)), "a") for number in range(40)]


def trial(hits, samples=SAMPLES, **rest):
    answers = [
        ClassAnswer.of(s, 0, np.array([hit, 1 - hit]), False) for s, hit in zip(samples, hits, strict=True)
    ]
    losses = {sample: 1.0 - hit for sample, hit in zip(samples, hits, strict=True)}
    return Trial(CandidateRecord("", None, ""), losses, ClassEvaluation(["a", "b"], answers), **rest)


def right_on(count):
    return [1] * count + [0] * (len(SAMPLES) - count)


@pytest.mark.parametrize(
    ("counts", "winner"), [((30, 31), 0), ((30, 35), 1), ((30, 35, 36), 1), ((30, 20, 35), 2)]
)
def test_only_a_clear_win_takes_the_lead(counts, winner):
    assert choose([trial(right_on(count)) for count in counts]) == winner


@pytest.mark.parametrize(("count", "winner"), [(29, 1), (22, 0)])
def test_a_longer_run_need_only_not_lose_clearly(count, winner):
    assert choose([trial(right_on(30)), trial(right_on(count), repeats=0)]) == winner


@pytest.mark.parametrize(("elsewhere", "winner"), [(0.6, 1), (0.2, 0)])
def test_a_solved_heads_luck_on_the_shared_samples_is_allowed_for(elsewhere, winner):
    """Both lose 0.2 on the fifth that they share, on unrelated samples. Only the first was scored on the rest."""
    samples, random = [Sample(str(n), np.zeros(1), "a") for n in range(400)], np.random.default_rng(0)
    first, second = (random.permutation(80) < 16 for _ in range(2))
    solved = dict(zip(samples, np.r_[first, random.random(320) < elsewhere] * 1.0, strict=True))
    tuned = dict(zip(samples[:80], second * 1.0, strict=True))
    record = CandidateRecord("", None, "")
    assert choose([Trial(record, solved, None), Trial(record, tuned, None, is_solved=False)]) == winner


def test_a_longer_run_must_still_beat_a_simpler_leader_clearly():
    assert choose([trial(right_on(30)), trial(right_on(31)), trial(right_on(31), repeats=1)]) == 0


def test_copies_of_one_picture_are_no_clear_win():
    copies = [
        zoo.Sample(s.id, s.source, s.label, group="one" if n >= 30 else None) for n, s in enumerate(SAMPLES)
    ]
    assert wins_clearly(trial(right_on(40)).losses, trial(right_on(30)).losses)
    assert not wins_clearly(trial(right_on(40), copies).losses, trial(right_on(30), copies).losses)


def test_the_headline_allows_for_choosing_among_guessers():
    random, naive, allowed = np.random.default_rng(0), [], []
    for _ in range(200):
        trials = [trial(random.integers(0, 2, len(SAMPLES)).tolist()) for _ in range(10)]
        winner = choose(trials)
        others, own = stand_ins(trials, winner, TASK, 0), trials[winner].evaluation.answers
        naive.append(np.mean([answer.rank == 0 for answer in own]))
        allowed.append(np.mean([others.get(answer.sample, answer).rank == 0 for answer in own]))
        assert winner == 0 or allowed[-1] >= trials[0].evaluation.accuracy
    assert np.mean(naive) > 0.57
    assert np.mean(allowed) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("count", "winner"), [(35, 2), (31, 1)])
def test_a_solved_head_that_is_as_good_takes_the_lead_back(count, winner):
    assert (
        choose([trial(right_on(26)), trial(right_on(36), is_solved=False), trial(right_on(count))]) == winner
    )
