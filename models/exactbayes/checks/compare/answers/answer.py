"""What ``check`` and ``plot_posterior`` ask of the right answer, whichever form it has."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ...._core.types import Distribution
from ..draws import Axes, element_names, read_variables
from ..quantity import Comparison, Reference, Variables

if TYPE_CHECKING:
    from ....solver.solution import Solution

#: A shape, or an index into one. NumPy's stubs take no tuple of ints after a slice.
type Shape = tuple[Any, ...]

_TWINS = {"precision", "sigma"}


class Answer(ABC):
    #: What the report calls it.
    subject: str
    #: Every variable that it can judge.
    names: list[str]
    #: What it judges by, if that is a model's solution.
    solution: "Solution | None" = None

    @abstractmethod
    def shape(self, name: str) -> Shape:
        """Of one draw."""

    @abstractmethod
    def marginal(self, name: str, index: Shape) -> Distribution | Reference:
        """Of one element."""

    @abstractmethod
    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        """The quantities by which to judge the ``chosen`` variables, among draws not yet read."""

    def axes(self, name: str) -> Axes:
        return {}

    def elements(self, name: str) -> dict[str, Shape]:
        """The name and index of each element that has a marginal."""
        return element_names(name, self.shape(name), list(self.axes(name).values()))

    def recognised(self) -> list[str]:
        """The names by which its model is found among nested ones."""
        return self.names

    def available(self, found: Collection[str]) -> list[str]:
        """The variables that such draws hold, or imply."""
        return [name for name in self.names if name in found]

    def by_default(self) -> list[str]:
        return self.names

    def left_out(self, chosen: list[str]) -> list[str]:
        """The unknowns about which the ``chosen`` variables say nothing."""
        covered = {*chosen, *(_TWINS if _TWINS & {*chosen} and self._has_twins() else ())}
        return [name for name in self.names if name not in covered]

    def _has_twins(self) -> bool:
        """Whether its sigma is 1 / √precision, so that either stands for both."""
        return False

    def unjudged(self, spare: Collection[str]) -> list[str]:
        """Of the draws' variables that it does not know, those that it ought to."""
        return []

    def read(self, found: dict[str, Any], chosen: list[str]) -> Variables:
        axes = {name: self.axes(name) for name in chosen}
        return read_variables({name: found[name] for name in chosen}, axes)
