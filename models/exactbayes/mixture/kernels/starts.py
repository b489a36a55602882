"""Where chains start: at partitions from coarse to fine, each with a base that suits it.

A learnt base and the partition hold each other in place. Under a wide base even the true labels of
many tight groups collapse, so a chain finds such groups only if it starts with a narrow one.
"""

from dataclasses import replace

import numpy as np
from scipy.cluster import hierarchy

from ..._core.summaries.outliers import tamed
from ..._core.types import Floats, Ints
from ...families.contract import family_of
from ..gaps import filled_from_neighbours
from .chain import ChainState, Target
from .collapsed.loop import CollapsedPlan
from .collapsed.runner import Runner
from .collapsed.seating import UNSEATED
from .latent import Latent

_MOST_RANDOM_CLUSTERS = 24
#: Ward's method takes memory as the square of the rows, so it is given no more than these.
_MOST_ROWS_FOR_WARD = 4000
#: With more rows than that, a fine partition is tried only if it scores within this of the coarse
#: ones, in nats a row. Cutting up a Normal group costs about 0.18.
_PROMISING = 0.1
#: Each update takes a base about half of the way, in ratio, to the scale of its clusters.
BASE_UPDATES = 60


def coarse_starts(target: Target, rngs: list[np.random.Generator]) -> list[ChainState]:
    """The first chain with one cluster, and the others with ever more, around random rows."""
    values = _standardised(target)[0]
    counts = np.geomspace(1, _possible(target, _MOST_RANDOM_CLUSTERS), len(rngs))
    states = []
    for count, rng in zip(counts.round().astype(int), rngs, strict=True):
        centres = values[rng.choice(len(values), count, replace=False)]
        distances = [((values - centre) ** 2).sum(axis=1).round(5) for centre in centres]
        states.append(_start_with_base(target, np.argmin(distances, axis=0), rng))
    return states


def fine_starts(target: Target, fewest: int, rng: np.random.Generator) -> list[ChainState]:
    """The best cuts of Ward's (1963) tree into at least ``fewest`` clusters.

    There is a tree for the standardised columns, and one for columns in units of their own fine
    structure, which finds groups that differ in a few columns among many.
    """
    n = len(target.rows)
    chosen = np.sort(rng.permutation(n)[:_MOST_ROWS_FOR_WARD])
    sample = target.subset(chosen)
    counts = _ladder(_possible(sample, len(chosen) // 3))
    if counts[-1] < fewest:
        return []
    values, spreads = _standardised(sample)
    least = target.latent.floor[family_of(target.base).measured] / 3 / spreads**2
    units = np.array([_fine_unit(*each) for each in zip(values.T, least, strict=True)])
    states = []
    for view in [values] + [values / units] * bool(units.max() > 2 * units.min()):
        tree = hierarchy.ward(view)
        cuts = [hierarchy.fcluster(tree, count, "maxclust") - 1 for count in counts]
        scores = np.array([_score(values, labels, least)[0] for labels in cuts])
        best = np.argmax(np.where(counts >= fewest, scores, -np.inf))
        if n == len(chosen) or scores[best] > scores.max() - _PROMISING * len(chosen):
            state = _start_with_base(sample, cuts[best], rng.spawn(1)[0])
            states.append(with_more_rows(state, target, chosen))
    return states


def with_more_rows(state: ChainState, target: Target, positions: Ints) -> ChainState:
    """The state's rows stand at ``positions`` among the target's. A sweep seats the others."""
    labels = np.full(len(target.rows), UNSEATED)
    labels[positions] = state.labels
    return ChainState.start(target, labels, state.rng, state.base)


def _start_with_base(target: Target, labels: Ints, rng: np.random.Generator) -> ChainState:
    state = ChainState.start(target, labels, rng)
    if len(target.latent.floor) == 0:
        return state
    # Gaps keep their first values: drawn under these rough labels, they would fall between groups.
    target = replace(target, latent=target.latent._replace(gaps=Latent().gaps))
    return Runner.advance(state, target, CollapsedPlan(BASE_UPDATES, 0, hold_labels=True), 1)[0]


def _possible(target: Target, wanted: int) -> int:
    """As many of the clusters wanted as the rows and the prior allow."""
    n = target.all_rows or len(target.rows)
    log_v = target.law.log_v(n, max(min(wanted, len(target.rows)), 1))
    return int(np.isfinite(log_v).sum())


def _standardised(target: Target) -> tuple[Floats, Floats]:
    """The continuous columns if there are any, and their spreads."""
    measured = family_of(target.base).measured
    values = target.rows[:, np.flatnonzero(measured | ~measured.any())]
    values = np.nan_to_num(filled_from_neighbours(values))
    # A wild value would make all the others look like one point.
    ordinary = tamed(values)
    lowest, span = ordinary.min(axis=0), np.ptp(ordinary, axis=0)
    centred = (values - lowest).clip(-span, 2 * span)
    spreads = np.where(span > 0, (ordinary - lowest).std(axis=0), 1)
    # The last digits depend on the data's units, and must not settle a tie.
    return (centred / spreads).round(6), spreads


def _ladder(most: int) -> Ints:
    """Numbers of clusters, each about a fifth more than the last."""
    most = max(most, 1)
    return np.unique(np.geomspace(1, most, int(5.5 * np.log(most)) + 1).round().astype(int))


def _fine_unit(column: Floats, least: float) -> float:
    """The sd within clusters, for the best way to cut one column at its widest gaps."""
    column = np.sort(column)
    rank = np.argsort(np.argsort(-np.diff(column).round(6), kind="stable"))
    cuts = (np.append(0, np.cumsum(rank < count - 1)) for count in _ladder(len(column) // 3))
    fits = (_score(column[:, None], labels, least) for labels in cuts)
    return float(np.sqrt(max(fits, key=lambda fit: fit[0])[1][0]))


def _score(values: Floats, labels: Ints, least: Floats | float) -> tuple[float, Floats]:
    """Roughly log p(values, labels) if all clusters share their variances, and those variances."""
    sizes, n = np.bincount(labels), len(labels)
    means = np.column_stack([np.bincount(labels, column) / sizes for column in values.T])
    variances = ((values - means[labels]) ** 2).sum(axis=0) / (n - len(sizes)) + least
    # Each cluster pays for its weight, and for the place of its mean.
    price = 1 + (np.log(n / len(sizes)) + np.log1p(n / len(sizes) / variances).sum()) / 2
    fit = sizes @ np.log(sizes / n) - (n - len(sizes)) / 2 * len(variances)
    return fit - n / 2 * np.log(variances).sum() - len(sizes) * price, variances
