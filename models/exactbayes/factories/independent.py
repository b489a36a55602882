"""A table's measurements and its Booleans or numbered labels in PyMC, as a mixture's components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._core.labels import are_numbers, with_numbers
from .._core.observations import Observations
from .._core.types import Unknowns
from ..families.contract import ColumnPart, family_of
from ..families.independent import Independent
from .parts.scaffold import Tensor, add_dim, add_obs_dim, hold
from .parts.units import double
from .parts.variables import Dims, HeldData, Variables, variables_for


@variables_for.register(Independent)
class IndependentVariables(Variables[Independent]):
    """``y_data`` holds the labels themselves, so they must be numbers."""

    def __init__(self, prior: Independent) -> None:
        super().__init__(prior)
        family = family_of(prior)
        plain = all(
            block.categories or (not block.discrete and block.unknowns.keys() <= family.dims.keys())
            for _, block in family.parts
        )
        if not (
            plain
            and sum(not block.categories for _, block in family.parts) <= 1
            and all(map(are_numbers, family.categories.values()))
        ):
            raise TypeError(
                "In PyMC, an Independent base may have one Normal block, given as a tuple, and "
                "categories that are Booleans or numbers. For any other, use fit_mixture."
            )

    def hold_data(self, data: Observations) -> HeldData:
        family, obs = family_of(self.prior), add_obs_dim(data.index)
        added = {name: add_dim(name, labels) for name, labels in family.coords.items()}
        dims = obs, added[family.column_dim]
        y = hold("y_data", with_numbers(data.y, family.categories), dims)
        return HeldData(y, {}, dims, tuple(added.values()))

    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        family, tensors = family_of(self.prior), {}
        added = dict(zip(family.coords, features, strict=True))
        names = family.split({name: name for name in family.unknowns})
        for (_, block), own in zip(family.parts, names, strict=True):
            if block.categories:
                name, concentration = own["p"], double(block.prior.concentration)
                dims = *batch, added[family.unknowns[name][0]]
                tensors[name] = pm.Dirichlet(name, concentration, dims=dims)
            else:
                own_dims = tuple(added[dim] for dim in block.coords)
                tensors |= variables_for(block.prior).unknowns(batch, own_dims)
        return tensors

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return _Row(self.prior), tensors

    def free_values(self, unknowns: Unknowns) -> Unknowns:
        normal = [block for _, block in family_of(self.prior).parts if not block.categories]
        return unknowns | (variables_for(normal[0].prior).free_values(unknowns) if normal else {})


@dataclass(frozen=True)
class _Row:
    """A row belongs to one component whole, so its blocks must be one distribution."""

    prior: Independent

    def dist(self, **tensors: Tensor) -> Tensor:
        """Each tensor has the components along its first axis."""
        order = np.argsort(np.concatenate([at for at, _ in family_of(self.prior).parts]))

        def draw(*arguments: Tensor) -> Tensor:
            *values, size = arguments
            cells = []
            for (_, block), variable in self._blocks(dict(zip(tensors, values, strict=True)), size):
                cell = double(block.categories[0])[variable] if block.categories else variable
                cells.append(cell if block.multivariate else cell[..., None])
            return pt.concatenate(cells, axis=-1)[..., order]

        def logp(row: Tensor, *values: Tensor) -> Tensor:
            total = 0
            for (at, block), variable in self._blocks(dict(zip(tensors, values, strict=True))):
                cells = row[..., at] if block.multivariate else row[..., at[0]]
                if block.categories:
                    matches = pt.eq(cells[..., None], double(block.categories[0]))
                    cells = pt.switch(matches.any(axis=-1), matches.argmax(axis=-1), -1)
                total += pm.logp(variable, cells)
            return total

        axes = [
            "(" + ",".join(f"d{number}_{axis}" for axis in range(1, tensor.ndim)) + ")"
            for number, tensor in enumerate(tensors.values())
        ]
        signature = ",".join(axes) + "->(column)"
        return pm.CustomDist.dist(*tensors.values(), dist=draw, logp=logp, signature=signature)

    def _blocks(
        self, tensors: dict[str, Tensor], size: Any = None
    ) -> list[tuple[ColumnPart, Tensor]]:
        family, blocks = family_of(self.prior), []
        for (at, block), own in zip(family.parts, family.split(tensors), strict=True):
            distribution, parameters = (
                (pm.Categorical, own)
                if block.categories
                else variables_for(block.prior).likelihood(**own)
            )
            blocks.append(((at, block), distribution.dist(**parameters, size=size)))
        return blocks
