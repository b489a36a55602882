"""A Markov chain on the truncated stick-breaking mixture, in NumPy around the compiled sampler.

With T sticks, labels z have the probability ∏_{k<T} α B(1 + nₖ, α + n_{>k}). The untruncated
process gives the same labels one more such factor, for the last stick. So its sampler makes
proposals, and that one factor corrects them. Blocked Gibbs and swaps of sticks keep the chain
moving where few proposals fit within T sticks.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.observations import Observations
from ..._core.types import Floats, Ints, Unknowns
from ...families.contract import family_of
from ...families.gamma import SMALLEST_DRAW, Gamma, draw_gamma
from ...mixture.answers.labels import draw_labels
from ...mixture.kernels.chain import ChainState, Target
from ...mixture.kernels.collapsed.loop import RECOUNT, CollapsedPlan
from ...mixture.kernels.collapsed.runner import Runner
from ...mixture.prior import partition_law
from ...mixture.priors import DPMixture

_SWEEPS = 8
_PROPOSALS = 8
_SWAPS = 2
_MOST_STARTING_CLUSTERS = 12


class State(NamedTuple):
    concentration: float
    #: −log(1 − v) for every stick but the last.
    lengths: Floats
    atoms: Unknowns
    #: Each row's stick, when the rest was drawn.
    labels: Ints

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.lengths) + 1)

    @property
    def log_weights(self) -> Floats:
        reached = np.append(0, -self.lengths.cumsum())
        return reached + np.append(np.log(-np.expm1(-self.lengths)), 0)


class StickChain:
    """It keeps nothing from one step to the next: the caller holds the state and the generator."""

    def __init__(self, prior: DPMixture, data: Observations, truncation: int) -> None:
        self._family, self._law = family_of(prior.base), partition_law(prior)
        self._hyperprior, self._data, self._truncation = prior.concentration, data, truncation
        target = Target(prior.base, self._law, data.packed(), most_clusters=truncation)
        labels = np.zeros(len(data), dtype=int)
        self._runner = Runner(target, ChainState.start(target, labels, np.random.default_rng()))

    def set_values(self, y: Floats) -> None:
        """Other values for the same rows. Every move counts its clusters afresh from them."""
        self._data = self._data.with_y(y)
        self._runner.target.rows[:, : y.shape[1]] = y

    def start(self, rng: np.random.Generator) -> State:
        """Chains start apart: the rows in order of their first column, cut at random places."""
        self._runner.rng = rng
        cuts = rng.random(rng.integers(min(self._truncation, _MOST_STARTING_CLUSTERS)))
        ranks = np.argsort(np.argsort(self._data.y[:, 0]))
        labels = np.searchsorted(np.sort(cuts) * len(ranks), ranks)
        return self._given(labels, self._concentration_given(len(np.unique(labels))))

    def advance(self, state: State, rng: np.random.Generator) -> State:
        self._runner.rng, concentration = rng, state.concentration
        if isinstance(prior := self._hyperprior, Gamma):
            shape, rate = prior.shape + len(state.lengths), prior.rate + state.lengths.sum()
            concentration = float(draw_gamma(shape, rate, (), rng))
        labels = draw_labels(self._family, self._data, state.log_weights, state.atoms, rng)
        return self.regroup(self._swap_sticks(labels, concentration), concentration)

    def regroup(self, labels: Ints, concentration: float) -> State:
        """The collapsed part of ``advance``, with the generator that it was last given."""
        return self._propose(labels, concentration) or self._given(labels, concentration)

    def _swap_sticks(self, labels: Ints, concentration: float) -> Ints:
        """Metropolis on the sticks' order, with their lengths summed out."""
        sizes, order = np.bincount(labels, minlength=self._truncation), np.arange(self._truncation)
        log_now = _log_order(sizes, concentration)
        for pair in self._runner.rng.integers(self._truncation, size=(_SWAPS, 2)):
            swapped = order.copy()
            swapped[pair] = order[pair[::-1]]
            log_swapped = _log_order(sizes[swapped], concentration)
            if log_now - log_swapped < self._runner.rng.standard_exponential():
                order, log_now = swapped, log_swapped
        return np.argsort(order)[labels]

    def _propose(self, labels: Ints, concentration: float) -> State | None:
        """A new partition, concentration and order, by a move that is reversible if untruncated.

        Sweeps run forwards or backwards at random, which makes them reversible.
        """
        rng, last = self._runner.rng, self._truncation - 1
        self._runner.set_labels(labels)
        plan = CollapsedPlan(_SWEEPS, _PROPOSALS, bool(rng.random() < 0.5))
        run = self._runner.run(plan, draws=1, keep_every=1)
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
        taken = sticks.astype(int)
        return self._drawn(run.clusters, taken, taken[run.labels[0]], proposed)

    def _given(self, labels: Ints, concentration: float) -> State:
        self._runner.set_labels(labels)
        clusters = self._runner.run(RECOUNT, draws=1).clusters
        firsts = np.sort(np.unique(labels, return_index=True)[1])
        return self._drawn(clusters, labels[firsts], labels, concentration)

    def _drawn(self, clusters: Floats, sticks: Ints, labels: Ints, concentration: float) -> State:
        """The sticks' lengths and parameters, given the stick of each occupied cluster."""
        rng, which = self._runner.rng, np.zeros(self._truncation, dtype=int)
        which[sticks] = 1 + np.arange(len(sticks))
        by_stick = clusters[which]
        sizes = by_stick[:, 0].astype(int)
        posteriors = self._runner.family.unpack(self._family.prior, by_stick[:, 1:])
        atoms = family_of(posteriors).draw(sizes.shape, rng)
        # v is a share of two Gammas. The second is drawn as its logarithm, or it would underflow.
        kept = concentration + _later(sizes)
        log_kept = np.log(rng.standard_gamma(kept + 1)) - rng.standard_exponential(len(kept)) / kept
        lengths = np.logaddexp(0, np.log(rng.standard_gamma(1.0 + sizes[:-1])) - log_kept)
        return State(concentration, lengths, atoms, labels)

    def _concentration_given(self, n_clusters: int) -> float:
        drawn = self._law.draw_given(len(self._data), np.array([n_clusters]), self._runner.rng)
        return max(np.ravel(self._law.concentration_of(drawn)).item(), SMALLEST_DRAW)


def _later(sizes: Ints) -> Ints:
    return sizes.sum() - sizes[:-1].cumsum()


def _log_order(sizes: Ints, concentration: float) -> float:
    return float(special.betaln(1 + sizes[:-1], concentration + _later(sizes)).sum())


def _log_last_factor(size: float, concentration: float) -> float:
    return float(np.log(concentration) + special.betaln(1 + size, concentration))
