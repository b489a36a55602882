"""The posterior after each observation."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.arguments import probability
from .._core.posterior import element_labels
from .._core.types import Data, Floats
from ..families.conjugate import Conjugate
from ..families.contract import Family, family_of
from ..process.dirichlet import DirichletProcess, as_categories

#: Observations times the elements of an unknown. A path takes about 100 bytes for each.
MOST_ENTRIES = 20_000_000


def learning_path(
    prior: Conjugate | DirichletProcess, y: Data, *, prob: float = 0.95, **row_data: Data
) -> pd.DataFrame:
    """The exact posterior after each number of observations, from none to all.

    Parameters
    ----------
    prior : conjugate prior or DirichletProcess
        The prior, which is the path's first row.
    y : array-like
        The data, in the order in which they are learnt.
    prob : float
        The probability that the interval holds.
    **row_data
        The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the model has them. A
        ``DirichletProcess`` needs the ``edges`` of its cells.

    Returns
    -------
    pandas.DataFrame
        A row for each n. Each unknown has columns that end in ``_mean``, ``_sd``, ``_lower`` and
        ``_upper``. If its posterior mean is a weighted average of the prior mean and the
        maximum-likelihood estimate, that estimate is in ``_mle``, and its weight in ``mle_weight``.
        Under a flat prior, the summaries are NaN until the posterior is proper.

    Examples
    --------
    >>> import exactbayes as eb
    >>> path = eb.learning_path(eb.NormalMean(mean=0, sd=1, noise_sd=1), [4, 2, 6])
    >>> path[["y", "mu_mean", "mu_mle", "mle_weight"]].round(2)
         y  mu_mean  mu_mle  mle_weight
    n
    0  NaN      0.0     NaN        0.00
    1  4.0      2.0     4.0        0.50
    2  2.0      2.0     3.0        0.67
    3  6.0      3.0     4.0        0.75
    """
    prob = probability("prob", prob)
    if isinstance(prior, DirichletProcess):
        prior, y = as_categories(prior, y, row_data.pop("edges", None))
    require_conjugate(prior, "learning_path")
    family = family_of(prior).adapted(row_data)
    data = family.read(y, **row_data)
    family = family.named(data.columns)
    family.refuse_other_row_data(row_data)  # such as missing
    entries = len(data) * max(map(len, family.coords.values()), default=1)
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"This path would follow {entries:,} values, and the limit is {MOST_ENTRIES:,}. "
            "Call prior.update on the data in batches instead."
        )

    # Before there are enough data, an estimate is 0/0 and an improper posterior has no summary.
    with np.errstate(divide="ignore", invalid="ignore"):
        elementwise = family.elementwise()
        so_far = elementwise.statistics(data[None]).running()
        marginals = elementwise.posterior(so_far).marginals()
        summaries = {name: _summary(marginal, prob) for name, marginal in marginals.items()}
        shrinkage = elementwise.shrinkage(so_far)
    if shrinkage is not None:
        summaries[shrinkage.unknown]["mle"] = _blank_first(shrinkage.estimate[1:])

    path, unknowns = _observations(family, data.y), list[str]()
    for name, summary in summaries.items():
        unknowns += by_element(family.prior, name, summary["mean"])
        columns = {part: by_element(family.prior, name, values) for part, values in summary.items()}
        for element in columns["mean"]:
            path |= {f"{element}_{part}": columns[part][element] for part in summary}
    if shrinkage is not None:
        path |= by_element(family.prior, "mle_weight", shrinkage.weight, like=shrinkage.unknown)
    frame = pd.DataFrame(path).rename_axis("n")
    frame.attrs = {"unknowns": unknowns, "prob": prob, "columns": data.columns}
    return frame


def require_conjugate(prior: Any, caller: str) -> None:
    if not isinstance(prior, Conjugate):
        raise TypeError(
            f"{caller} needs a conjugate prior, such as NormalGamma; got {type(prior).__name__}."
        )


def by_element(prior: Conjugate, name: str, values: Floats, like: str = "") -> dict[str, Floats]:
    """The columns of ``values``, named as ``summary`` names the elements of an unknown."""
    if values.ndim == 1 or (like and values.shape[1] == 1):
        return {name: values.ravel()}
    labels = element_labels(prior, like or name, values.shape[1])
    return {f"{name}[{label}]": column for label, column in zip(labels, values.T, strict=True)}


def _summary(marginal: Any, prob: float) -> dict[str, Floats]:
    lower, upper = marginal.interval(prob)
    return {"mean": marginal.mean(), "sd": marginal.std(), "lower": lower, "upper": upper}


def _observations(family: Family[Any], y: Floats) -> dict[str, Any]:
    if family.multivariate:
        return by_element(family.prior, "y", _blank_first(y), like=next(iter(family.unknowns)))
    values = family.decode(y[:, 0])
    return {"y": [None, *values] if values.dtype == object else _blank_first(values)}


def _blank_first(values: Floats) -> Floats:
    return np.insert(values, 0, np.nan, axis=0)
