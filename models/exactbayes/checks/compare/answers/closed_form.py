"""One of the package's own posteriors as the right answer."""

from dataclasses import replace
from typing import Any

from ...._core.posterior import Posterior, element_labels
from ...._core.types import Distribution
from ....families.conjugate import Conjugate
from ....families.contract import family_of
from ..draws import Axes, element_names
from ..quantity import Comparison
from .answer import Answer, ElementIndex, element_of, marginal_quantities
from .families import joint_quantities, with_marginals


class ClosedForm[P: Posterior](Answer):
    subject = "the exact posterior"

    def __init__(self, exact: P) -> None:
        self.exact, self.marginals = exact, exact.marginals()
        self.names = list(self.marginals)

    def axes(self, name: str) -> Axes:
        if not isinstance(self.exact, Conjugate):
            return {}
        family = family_of(self.exact)
        return {dim: family.coords[dim] for dim in family.dims[name]}

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(labels or ()) for labels in self.axes(name).values())

    def elements(self, name: str) -> dict[str, ElementIndex]:
        shape = self.shape(name)[:1]  # of a matrix, the diagonal
        return element_names(name, shape, [element_labels(self.exact, name, n) for n in shape])

    def marginal(self, name: str, index: ElementIndex) -> Distribution:
        return element_of(self.marginals[name], self.shape(name)[:1], index)

    def _has_twins(self) -> bool:
        return True

    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        variables = self.read(found, chosen)
        quantities = [
            quantity
            for name, draws in with_marginals(self.exact, variables).items()
            for quantity in marginal_quantities(
                name, draws, self.marginals[name], self.elements(name)
            )
        ]
        joint = joint_quantities(self.exact, variables)
        return Comparison([*quantities, *(replace(each, minor=True) for each in joint)])
