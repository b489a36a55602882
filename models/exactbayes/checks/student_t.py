"""What only the joint distribution shows of a Student-t posterior: its weights, its dependence."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import special, stats

from ..families.gamma import Gamma
from ..families.student_t import StudentTPosterior
from ..families.student_t.solution import AXES
from .dependence import joint_quantities, precision_of, remoteness, trend, with_marginals
from .quantity import Mean, Quantity, Variables


@with_marginals.register
def _without_weights(exact: StudentTPosterior, variables: Variables) -> Variables:
    """A weight's quantiles are slow to find, and its law given the rest says more."""
    return {name: draws for name, draws in variables.items() if name != "weight"}


@joint_quantities.register
def _student_t(exact: StudentTPosterior, variables: Variables) -> Iterator[Quantity]:
    if (precision := precision_of(variables)) is not None:
        variables = variables | {"precision": precision}
    yield from _dependence(exact, variables)
    if "weight" in variables:
        yield from _expected_weights(exact, variables)
        if variables.keys() >= exact._solution.marginals.keys() - {"sigma"}:
            yield from _weights_given_the_rest(exact, variables)


def _dependence(exact: StudentTPosterior, variables: Variables) -> Iterator[Quantity]:
    grid, marginals = exact._solution.grid, exact._solution.marginals
    names = [name for name in marginals if name in variables and name != "sigma"]
    drawn = {name: marginals[name].cdf(variables[name]) for name in names}
    at_nodes = {name: marginals[name]._mass_below(grid.axes[AXES[name]].nodes) for name in names}
    for first, second in combinations(names, 2):
        mass = grid.marginal(AXES[first], AXES[second])
        for label, score in ((first, trend), (f"|{first} - median|", remoteness)):
            mean = score(at_nodes[first]) @ mass @ trend(at_nodes[second])
            yield Quantity(
                f"{label} with {second}",
                score(drawn[first]) * trend(drawn[second]),
                Mean(float(mean), statistic="rank correlation"),
            )


def _expected_weights(exact: StudentTPosterior, variables: Variables) -> Iterator[Quantity]:
    weights, n = variables["weight"], len(exact._y)
    if weights.shape[2:] != (n,):
        raise ValueError(f"weight has shape {weights.shape}, but (chain, draw, {n}) is needed.")
    labels = exact._element_labels("weight", n)
    for i, mean in enumerate(exact.expected_weights()):
        yield Quantity(f"weight[{labels[i]}]", weights[..., i], Mean(mean, lower=0.0))


def _weights_given_the_rest(exact: StudentTPosterior, variables: Variables) -> Iterator[Quantity]:
    """Given the rest the weights are independent Gammas, so their Normal scores can be pooled."""
    mu, precision, df = (np.expand_dims(value, -1) for value in exact.prior._parameters(variables))
    if isinstance(exact.prior.df, Gamma) and (df <= 0).any():
        return  # the marginal of df reports it
    rate = (df + precision * (exact._y - mu) ** 2) / 2
    ranks = special.gammainc((df + 1) / 2, np.maximum(rate * variables["weight"], 0))
    scores, n = special.ndtri(np.clip(ranks, 1e-15, 1 - 1e-15)), len(exact._y)
    yield Quantity("level of the weights given the rest", scores.mean(-1), stats.norm(0, n**-0.5))
    yield Quantity("scatter of the weights given the rest", (scores**2).sum(-1), stats.chi2(n))
