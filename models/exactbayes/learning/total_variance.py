"""What learning does on average: the laws of total expectation and total variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._core.arguments import probability, whole
from .._core.observations import Observations, RowData
from .._core.report import Report, Verdict
from .._core.types import Data, Floats, Seed
from ..families.conjugate import Conjugate
from ..families.contract import Family, family_of
from ..families.statistics import stacked
from ..process.dirichlet import DirichletProcess, as_categories
from .path import by_element, require_conjugate

FEWEST_SIMULATIONS = 400

#: Each law, with the prior moment that it equals, and the one that its Monte Carlo error needs.
_LAWS = {"expectation": ("mean", "variance"), "variance": ("variance", "fourth moment")}
_SIDES = ["prior", "simulated", "mcse", "z", "within", "between"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TotalVarianceReport(Report):
    """The ``Report`` that ``total_variance`` returns.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each unknown and law, with the two sides in ``prior`` and ``simulated``, the
        ``mcse`` and ``z`` of their difference, and a ``verdict``. That is "inconclusive" with under
        400 simulations, or if rare data sets could explain the gap. A law is not judged if its
        moment "does not exist", or if its Monte Carlo error needs one that does not ("unbounded
        error"). The report passes if some row passes, and none fails or is inconclusive.
    posterior_means, posterior_variances : pandas.DataFrame
        The posterior mean and variance of each unknown, with a row for each simulated data set.

    Examples
    --------
    >>> import exactbayes as eb
    >>> report = eb.total_variance(eb.NormalMean(mean=3, sd=2, noise_sd=2), 3, random_seed=1)
    >>> report.table["prior"].to_dict(), report.posterior_means.shape
    ({('mu', 'expectation'): 3.0, ('mu', 'variance'): 4.0}, (4000, 1))
    """

    #: E[θ | y] and Var[θ | y], with a row for each simulated data set and a column an unknown.
    posterior_means: pd.DataFrame
    posterior_variances: pd.DataFrame


def total_variance(
    prior: Conjugate | DirichletProcess,
    n_obs: int,
    *,
    simulations: int = 4000,
    false_alarm: float = 0.01,
    random_seed: Seed = None,
    **row_data: Data,
) -> TotalVarianceReport:
    """Test the laws of total expectation and variance, on data drawn from the prior.

    For each unknown θ, ``E[θ] = E[E[θ | y]]`` and ``Var[θ] = E[Var[θ | y]] + Var[E[θ | y]]``. The
    left sides are exact, and the right sides are simulated. A law whose moments do not exist is
    named in ``findings``, and not judged.

    Parameters
    ----------
    prior : conjugate prior or DirichletProcess
        A proper prior.
    n_obs : int
        The number of rows in each data set.
    simulations : int
        The number of data sets.
    false_alarm : float
        The largest probability of a false "fail", over all the laws together.
    random_seed : int or numpy.random.Generator, optional
        Makes the result repeatable.
    **row_data
        The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the model has them. A
        ``DirichletProcess`` needs the ``edges`` of its cells.

    Returns
    -------
    TotalVarianceReport
        In its table, ``within`` and ``between`` are the two parts of the variance: what is left to
        learn, and what has been learnt.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=3, sd=2, noise_sd=2)
    >>> report = eb.total_variance(prior, 3, random_seed=1)
    >>> print(report.verdict, report.table.loc[("mu", "variance"), "within"])
    pass 1.0
    """
    if isinstance(prior, DirichletProcess):
        prior = as_categories(prior, [], row_data.pop("edges", None))[0]
    require_conjugate(prior, "total_variance")
    n_obs, simulations = whole("n_obs", n_obs, minimum=0), whole("simulations", simulations, 2)
    false_alarm, rng = probability("false_alarm", false_alarm), np.random.default_rng(random_seed)
    family = family_of(prior).adapted(row_data)
    family.require_proper("draws")

    known = family.read_row_data(n_obs, **row_data)
    posteriors = _simulate_posteriors(family, n_obs, simulations, known, rng)
    unmoved = _simulate_posteriors(family, 0, 1, family.read_row_data(0), rng)
    # Moments that do not exist come out as inf or NaN.
    with np.errstate(all="ignore"):
        means, variances = _moments(family.prior, posteriors, "mv")
        centre, spread, kurtosis = (m.iloc[0] for m in _moments(family.prior, unmoved, "mvk"))
        rows: dict[tuple[str, str], Any] = {}
        for name in means:
            of_prior = centre[name], spread[name], kurtosis[name]
            laws = _both_laws(means[name].to_numpy(), variances[name].to_numpy(), of_prior)
            rows |= {(name, law): row for law, row in laws.items()}
    limit = stats.norm.isf(false_alarm / (2 * len(rows)))
    table = pd.DataFrame(list(rows.values()), columns=_SIDES, dtype=float)
    table.index = pd.MultiIndex.from_tuples(list(rows), names=["unknown", "law"])
    table["verdict"] = [_judge(row, limit, simulations) for row in rows.values()]
    return TotalVarianceReport(
        title=f"total expectation and variance over {simulations} data sets of {n_obs}",
        verdict=_overall(set(table["verdict"])),
        table=table,
        findings=_findings(table, simulations),
        notes=(
            "expectation: prior is E[θ], and simulated is E[E[θ | y]].",
            "variance: prior is Var[θ], and simulated is within + between, "
            "which are E[Var[θ | y]] and Var[E[θ | y]].",
        ),
        posterior_means=means,
        posterior_variances=variances,
    )


def _simulate_posteriors(
    family: Family[Any], n_obs: int, count: int, row_data: RowData, rng: np.random.Generator
) -> Family[Any]:
    """A batch of ``count`` posteriors, each of its own data set from the prior."""
    elementwise, each = family.elementwise(), []
    for _ in range(count):
        y = family.sample(family.draw((), rng), n_obs, row_data, rng)
        data = Observations(y.reshape(n_obs, family.width).astype(float), row_data)
        each.append(elementwise.statistics(data))
    return elementwise.posterior(stacked(each))


def _moments(prior: Conjugate, many: Family[Any], which: str) -> list[pd.DataFrame]:
    """For each of SciPy's moments, a table with a row a posterior and a column an element."""
    tables: list[dict[str, Floats]] = [{} for _ in which]
    for name, marginal in many.marginals().items():
        for table, values in zip(tables, marginal.stats(which), strict=True):
            table |= by_element(prior, name, values)
    return [pd.DataFrame(table) for table in tables]


def _both_laws(
    means: Floats, variances: Floats, of_prior: tuple[float, float, float]
) -> dict[str, dict[str, float]]:
    mean, variance, excess_kurtosis = of_prior
    gaps = means - mean
    parts = {"within": variances.mean(), "between": np.mean(gaps**2)}
    # Each simulated term is a conditional mean, so it varies no more than what it is the mean of.
    most_sd_of_square = variance * np.sqrt(np.abs(excess_kurtosis + 2)) if variance else 0.0
    return {
        "expectation": _sides(mean, gaps, np.sqrt(variance)),
        "variance": _sides(variance, variances + gaps**2 - variance, most_sd_of_square)
        | (parts if np.isfinite(variance) else {}),
    }


def _sides(exact: float, errors: Floats, most_sd: float) -> dict[str, float]:
    if not np.isfinite(exact):
        return {}
    row = {"prior": exact, "simulated": exact + errors.mean()}
    if not np.isfinite(most_sd):
        return row
    rounding = max(1e-10 * most_sd + 4 * np.spacing(abs(exact)), np.finfo(float).tiny)
    mcse, most_mcse = np.array([errors.std(ddof=1), most_sd]) / np.sqrt(len(errors))
    z, least_z = errors.mean() / np.maximum([mcse, max(mcse, most_mcse)], rounding)
    return row | {"mcse": mcse, "z": z, "least_z": least_z}


def _judge(row: dict[str, float], limit: float, simulations: int) -> str:
    if "z" not in row:
        return "unbounded error" if row else "does not exist"
    if simulations < FEWEST_SIMULATIONS:
        return "inconclusive"
    # A sample that has missed a skewed term's rare large values understates its own error.
    if abs(row["least_z"]) > limit:
        return "fail"
    return "pass" if abs(row["z"]) <= limit else "inconclusive"


def _overall(verdicts: set[str]) -> Verdict:
    if "fail" in verdicts:
        return "fail"
    return "pass" if "pass" in verdicts and "inconclusive" not in verdicts else "inconclusive"


def _findings(table: pd.DataFrame, simulations: int) -> tuple[str, ...]:
    remarks = table[table["verdict"] != "pass"]
    if simulations < FEWEST_SIMULATIONS:
        first = [f"Too few simulations: at least {FEWEST_SIMULATIONS} are needed."]
        remarks = remarks[remarks["verdict"] != "inconclusive"]
    else:
        first = []
    gravest_first = sorted(remarks.itertuples(), key=lambda row: row.verdict != "fail")
    return (*first, *map(_finding, gravest_first))


def _finding(row: Any) -> str:
    name, law = row.Index
    moment, for_error = _LAWS[law]
    if row.verdict == "does not exist":
        return f"{name}: its prior {moment} does not exist, so there is no law of total {law}."
    if row.verdict == "unbounded error":
        return (
            f"{name}: its prior {for_error} does not exist, so the law of total {law} holds but "
            "has no Monte Carlo error to judge it by."
        )
    sides = f"{name}: total {law} gives {row.simulated:.6g} against {row.prior:.6g}"
    if row.verdict == "fail":
        return f"{sides} (z = {row.z:+.1f})."
    return f"{sides}, which rare data sets could explain. Raise simulations."
