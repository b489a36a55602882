"""A Markov chain on the truncated stick-breaking mixture, in NumPy around the compiled sampler.

With T sticks, labels z have the probability ∏_{k<T} α B(1 + nₖ, α + n_{>k}). The untruncated
process gives the same labels one more such factor, for the last stick. So its sampler makes
proposals, and that one factor corrects them. Blocked Gibbs and swaps of sticks keep the chain
moving where few proposals fit within T sticks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._types import Floats, Ints, Unknowns
from ..families.gamma import SMALLEST_DRAW, Gamma, draw_gamma
from ..mixture.kernels import kernel_for
from ..mixture.labels import draw_labels
from ..mixture.priors import DPMixture
from ..mixture.sampler.loop import Plan
from ..mixture.sampler.runner import Runner
from ..mixture.sampler.state import Seating

_SWEEPS = 8
_PROPOSALS = 8
_SWAPS = 2
_MOST_STARTING_CLUSTERS = 12


@dataclass(frozen=True)
class State:
    concentration: float
    #: −log(1 − v) for every stick but the last.
    lengths: Floats
    atoms: Unknowns
    #: The rows on each stick, when the rest was drawn.
    sizes: Ints

    @property
    def log_weights(self) -> Floats:
        reached = np.append(0, -self.lengths.cumsum())
        return reached + np.append(np.log(-np.expm1(-self.lengths)), 0)


class StickChain:
    def __init__(
        self, prior: DPMixture, rows: Floats, truncation: int, rng: np.random.Generator
    ) -> None:
        self._base, self._law, self._hyperprior = prior.base, prior._law, prior.concentration
        self._rows, self._truncation, self._rng = rows, truncation, rng
        n, self._kernel = len(rows), kernel_for(prior.base, len(rows))
        seating = Seating.of(0.0, self._law.log_v(n, min(n, truncation)), n)
        # Chains start apart: the rows in order of their first column, cut at random places.
        cuts = rng.random(rng.integers(min(truncation, _MOST_STARTING_CLUSTERS))) * n
        labels = np.searchsorted(np.sort(cuts), np.argsort(np.argsort(rows[:, 0])))
        self._runner = Runner(self._kernel, self._base, rows, labels, seating, rng)
        self.state = self._given(labels, self._concentration_given(len(np.unique(labels))))

    def advance(self) -> State:
        state, rng, concentration = self.state, self._rng, self.state.concentration
        if isinstance(prior := self._hyperprior, Gamma):
            shape, rate = prior.shape + len(state.lengths), prior.rate + state.lengths.sum()
            concentration = float(draw_gamma(shape, rate, (), rng))
        labels = draw_labels(self._base, self._rows, state.log_weights, state.atoms, rng)
        labels = self._swap_sticks(labels, concentration)
        self.state = self._propose(labels, concentration) or self._given(labels, concentration)
        return self.state

    def _swap_sticks(self, labels: Ints, concentration: float) -> Ints:
        """Metropolis on the sticks' order, with their lengths summed out."""
        sizes, order = np.bincount(labels, minlength=self._truncation), np.arange(self._truncation)
        log_now = _log_order(sizes, concentration)
        for pair in self._rng.integers(self._truncation, size=(_SWAPS, 2)):
            swapped = order.copy()
            swapped[pair] = order[pair[::-1]]
            log_swapped = _log_order(sizes[swapped], concentration)
            if log_now - log_swapped < self._rng.standard_exponential():
                order, log_now = swapped, log_swapped
        return np.argsort(order)[labels]

    def _propose(self, labels: Ints, concentration: float) -> State | None:
        """A new partition, concentration and order, by a move that is reversible if untruncated.

        Sweeps run forwards or backwards at random, which makes them reversible.
        """
        rng, last = self._rng, self._truncation - 1
        self._runner.chain.set_labels(labels)
        run = self._runner.run(Plan(_SWEEPS, _PROPOSALS, bool(rng.random() < 0.5)), draws=1)
        sizes = run.clusters[1:, 0]
        proposed = self._concentration_given(len(sizes))
        # Size-biased order. With m rows still to come, a stick is empty with chance α / (α + m).
        order = np.argsort(rng.standard_exponential(len(sizes)) / sizes)
        to_come = sizes[order][::-1].cumsum()[::-1]
        gaps = rng.standard_exponential(len(sizes)) // np.log1p(to_come / proposed)
        sticks = np.empty(len(sizes))
        sticks[order] = np.cumsum(gaps + 1) - 1
        if sticks.max() > last:
            return None
        loss = _log_last_factor(sizes[sticks == last].sum(), proposed) - _log_last_factor(
            np.sum(labels == last).item(), concentration
        )
        if loss > rng.standard_exponential():
            return None
        return self._drawn(run.clusters, sticks.astype(int), proposed)

    def _given(self, labels: Ints, concentration: float) -> State:
        self._runner.chain.set_labels(labels)
        clusters = self._runner.run(Plan(0, 0), draws=1).clusters
        firsts = np.sort(np.unique(labels, return_index=True)[1])
        return self._drawn(clusters, labels[firsts], concentration)

    def _drawn(self, clusters: Floats, sticks: Ints, concentration: float) -> State:
        """The sticks' lengths and parameters, given the stick of each occupied cluster."""
        rng, which = self._rng, np.zeros(self._truncation, dtype=int)
        which[sticks] = 1 + np.arange(len(sticks))
        by_stick = clusters[which]
        sizes = by_stick[:, 0].astype(int)
        atoms = self._kernel.unpack(self._base, by_stick[:, 1:])._draw(sizes.shape, rng)
        # v is a share of two Gammas. The second is drawn as its logarithm, or it would underflow.
        kept = concentration + _later(sizes)
        log_kept = np.log(rng.standard_gamma(kept + 1)) - rng.standard_exponential(len(kept)) / kept
        lengths = np.logaddexp(0, np.log(rng.standard_gamma(1.0 + sizes[:-1])) - log_kept)
        return State(concentration, lengths, atoms, sizes)

    def _concentration_given(self, n_clusters: int) -> float:
        drawn = self._law.draw_given(len(self._rows), np.array([n_clusters]), self._rng)
        return max(np.ravel(self._law.concentration_of(drawn)).item(), SMALLEST_DRAW)


def _later(sizes: Ints) -> Ints:
    return sizes.sum() - sizes[:-1].cumsum()


def _log_order(sizes: Ints, concentration: float) -> float:
    return float(special.betaln(1 + sizes[:-1], concentration + _later(sizes)).sum())


def _log_last_factor(size: float, concentration: float) -> float:
    return float(np.log(concentration) + special.betaln(1 + size, concentration))
