"""Quantities whose exact law follows from how a family's unknowns depend on each other.

Right marginals can hide a wrong joint distribution: a mean drawn apart from its precision has them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import special, stats

from ...._core.posterior import Posterior, element_labels
from ...._core.types import Floats
from ...._numerics.multivariate import is_covariance, squared_distance
from ...._numerics.shares import share
from ....families.contract import family_of
from ....families.dirichlet_categorical import DirichletCategorical
from ....families.independent import Independent
from ....families.linear_regression import LinearRegression, LinearRegressionFamily
from ....families.normal_gamma import NormalGammaFormulas
from ....families.normal_inverse_wishart import NormalInverseWishart
from ..draws import require_shape
from ..quantity import DrawnVariables, Mean, Quantity
from ..statistics.standard_errors import remoteness, trend

#: With more columns than this, only neighbouring ones are paired.
_MOST_COLUMNS_ALL_PAIRED = 16
_NO_CORRELATION = Mean(0.0, statistic="rank correlation")


@singledispatch
def joint_quantities(exact: Posterior, variables: DrawnVariables) -> Iterator[Quantity]:
    """A family with one scalar unknown has none. A family with more registers its own."""
    yield from ()


@singledispatch
def with_marginals(exact: Posterior, variables: DrawnVariables) -> DrawnVariables:
    """The draws that are held to ``exact.marginals()``."""
    return variables


def precision_of(variables: DrawnVariables) -> Floats | None:
    if "precision" in variables or "sigma" not in variables:
        return variables.get("precision")
    return np.maximum(variables["sigma"].astype(float), 1e-100) ** -2.0


@joint_quantities.register
def _normal_gamma(exact: NormalGammaFormulas, variables: DrawnVariables) -> Iterator[Quantity]:
    ranks: dict[str, Floats] = {}
    marginals, precision = exact.marginals(), precision_of(variables)
    tags = _tags(exact) if family_of(exact).multivariate else [""]
    if precision is not None:
        ranks["precision"] = np.atleast_3d(marginals["precision"].cdf(precision))
    if "mu" in variables:
        ranks["mu"] = np.atleast_3d(marginals["mu"].cdf(variables["mu"]))
    if "mu" in variables and precision is not None and _positive(precision):
        residuals = np.atleast_3d((variables["mu"] - exact.mean) * np.sqrt(exact.kappa * precision))
        for i, tag in enumerate(tags):
            yield from _given(
                f"mu{tag}", f"precision{tag}", residuals[..., i], ranks["precision"][..., i]
            )
    for i, j in _pairs(len(tags)):
        for name, rank in ranks.items():
            yield _uncorrelated(f"{name}{tags[i]} with {name}{tags[j]}", rank[..., i], rank[..., j])


@joint_quantities.register
def _linear_regression(exact: LinearRegression, variables: DrawnVariables) -> Iterator[Quantity]:
    """Each coefficient, less what those after it predict of it, is Normal given the precision."""
    if "beta" not in variables:
        return
    precision, df = precision_of(variables), 2 * exact.shape
    whitened = LinearRegressionFamily(exact).whitened(variables["beta"].astype(float))
    names = [f"beta[{label}]" for label in element_labels(exact, "beta", len(exact.mean))]
    names[:-1] = [f"({name} given later ones)" for name in names[:-1]]
    scores = whitened / np.sqrt(exact.rate / exact.shape)
    for i, name in enumerate(names[:-1]):
        yield Quantity(name[1:-1], scores[..., i], stats.t(df))
    ranks = special.stdtr(df, scores)
    for i, j in _pairs(len(names)):
        yield _uncorrelated(f"{names[i]} with {names[j]}", ranks[..., i], ranks[..., j])
    if precision is not None and _positive(precision):
        residuals = whitened * np.sqrt(precision)[..., None]
        of_precision = exact.marginals()["precision"].cdf(precision)
        for i, name in enumerate(names):
            yield from _given(name, "precision", residuals[..., i], of_precision)
        distances = np.sum(residuals**2, axis=-1)
        yield Quantity(
            "squared distance of beta given precision", distances, stats.chi2(len(names))
        )


@with_marginals.register
def _diagonal(exact: NormalInverseWishart, variables: DrawnVariables) -> DrawnVariables:
    if "cov" not in variables:
        return variables
    cov, width = variables["cov"], family_of(exact).width
    require_shape("cov", cov, (width, width))
    return variables | {"cov": np.diagonal(cov, axis1=-2, axis2=-1)}


@joint_quantities.register
def _normal_inverse_wishart(
    exact: NormalInverseWishart, variables: DrawnVariables
) -> Iterator[Quantity]:
    tags, width, scale = _tags(exact), family_of(exact).width, exact.scale
    df = exact.df - width + 1
    gaps = variables["mu"] - exact.mean if "mu" in variables else None
    cov = variables.get("cov")
    if cov is not None and not (valid := is_covariance(cov.astype(float))).all():
        yield Quantity("cov is symmetric and positive definite", valid, 1.0)
        cov = None
    factor = None if cov is None else np.linalg.cholesky(cov.astype(float))

    if cov is not None and factor is not None and gaps is not None:
        variances = np.diagonal(cov, axis1=-2, axis2=-1)
        residuals = gaps * np.sqrt(exact.kappa / variances)
        ranks = exact.marginals()["cov"].cdf(variances)
        for i, tag in enumerate(tags):
            yield from _given(f"mu{tag}", f"cov{tag}", residuals[..., i], ranks[..., i])
        distances = exact.kappa * squared_distance(factor, gaps)
        yield Quantity("squared distance of mu given cov", distances, stats.chi2(width))
    if factor is not None:
        trace = np.sum(np.linalg.solve(factor, np.linalg.cholesky(scale)) ** 2, axis=(-2, -1))
        yield Quantity("trace(scale / cov)", trace, stats.chi2(exact.df * width))

    # Each pair of columns as a regression of the second on the first.
    for i, j in _pairs(width):
        slope = scale[i, j] / scale[i, i]
        left = scale[j, j] - slope * scale[i, j]
        if cov is not None:
            law = stats.t(df + 1, slope, np.sqrt(left / (scale[i, i] * (df + 1))))
            name = f"cov{tags[i][:-1]}, {tags[j][1:]} / cov{tags[i]}"
            yield Quantity(name, cov[..., i, j] / cov[..., i, i], law)
        if gaps is not None:
            first = gaps[..., i] / np.sqrt(scale[i, i] / (exact.kappa * df))
            second = (gaps[..., j] - slope * gaps[..., i]) / np.sqrt(left / (exact.kappa * df))
            name = f"mu{tags[j]} given mu{tags[i]}"
            yield Quantity(name, second, stats.t(df))
            yield _uncorrelated(
                f"{name} with mu{tags[i]}", special.stdtr(df, second), special.stdtr(df, first)
            )


@joint_quantities.register
def _dirichlet(exact: DirichletCategorical, variables: DrawnVariables) -> Iterator[Quantity]:
    """Cells merge: the chance of several categories is Beta, like that of one."""
    p, concentration = variables["p"], exact.concentration
    yield Quantity("sum of p", p.sum(axis=-1), 1.0)
    if len(concentration) > 3:  # otherwise two cells only repeat the third
        labels = element_labels(exact, "p", len(concentration))
        for i, j in _pairs(len(concentration)):
            law = share(concentration[[i, j]].sum(), np.delete(concentration, [i, j]).sum())
            yield Quantity(f"p[{labels[i]}] + p[{labels[j]}]", p[..., i] + p[..., j], law)


@with_marginals.register
def _marginals_by_block(exact: Independent, variables: DrawnVariables) -> DrawnVariables:
    family = family_of(exact)
    pairs = zip(exact.blocks.values(), family.split(variables), strict=True)
    return family.joined([with_marginals(block, own) for block, own in pairs])


@joint_quantities.register
def _by_block(exact: Independent, variables: DrawnVariables) -> Iterator[Quantity]:
    """Each block's own, and that one unknown of each block is uncorrelated with the next's."""
    family, ranks = family_of(exact), []
    for (key, block), own in zip(exact.blocks.items(), family.split(variables), strict=True):
        if own:
            for quantity in joint_quantities(block, own):
                yield replace(quantity, name=f"{quantity.name} in {key!r}")
            name, draws = next(iter(with_marginals(block, own).items()))
            first = np.atleast_3d(block.marginals()[name].cdf(draws))[..., 0]
            if np.ptp(first) > 0:
                ranks.append((f"{name} in {key!r}", first))
    for (name, first), (other, second) in pairwise(ranks):
        yield _uncorrelated(f"{name} with {other}", first, second)


def _given(name: str, other: str, residuals: Floats, other_ranks: Floats) -> Iterator[Quantity]:
    """Standardised by the other unknown, a mean is standard Normal and independent of it."""
    name, ranks = f"{name} given {other}", special.ndtr(residuals)
    yield Quantity(name, residuals, stats.norm())
    yield _uncorrelated(f"{name} with {other}", ranks, other_ranks)
    yield Quantity(
        f"|{name}| with {other}", remoteness(ranks) * trend(other_ranks), _NO_CORRELATION
    )


def _uncorrelated(names: str, first_ranks: Floats, second_ranks: Floats) -> Quantity:
    return Quantity(names, trend(first_ranks) * trend(second_ranks), _NO_CORRELATION)


def _positive(values: Floats) -> bool:
    return bool((np.isfinite(values) & (values > 0)).all())


def _tags(exact: Any) -> list[str]:
    return [f"[{label}]" for label in element_labels(exact, "mu", family_of(exact).width)]


def _pairs(width: int) -> list[tuple[int, int]]:
    few = width <= _MOST_COLUMNS_ALL_PAIRED
    return list(combinations(range(width), 2) if few else pairwise(range(width)))
