"""Give each chain its best shape. Cut chains at their kinks, and join those that one shape fits."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, offsets_of
from trackfit.shapes.models.model import COUNT, KIND, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import columns_of
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.tracks.chain_fit import chain_kernel
from trackfit.shapes.tracks.chain_pairs import END_KNOTS, distinct_chains, facing_ends
from trackfit.shapes.tracks.scales import Scales
from trackfit.shapes.tracks.track_settings import TRACK_SETTINGS

MIN_KNOTS = 3  # on each side of a cut


class Piece(NamedTuple):
    """A chain with its best shape."""

    chain: Floats
    model: Floats
    miss: float  # the rms distance between the two
    worst: int  # the inner knot that is farthest from the shape
    cost: float  # of the shape's parameters


class ChainFitter:
    """A chain stands for as many independent points as its track has, but at most one in each `count_widths`."""

    def __init__(self, problem: Problem, scales: Scales) -> None:
        self.problem, self.width, self.step = problem, scales.width, scales.step
        self.spacing = max(scales.spacing, TRACK_SETTINGS.count_widths * scales.width)
        self.knot_error = scales.width * np.sqrt(scales.spacing / scales.step)
        self.roughness = np.hypot(TRACK_SETTINGS.cut_widths * self.width, TRACK_SETTINGS.cut_errors * self.knot_error)
        self.close = TRACK_SETTINGS.close_widths * scales.width
        self.kinds = [kind for kind in problem.n_steps.argsort() if problem.quotas[kind]]

    def models(self, chains: list[Floats]) -> Floats:
        """A model for each track that these chains show."""
        apart = TRACK_SETTINGS.apart_widths * self.width
        pieces = self.joined(self.cut(self.fitted(distinct_chains(chains, apart, self.step))))
        return self.problem.joined(*(piece.model[None] for piece in pieces))

    def curl_wander(self, piece: Piece) -> float:
        """A track that curls on is slow, and so strays from its shape by scattering and by losing energy."""
        turns = self.problem.prototype(piece.model).turns if np.isfinite(piece.miss) else 0.0
        return TRACK_SETTINGS.curl_wander * piece.model[SPAN] * (1.0 - 0.5 / max(turns, 0.5))

    def is_unbroken(self, whole: Piece, one: Piece, other: Piece) -> bool:
        """Whether a chain only wanders. If it has a kink instead, its two parts fit far better than the whole."""
        curling = self.curl_wander(whole)
        wander = np.hypot(self.roughness, TRACK_SETTINGS.wander * whole.model[SPAN] + curling)
        return whole.miss < min(wander, max(self.kink_miss(one, other), self.close, curling))

    def kink_miss(self, one: Piece, other: Piece) -> float:
        """The miss of one shape for two pieces that is more than their own wandering explains."""
        square = (len(one.chain) * one.miss**2 + len(other.chain) * other.miss**2) / (len(one.chain) + len(other.chain))
        of_errors = (self.problem.dimensions - 1) * self.knot_error**2
        return TRACK_SETTINGS.kink_ratio * np.sqrt(max(square - of_errors, 0.25 * square))

    def misfit(self, length: Floats | float, miss: Floats | float, wander: Floats | float = 0.0) -> Floats:
        """The log-likelihood that a track's points lose if its shape misses it, and may do so by `wander`."""
        across = self.problem.dimensions - 1
        return 0.5 * across * length / self.spacing * np.log1p(miss**2 / (across * (self.width**2 + wander**2)))

    def fitted(self, chains: list[Floats]) -> list[Piece]:
        """Shapes are tried from the simplest up, for as long as a perfect fit would pay for the next one."""
        problem, count = self.problem, len(chains)
        if count == 0:
            return []
        offsets, columns = offsets_of([len(chain) for chain in chains]), columns_of(np.concatenate(chains))
        paths = np.append(0.0, np.sqrt(np.sum(np.diff(columns) ** 2, axis=0)).cumsum())
        lengths = paths[offsets[1:] - 1] - paths[offsets[:-1]] + self.step
        best, scores = np.zeros((count, problem.width)), np.full(count, np.inf)
        worst, costs = np.zeros(count, np.int64), np.zeros(count)
        for kind in self.kinds:
            shape, free = problem.shapes[kind], problem.setups[kind].free
            models = np.zeros((count, problem.width))
            models[:, KIND], models[:, SIGMA], models[:, COUNT] = kind, self.width, lengths / self.spacing
            cost = problem.parameter_costs(models)
            tried = np.flatnonzero(cost < scores)
            models, runs = models[tried], (offsets[tried], offsets[tried + 1])
            places = chain_kernel(shape.geometry)(models, columns, *runs, free, shape.sample_size)
            score = cost[tried] + self.misfit(lengths[tried], models[:, SIGMA])
            is_better = (score < scores[tried]) & (models[:, SPAN] < 2.0 * lengths[tried])
            better = tried[is_better]
            best[better], scores[better] = models[is_better], score[is_better]
            worst[better], costs[better] = places[is_better], cost[better]
        misses = np.where(np.isfinite(scores), best[:, SIGMA], np.inf)
        best[:, SPAN] += self.step
        best[:, SIGMA] = problem.sigma or np.hypot(self.width, misses / np.sqrt(2.0))
        best[:, COUNT] = best[:, SPAN] / self.spacing
        return list(map(Piece, chains, best, misses.tolist(), worst.tolist(), costs.tolist()))

    def cut(self, pieces: list[Piece]) -> list[Piece]:
        """Cut chains where their shapes miss them most, until they are unbroken."""
        kept = []
        while pieces:
            doubtful = [piece for piece in pieces if piece.miss > self.close and len(piece.chain) >= 2 * MIN_KNOTS]
            kept += [piece for piece in pieces if piece.miss <= self.close or len(piece.chain) < 2 * MIN_KNOTS]
            parts, pieces = self.fitted([part for piece in doubtful for part in _split(piece)]), []
            for whole, one, other in zip(doubtful, parts[::2], parts[1::2], strict=True):
                if self.is_unbroken(whole, one, other):
                    kept.append(whole)
                else:
                    pieces += [one, other]
        return [piece for piece in kept if np.isfinite(piece.miss)]

    def joined(self, pieces: list[Piece]) -> list[Piece]:
        """Join pieces end to end, the best pair first, for as long as that lowers the objective."""
        n_old = 0
        while len(pieces) > max(n_old, 1):
            pairs = [pair for pair in self._facing_ends(pieces) if pair[1] // 2 >= n_old]
            chains = [
                _chained(pieces[one // 2].chain, one % 2, pieces[other // 2].chain, other % 2, self.step)
                for one, other in pairs
            ]
            wholes = self.fitted(chains)
            gains = [
                self._gain(whole, pieces[one // 2], pieces[other // 2])
                for whole, (one, other) in zip(wholes, pairs, strict=True)
            ]
            used, new = set[int](), []
            for place in np.argsort(gains)[::-1]:
                parts = {end // 2 for end in pairs[place]}
                if gains[place] > 0.0 and not parts & used:
                    used |= parts
                    new.append(wholes[place])
            n_old, pieces = len(pieces) - len(used), [piece for k, piece in enumerate(pieces) if k not in used] + new
        return pieces

    def _gain(self, whole: Piece, one: Piece, other: Piece) -> float:
        """Pieces that touch are one track if their shape fits. Across a gap, the shape must also pay."""
        wander, lengths = self.curl_wander(whole), (one.model[SPAN], other.model[SPAN])
        apart = self.misfit(lengths[0], one.miss, wander) + self.misfit(lengths[1], other.miss, wander)
        gain = float(apart + one.cost + other.cost - self.misfit(sum(lengths), whole.miss, wander) - whole.cost)
        if gain > 0.0 and whole.miss < max(self.kink_miss(one, other), self.roughness):
            return gain
        touch = whole.model[SPAN] < sum(lengths) + END_KNOTS * self.step
        return 1.0 / (1.0 + abs(gain)) if touch and self.is_unbroken(whole, one, other) else 0.0

    def _facing_ends(self, pieces: list[Piece]) -> list[tuple[int, int]]:
        chains, lengths = [piece.chain for piece in pieces], np.array([piece.model[SPAN] for piece in pieces])
        partners = facing_ends(np.concatenate(chains), offsets_of([len(chain) for chain in chains]), lengths, self.step)
        pairs = [(end, other) for end, others in enumerate(partners.tolist()) for other in others if other >= 0]
        return sorted({(min(pair), max(pair)) for pair in pairs})


def _split(piece: Piece) -> list[Floats]:
    return np.split(piece.chain, [min(max(piece.worst, MIN_KNOTS), len(piece.chain) - MIN_KNOTS)])


def _chained(one: Floats, one_end: int, other: Floats, other_end: int, step: float) -> Floats:
    """Two chains as one, with these ends together. The second begins where it has passed the end of the first."""
    one, other = one if one_end else one[::-1], other[::-1] if other_end else other
    nearest = np.sum((other - one[-1]) ** 2, axis=1).argmin()
    overlaps = nearest > 0 and np.sum((one - other[nearest // 2]) ** 2, axis=1).min() < step**2
    return np.concatenate([one, other[nearest + 1 :] if overlaps else other])
