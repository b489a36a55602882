"""Which density predicts best? Cross-validated log scores on shared folds."""

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._core.arguments import whole
from ..._core.categories import find_categories
from ..._core.data import Table, pair_rows, read_per_row, read_table
from ..._core.observations import Observations
from ..._core.summaries.outliers import is_wild, warn_of_fill_values
from ..._core.summaries.rounding import rounding_steps
from ..._core.types import Data, Floats, Ints, Seed
from ..._core.warnings import ConvergenceWarning, DataWarning, warn
from ...density.bandwidth.ties import find_heap, jitter, label_repeats
from ...density.sample import read_per_column
from ...families.linear_regression.covariates import read_covariates
from ...mixture.gaps import filled_from_neighbours
from ..replicates import require_success, run_replicates
from .scoring import Fold, Scores, require_usable, score_fold


def compare_densities(
    y: Data,
    models: Mapping[Any, Any],
    *,
    folds: int = 5,
    resolution: Data = None,
    trials: Data = None,
    exposure: Data = None,
    se: Data = None,
    X: Data = None,
    missing: str | None = None,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Score density estimates by cross-validation, and rank them.

    A model's score is the mean log density of a row, under a fit to the folds without that row.
    Held-out rows are moved at random within their rounding step, and repeats of one row are held
    out together, so that a spike on tied values gains nothing.

    Parameters
    ----------
    y : array-like
        The data. Rows are observations. A table with text reaches each function with its categories
        as pandas Categoricals, so that every fold knows every label.
    models : dict
        ``{name: function}``. A function takes the training rows, as pandas if ``y`` has labels and
        as an array otherwise. It returns something with ``predictive()``, ``logpdf``, ``logpmf`` or
        scikit-learn's ``score_samples``. If it takes ``random_seed``, it is given one. A prior or a
        scikit-learn estimator may stand in place of a function.
    folds : int
        How many parts the rows are split into.
    resolution : float or array-like, optional
        The step to which the data were rounded: one number, or one for each column. By default it
        is read from the ties. Pass 0 to score the rows just as they are.
    trials, exposure, se, X : array-like, optional
        Row data, as a fit takes them. Each function is given those of the training rows, and its
        ``predictive`` those of the held-out rows.
    missing : {"impute"}, optional
        With ``"impute"``, a row is scored on its known cells. It is passed on to each prior, to
        each function that has that keyword, and to ``logpdf``.
    random_seed : int or numpy.random.Generator, optional
        Makes the result repeatable.
    executor : concurrent.futures.Executor, optional
        Where to run the fits, such as Dask's ``client.get_executor()``. One seed gives the same
        table with or without it.
    progressbar : bool
        Whether to show progress.

    Returns
    -------
    pandas.DataFrame
        A row for each model, best first. It has the ``log_score`` in nats per row and its standard
        error ``se``; the ``difference`` from the best and its ``difference_se``; and the number of
        rows that the model found ``impossible``, any of which makes its score −inf.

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
    table, rng = _read(y, missing), np.random.default_rng(random_seed)
    given = {"trials": trials, "exposure": exposure, "se": se}
    row_data = {key: read_per_row(v, table, key) for key, v in given.items() if v is not None}
    covariates = None if X is None else read_covariates(X)
    if covariates is not None:
        row_data["X"] = pair_rows(covariates, table, "X")
    data = Observations.of(table, **row_data)
    warn_of_fill_values(table)
    _warn_of_wild_values(table)
    is_number = ~np.isin(np.arange(table.width), list(table.categories))
    steps = _read_steps(resolution, table) * is_number
    as_they_are = resolution is not None and not steps.any()
    filled = np.nan_to_num(filled_from_neighbours(table.values))
    groups: Ints = np.arange(len(table))
    if is_number.any() and not as_they_are:
        groups = label_repeats(filled[:, is_number], steps[is_number])
    fold_of = _assign(groups, whole("folds", folds, minimum=2), rng)
    moved = np.where(is_number & ~data.gaps, jitter(filled, steps, rng), table.values)

    # Folds share the data, and are cut from it only when they run.
    flat = table.width == 1 and np.ndim(y) == 1
    names = None if covariates is None else covariates.columns
    parts = [
        Fold(data, moved, steps, fold_of, part, flat, names) for part in range(fold_of.max() + 1)
    ]
    outcomes = run_replicates(
        [partial(score_fold, model, part) for model in models.values() for part in parts],
        random_seed=rng,
        executor=executor,
        label="Held-out fits",
        progressbar=progressbar,
    )
    runs = [(name, part.number) for name in models for part in parts]
    results = require_success(outcomes, [f"{name!r} on fold {number}" for name, number in runs])
    fitted = [name for name, _ in runs]
    _require_comparable(fitted, results)
    if executor is not None:  # a fit's own warning may have stayed in another process
        _warn_of_short_runs(fitted, results)
    if resolution is None and results[0].kind == "density":
        _warn_of_heaps(table, steps)

    pointwise = {name: np.empty(len(table)) for name in models}
    for (name, number), result in zip(runs, results, strict=True):
        pointwise[name][fold_of == number] = result.values
    return _tabulate(pointwise, groups)


def _read(y: Data, missing: str | None) -> Table:
    """Without any text, all columns are numbers, which any estimator can take."""
    categories = find_categories(y)
    text = any(isinstance(label, str) for labels in categories.values() for label in labels)
    table = read_table(y, categories=categories if text else None, missing=missing)
    if len(table) == 0:
        raise ValueError("y has no observations, and a density estimate needs at least one.")
    return table


def _numbers(table: Table) -> Iterator[tuple[int, Floats]]:
    """The known values of each column that is not a category."""
    for column, values in enumerate(table.values.T):
        if column not in table.categories and not np.isnan(values).all():
            yield column, values[~np.isnan(values)]


def _read_steps(resolution: Data, table: Table) -> Floats:
    if resolution is None:
        return rounding_steps(table.values)
    steps = read_per_column(resolution, table, "resolution")
    if (steps < 0).any():
        raise ValueError(f"resolution must not be negative, got {steps}.")
    return steps


def _warn_of_wild_values(table: Table) -> None:
    for column, values in _numbers(table):
        if len(wild := values[is_wild(values)]):
            warn(
                f"The value {wild[0]:g} in {table.describe(column)} lies so far beyond the others "
                "that its score alone may rank the models. Compare without its row too.",
                DataWarning,
            )


def _warn_of_heaps(table: Table, steps: Floats) -> None:
    for column, values in _numbers(table):
        if (heap := find_heap(values, steps[column])) is not None:
            warn(
                f"{np.sum(values == heap)} rows of {table.describe(column)} are exactly {heap:g}, "
                "more than rounding explains, so a model with a spike there could get the best "
                "score. Compare on the other rows, or pass resolution as the smallest difference "
                "that matters to you.",
                DataWarning,
            )


def _warn_of_short_runs(names: list[Any], results: list[Scores]) -> None:
    short = (name for name, result in zip(names, results, strict=True) if not result.converged)
    for name, count in Counter(short).items():
        warn(
            f"The chains of {name!r} did not converge on {count} of the folds, so its score is "
            "rough. Give it more draws, or a longer time_limit.",
            ConvergenceWarning,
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
    spread = np.hypot.reduce(totals)  # with no squares, which a wild row would overflow
    return scores.mean(), spread * np.sqrt(len(totals) / (len(totals) - 1)) / len(scores)
