from itertools import product

import numpy as np
import pytest

from trackfit.core.arrays import offsets_of
from trackfit.engine.memberships import assign
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select


def table(offers, costs):
    """Candidates from one {hit: gain} each."""
    hits = np.array([hit for offer in offers for hit in offer], np.int64)
    gains = np.array([gain for offer in offers for gain in offer.values()], float)
    return Candidates(offsets_of([len(offer) for offer in offers]), hits, gains, np.array(costs, float))


def choose(offers, costs, quota=100):
    return select(table(offers, costs), 30, np.zeros(len(costs), np.int64), np.array([quota])).tolist()


def objective(offers, costs, chosen):
    taken = [offer for offer, take in zip(offers, chosen, strict=True) if take]
    return np.dot(costs, chosen) - sum(max([0] + [offer.get(hit, 0) for offer in taken]) for hit in range(30))


def test_two_halves_replace_the_candidate_that_greed_takes_first():
    offers = [dict.fromkeys(range(8), 3), dict.fromkeys(range(4), 5), dict.fromkeys(range(4, 8), 5)]
    assert choose(offers, [8, 9, 9]) == [False, True, True]


def test_a_quota_keeps_the_best():
    assert choose([{0: 5}, {1: 9}, {2: 7}], [1, 1, 1], quota=2) == [False, True, True]


def test_random_problems_reach_the_exhaustive_minimum():
    rng, reached = np.random.default_rng(1), 0
    for _ in range(40):
        offers = [{hit: rng.uniform(1, 6) for hit in rng.choice(14, 5, replace=False)} for _ in range(8)]
        costs = rng.uniform(4, 12, 8)
        lowest = min(objective(offers, costs, chosen) for chosen in product([0, 1], repeat=8))
        reached += objective(offers, costs, choose(offers, costs)) < lowest + 1e-9
    assert reached >= 36


def test_hard_memberships_give_a_hit_to_one_prototype_or_to_noise():
    weights = np.zeros(5)
    assert assign(table([{0: 2, 1: 3, 2: -1}, {0: 4, 1: 3}], [1, 1]), 3, 0.0, weights) == 2 - 7
    assert weights.tolist() == [0, 1, 0, 1, 0]


def test_fuzzy_memberships_are_posterior_probabilities():
    weights = np.zeros(2)
    energy = assign(table([{0: np.log(3)}, {0: np.log(6)}], [0, 0]), 1, 1.0, weights)
    assert weights == pytest.approx([0.3, 0.6])
    assert energy == pytest.approx(-np.log(10))


def test_a_place_in_a_full_quota_goes_to_a_distant_candidate():
    offers = [dict.fromkeys(range(4), 5), dict.fromkeys(range(4), 4.9), {9: 8}]
    chosen = select(table(offers, [1, 1, 1]), 30, np.array([0, 1, 0]), np.array([1, 1]))
    assert chosen.tolist() == [False, True, True]
