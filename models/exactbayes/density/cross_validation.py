"""The multiple of a bandwidth that best predicts each row from all the others."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from .._types import Floats
from .sample import Sample
from .shapes import Bandwidth, Gaussian
from .sums import KernelSum
from .ties import jitter, label_repeats

#: Past this many rows the score is taken on a subsample, since its cost is their square.
_MOST_ROWS = 5_000


def best_multiple(sample: Sample, start: Bandwidth, steps: Floats, cores: int) -> float:
    """Maximises the Gaussian leave-one-out likelihood, of data rounded to ``steps``."""
    # A rule is a function of the data alone: the seed is fixed, and the rows' order is removed.
    rng = np.random.default_rng(0)
    order = np.lexsort([sample.weights, *sample.values.T])
    values, weights = sample.values[order], sample.weights[order]

    labels = label_repeats(values, steps)
    firsts = np.unique(labels, return_index=True)[1]
    untied = Sample(jitter(values, steps, rng)[firsts], np.bincount(labels, weights))
    scored = _subsample(untied, rng)

    def loss(log_multiple: float) -> float:
        bandwidth = replace(start, widths=start.widths * np.exp(log_multiple))
        scores = KernelSum(scored, Gaussian(), bandwidth, cores).leave_one_out()
        return float(-scored.weights @ scores)

    # The score can have several peaks, so scan first, and go on while the best is at an end.
    losses = {doublings: loss(doublings * np.log(2)) for doublings in range(-4, 3)}
    while (best := min(losses, key=losses.__getitem__)) in (min(losses), max(losses)):
        if abs(best) == 100:
            break
        losses[best + np.sign(best)] = loss((best + np.sign(best)) * np.log(2))
    around = np.log(2) * np.array([best - 1, best + 1])
    peak = optimize.minimize_scalar(loss, bounds=around, options={"xatol": 1e-5}).x
    return np.exp(peak) * (scored.effective_size / untied.effective_size) ** (
        1 / (sample.width + 4)
    )


def _subsample(sample: Sample, rng: np.random.Generator) -> Sample:
    """By priority sampling, which keeps the heaviest rows and is unbiased for weighted sums."""
    if len(sample) <= _MOST_ROWS:
        return sample
    priority = sample.weights / (1 - rng.random(len(sample)))
    ranked = np.argpartition(-priority, _MOST_ROWS)
    kept, threshold = ranked[:_MOST_ROWS], priority[ranked[_MOST_ROWS]]
    weights = np.maximum(sample.weights[kept], threshold)
    return Sample(sample.values[kept], weights / weights.sum())
