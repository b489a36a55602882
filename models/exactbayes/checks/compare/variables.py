"""The variables that draws are matched to: their names and shapes, which need no solution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import Any

from .draws import Axes, read_variables
from .layout import in_chains, without_chains
from .quantity import DrawnVariables

_TWINS = {"precision", "sigma"}
#: A larger Deterministic, such as a mean for each row, is slow to compare and adds nothing to its
#: unknowns.
_LARGEST_DETERMINISTIC = 100


class Expected(ABC):
    """What the draws are expected to hold."""

    #: Every variable that can be judged.
    names: list[str]
    #: The PyMC model whose variables they are, if any.
    model: Any = None

    @abstractmethod
    def shape(self, name: str) -> tuple[int, ...]:
        """Of one draw."""

    def required_shape(self, name: str) -> tuple[int, ...] | None:
        """None where draws of any shape can be judged."""
        return self.shape(name)

    def axes(self, name: str) -> Axes:
        return {}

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

    def without_chains(self, found: dict[str, Any], needed: Collection[str]) -> list[str]:
        """The variables that lack an axis of chains, as the shapes of those ``needed`` show."""
        return without_chains(found, {n: self.required_shape(n) for n in needed if n in found})

    def read(self, found: dict[str, Any], chosen: list[str]) -> DrawnVariables:
        """Arrays with the shape (chain, draw, ...), and their labelled axes in its own order."""
        found = in_chains(found, self.without_chains(found, chosen))
        axes = {name: self.axes(name) for name in chosen}
        arrays = read_variables({name: found[name] for name in chosen}, axes)
        # JAGS gives no index to a vector of one element.
        return {
            name: array[..., None] if array.ndim == 2 and self.shape(name) == (1,) else array
            for name, array in arrays.items()
        }


class ModelVariables(Expected):
    """The free variables and the Deterministics of a PyMC model."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.names = [each.name for each in (*model.free_RVs, *model.deterministics)]

    @cached_property
    def free(self) -> list[str]:
        """The free variables that are not empty."""
        return [rv.name for rv in self.model.free_RVs if self.size(rv.name)]

    def shape(self, name: str) -> tuple[int, ...]:
        return self._shapes[name]

    def size(self, name: str) -> int:
        return math.prod(self.shape(name))

    def axes(self, name: str) -> Axes:
        dims = [*self.model.named_vars_to_dims.get(name, ()), *[None] * len(self.shape(name))]
        return {
            dim or f"{name}_dim_{axis}": self.model.coords.get(dim)
            for axis, dim in enumerate(dims[: len(self.shape(name))])
        }

    def by_default(self) -> list[str]:
        from ...graph.reading.bambi import stand_ins  # it loads PyMC, which only a model needs

        unknowns = {*self.free, *stand_ins(self.model).values()}
        names = [name for name in self.names if self.size(name)]
        return [n for n in names if n in unknowns or self.size(n) <= _LARGEST_DETERMINISTIC]

    def left_out(self, chosen: list[str]) -> list[str]:
        return [name for name in self.free if name not in chosen]

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        import pytensor
        import pytensor.tensor as pt

        from ...graph.reading.model import reading

        model = self.model
        names = [each.name for each in (*model.free_RVs, *model.deterministics)]
        with reading("the shapes of its variables"):
            shapes = pytensor.function(
                [],
                [pt.as_tensor(model[name].shape, dtype="int64") for name in names],
                givens=[(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs],
                mode="FAST_COMPILE",
                on_unused_input="ignore",
            )()
        return {n: tuple(map(int, shape)) for n, shape in zip(names, shapes, strict=True)}
