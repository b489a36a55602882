"""What only the joint distribution shows of a Student-t posterior: its weights, its dependence."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import special, stats

from ...._core.posterior import element_labels
from ...._core.types import Distribution
from ...._numerics.tabulated import mass_below
from ....families.gamma import Gamma
from ....families.student_t import StudentTPosterior
from ....families.student_t.joint import t_parameters
from ....families.student_t.posterior import data_of, solution_of
from ....families.student_t.solution import AXES
from ....families.student_t.weights import StudentTWeights
from ..draws import Axes, require_shape
from ..quantity import DrawnVariables, Mean, Quantity
from ..statistics.standard_errors import remoteness, trend
from .answer import ElementIndex, element_of
from .closed_form import ClosedForm
from .families import joint_quantities, precision_of, with_marginals


class StudentTAnswer(ClosedForm[StudentTPosterior]):
    def axes(self, name: str) -> Axes:
        rows = element_labels(self.exact, "weight", len(data_of(self.exact)))
        return {"obs": rows} if name == "weight" else {}

    def marginal(self, name: str, index: ElementIndex) -> Distribution:
        if name != "weight":
            return super().marginal(name, index)
        # Each weight costs a quadrature, so the others are left alone.
        y = data_of(self.exact).y[list(index), 0]
        return element_of(StudentTWeights(solution_of(self.exact), y), (1,), (0,))

    def left_out(self, chosen: list[str]) -> list[str]:
        """A model may sum the weights out, and is then complete without them."""
        return [name for name in super().left_out(chosen) if name != "weight"]


@with_marginals.register
def _without_weights(exact: StudentTPosterior, variables: DrawnVariables) -> DrawnVariables:
    """A weight's quantiles are slow to find, and its law given the rest says more."""
    return {name: draws for name, draws in variables.items() if name != "weight"}


@joint_quantities.register
def _student_t(exact: StudentTPosterior, variables: DrawnVariables) -> Iterator[Quantity]:
    if (precision := precision_of(variables)) is not None:
        variables = variables | {"precision": precision}
    yield from _dependence(exact, variables)
    if "weight" in variables:
        yield from _expected_weights(exact, variables)
        if variables.keys() >= solution_of(exact).marginals.keys() - {"sigma"}:
            yield from _weights_given_the_rest(exact, variables)


def _dependence(exact: StudentTPosterior, variables: DrawnVariables) -> Iterator[Quantity]:
    grid, marginals = solution_of(exact).grid, solution_of(exact).marginals
    names = [name for name in marginals if name in variables and name != "sigma"]
    drawn = {name: marginals[name].cdf(variables[name]) for name in names}
    at_nodes = {name: mass_below(marginals[name], grid.axes[AXES[name]].nodes) for name in names}
    for first, second in combinations(names, 2):
        mass = grid.marginal(AXES[first], AXES[second])
        for label, score in ((first, trend), (f"|{first} - median|", remoteness)):
            mean = score(at_nodes[first]) @ mass @ trend(at_nodes[second])
            yield Quantity(
                f"{label} with {second}",
                score(drawn[first]) * trend(drawn[second]),
                Mean(float(mean), statistic="rank correlation"),
            )


def _expected_weights(exact: StudentTPosterior, variables: DrawnVariables) -> Iterator[Quantity]:
    weights, n = variables["weight"], len(data_of(exact))
    require_shape("weight", weights, (n,))
    labels = element_labels(exact, "weight", n)
    for i, mean in enumerate(exact.expected_weights()):
        yield Quantity(f"weight[{labels[i]}]", weights[..., i], Mean(mean, lower=0.0))


def _weights_given_the_rest(
    exact: StudentTPosterior, variables: DrawnVariables
) -> Iterator[Quantity]:
    """Given the rest the weights are independent Gammas, so their Normal scores can be pooled."""
    mu, precision, df = (
        np.expand_dims(value, -1) for value in t_parameters(exact.prior, variables)
    )
    if isinstance(exact.prior.df, Gamma) and (df <= 0).any():
        return  # the marginal of df reports it
    rate = (df + precision * (data_of(exact).y[:, 0] - mu) ** 2) / 2
    ranks = special.gammainc((df + 1) / 2, np.maximum(rate * variables["weight"], 0))
    scores, n = special.ndtri(np.clip(ranks, 1e-15, 1 - 1e-15)), len(data_of(exact))
    yield Quantity("level of the weights given the rest", scores.mean(-1), stats.norm(0, n**-0.5))
    yield Quantity("scatter of the weights given the rest", (scores**2).sum(-1), stats.chi2(n))
