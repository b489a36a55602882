"""The posterior after each observation."""

from typing import Any

import numpy as np
import pandas as pd

from .._arguments import probability
from .._types import Data, Floats
from ..families.conjugate import Conjugate
from ..families.dirichlet_categorical import DirichletCategorical
from ..process.dirichlet import DirichletProcess
from .running import running

#: Observations times the elements of an unknown. A path takes about 100 bytes for each.
MOST_ENTRIES = 20_000_000


def learning_path(
    prior: Conjugate | DirichletProcess, y: Data, *, prob: float = 0.95, **facts: Data
) -> pd.DataFrame:
    """The exact posterior after n = 0, 1, 2, ... observations, one a row.

    Each unknown has the columns ``_mean``, ``_sd``, ``_lower`` and ``_upper`` of ``summary(prob)``.
    Where the posterior mean is (1 − w) × the prior's + w × the maximum-likelihood estimate, that
    estimate ends in ``_mle``, and w is ``mle_weight``. A ``DirichletProcess`` needs ``edges=``.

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
        prior, y = prior._as_categories(y, facts.pop("edges", None))
    require_conjugate(prior, "learning_path")
    table, rows = prior._read(y, **facts)
    prior = prior._replace(columns=table.columns)
    entries = len(rows) * max(map(len, prior._coords().values()), default=1)
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"This path would follow {entries:,} values, and the limit is {MOST_ENTRIES:,}. "
            "Call prior.update on the data in batches instead."
        )

    # Before there are enough data, an estimate is 0/0 and an improper posterior has no summary.
    with np.errstate(divide="ignore", invalid="ignore"):
        learnt = running(prior, rows)
        marginals = learnt.posteriors._marginals()
        summaries = {name: _summary(marginal, prob) for name, marginal in marginals.items()}
    for name, estimate in learnt.mle.items():
        summaries[name]["mle"] = _blank_first(estimate[1:])

    path, unknowns = _observations(prior, table.values), list[str]()
    for name, summary in summaries.items():
        unknowns += by_element(prior, name, summary["mean"])
        columns = {part: by_element(prior, name, values) for part, values in summary.items()}
        for element in columns["mean"]:
            path |= {f"{element}_{part}": columns[part][element] for part in summary}
    if learnt.mle_weight is not None:
        path |= by_element(prior, "mle_weight", learnt.mle_weight, like=next(iter(learnt.mle)))
    frame = pd.DataFrame(path).rename_axis("n")
    frame.attrs = {"unknowns": unknowns, "prob": prob, "columns": table.columns}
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
    labels = prior._element_labels(like or name, values.shape[1])
    return {f"{name}[{label}]": column for label, column in zip(labels, values.T, strict=True)}


def _summary(marginal: Any, prob: float) -> dict[str, Floats]:
    lower, upper = marginal.interval(prob)
    return {"mean": marginal.mean(), "sd": marginal.std(), "lower": lower, "upper": upper}


def _observations(prior: Conjugate, values: Floats) -> dict[str, Any]:
    if prior._multivariate:
        return by_element(prior, "y", _blank_first(values), like=next(iter(prior._unknowns)))
    if isinstance(prior, DirichletCategorical) and not prior._numbered:
        return {"y": [None, *prior._labels_at(values[:, 0].astype(int))]}
    return {"y": _blank_first(values[:, 0])}


def _blank_first(values: Floats) -> Floats:
    return np.insert(values, 0, np.nan, axis=0)
