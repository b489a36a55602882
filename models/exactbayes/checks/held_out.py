"""Which density predicts best? Cross-validated log scores on shared folds."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._arguments import whole
from .._data import Table, read_per_row
from .._types import Data, Floats, Ints, Seed
from .._warnings import DataWarning, warn
from ..density.sample import read_observations, read_per_column
from ..density.ties import find_heap, jitter, label_repeats, usual_steps
from .replicates import require_success, run_replicates
from .scoring import Fold, Scores, require_usable, score_fold


def compare_densities(
    y: Data,
    models: Mapping[Any, Any],
    *,
    folds: int = 5,
    resolution: Data = None,
    trials: Data = None,
    exposure: Data = None,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Each model's mean of log p(yᵢ | the folds without row i), in nats a row, best first.

    Densities are scored at held-out rows moved at random within their rounding step, and repeats
    of one row are held out together, so that a spike on tied values gains nothing.

    Parameters
    ----------
    y
        The data. Rows are observations.
    models
        ``{name: function}``. A function takes the training rows, as pandas if ``y`` has labels and
        as an array otherwise. It returns something with ``predictive()``, ``logpdf``, ``logpmf``
        or scikit-learn's ``score_samples``. If it takes ``random_seed``, it is given one. A prior
        or a scikit-learn estimator may stand in place of a function.
    folds
        How many parts the rows are split into.
    resolution
        The step to which the data were rounded, one number or one a column. By default it is read
        from the ties. Pass 0 to score the rows just as they are.
    trials, exposure
        For counts, one number or one a row. Each function is given those of the training rows, and
        its ``predictive`` those of the held-out rows.
    executor
        Any ``concurrent.futures.Executor`` to run the fits on, such as Dask's
        ``client.get_executor()``. One seed gives the same table with or without it.

    Returns
    -------
    One row a model: ``log_score`` and its standard error ``se``; its ``difference`` from the best,
    and ``difference_se``, from the paired rows; and how many rows it found ``impossible``, any of
    which makes its score −inf.

    Examples
    --------
    >>> import exactbayes as eb
    >>> models = {"normal": eb.NormalGamma.flat().update, "kernel": eb.KernelDensity}
    >>> y = eb.datasets.faithful()["eruptions"]
    >>> list(eb.compare_densities(y, models, random_seed=1).index)
    ['kernel', 'normal']
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"models must be a dict of at least one name and function, got {models!r}.")
    for name, model in models.items():
        require_usable(name, model)
    table, rng = read_observations(y), np.random.default_rng(random_seed)
    given = {"trials": trials, "exposure": exposure}
    facts = {key: read_per_row(fact, table, key) for key, fact in given.items() if fact is not None}
    steps = _read_steps(resolution, table)
    groups = label_repeats(table.values, steps)
    fold_of = _assign(groups, whole("folds", folds, minimum=2), rng)
    moved = jitter(table.values, steps, rng)

    # Folds share the data, and are cut from it only when they run.
    flat = table.width == 1 and np.ndim(y) == 1
    parts = [Fold(table, facts, moved, fold_of, part, flat) for part in range(fold_of.max() + 1)]
    outcomes = run_replicates(
        [partial(score_fold, model, part) for model in models.values() for part in parts],
        random_seed=rng,
        executor=executor,
        label="Held-out fits",
        progressbar=progressbar,
    )
    runs = [(name, part.number) for name in models for part in parts]
    results = require_success(outcomes, [f"{name!r} on fold {number}" for name, number in runs])
    _require_comparable([name for name, _ in runs], results)
    if resolution is None and results[0].kind == "density":
        _warn_of_heaps(table, steps)

    pointwise = {name: np.empty(len(table)) for name in models}
    for (name, number), result in zip(runs, results, strict=True):
        pointwise[name][fold_of == number] = result.values
    return _tabulate(pointwise, groups)


def _read_steps(resolution: Data, table: Table) -> Floats:
    if resolution is None:
        return usual_steps(table.values)
    steps = read_per_column(resolution, table, "resolution")
    if (steps < 0).any():
        raise ValueError(f"resolution must not be negative, got {steps}.")
    return steps


def _warn_of_heaps(table: Table, steps: Floats) -> None:
    for column, values in enumerate(table.values.T):
        if (heap := find_heap(values, steps[column])) is not None:
            warn(
                f"{np.sum(values == heap)} rows of {table.describe(column)} are exactly {heap:g}, "
                "more than rounding explains, so a spike there can win. Compare on the other rows, "
                "or pass resolution as the smallest difference that matters to you.",
                DataWarning,
            )


def _assign(groups: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold."""
    count = int(groups.max()) + 1
    if folds > count:
        raise ValueError(
            f"folds is {folds}, but y has only {count} row(s), not counting repeats, to hold out."
        )
    return (rng.permutation(count) % folds)[groups]


def _require_comparable(names: list[Any], results: list[Scores]) -> None:
    example = {result.kind: name for name, result in zip(names, results, strict=True)}
    if "unnormalised" in example:
        raise ValueError(
            f"{example['unnormalised']!r} is not normalised: it does not integrate to one, and "
            "could earn any log score just by being larger everywhere. Leave it out, or use "
            "KernelDensity(y, adaptive=True), whose widths also follow the neighbours."
        )
    if len(example) > 1:
        raise ValueError(
            f"{example['mass']!r} gives probabilities of counts, and {example['density']!r} a "
            "density, which depends on the units. Their log scores cannot be compared: compare "
            "each kind in a call of its own."
        )


def _tabulate(pointwise: dict[Any, Floats], groups: Ints) -> pd.DataFrame:
    ranked = sorted(pointwise, key=lambda name: -pointwise[name].mean())
    with np.errstate(invalid="ignore"):  # a score of −inf has no standard error
        rows = [
            (
                *_mean_and_error(pointwise[name], groups),
                *_mean_and_error(pointwise[name] - pointwise[ranked[0]], groups),
                np.isneginf(pointwise[name]).sum(),
            )
            for name in ranked
        ]
    columns = ["log_score", "se", "difference", "difference_se", "impossible"]
    return pd.DataFrame(rows, pd.Index(ranked, name="model", tupleize_cols=False), columns)


def _mean_and_error(scores: Floats, groups: Ints) -> tuple[float, float]:
    """Repeats of a row are not independent, so they count as one in the error."""
    totals = np.bincount(groups, scores - scores.mean())
    return scores.mean(), np.sqrt(len(totals) * totals.var(ddof=1)) / len(scores)
