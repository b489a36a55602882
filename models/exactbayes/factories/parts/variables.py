"""A conjugate family as PyMC variables: the part that its own model and its mixture share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import pymc as pm

from ..._core.observations import Observations
from ..._core.types import Data, Unknowns
from ...families.conjugate import Conjugate
from ...families.contract import family_of
from .scaffold import Tensor, add_dim, add_obs_dim, hold, open_model, require_prior

type Dims = tuple[str, ...]


@dataclass(frozen=True)
class HeldData:
    """A model's ``pm.Data``, and the names that its dimensions got."""

    y: Tensor
    row_data: dict[str, Tensor]
    dims: Dims
    #: The family's own, such as ``feature`` and ``feature_bis``. Empty if it has only scalars.
    features: Dims


@dataclass(frozen=True)
class Variables[P: Conjugate](ABC):
    """Subclass it under ``@variables_for.register(ThePrior)``."""

    prior: P

    @abstractmethod
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        """Add the unknowns to the open model, one set for each position along ``batch``.

        Returns the tensors that ``likelihood`` takes.
        """

    @abstractmethod
    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution of a row, and its parameters, from the unknowns and row data."""

    def free_values(self, unknowns: Unknowns) -> Unknowns:
        """The values of the model's free variables, where they are not the unknowns themselves."""
        return unknowns

    def hold_data(self, data: Observations) -> HeldData:
        family, obs = family_of(self.prior).named(data.columns), add_obs_dim(data.index)
        added = {name: add_dim(name, labels) for name, labels in family.coords.items()}
        features = tuple(added.values())
        dims = (obs, *features[: family.multivariate])
        row_dims = {name: [added[dim] for dim in own] for name, own in family.row_data_dims.items()}
        # Counts are held as floats too: pm.Data cuts integers to 32 bits, without a word.
        y = hold("y_data", family.squeeze(data.y), dims)
        beside = {k: hold(k, x, (obs, *row_dims.get(k, ()))) for k, x in data.row_data.items()}
        return HeldData(y, beside, dims, features)


@singledispatch
def variables_for(prior: Conjugate) -> Variables[Any]:
    raise TypeError(f"{type(prior).__name__} has no PyMC variables.")


def conjugate_model(
    kind: Any, factory: str, y: Data, prior: Any, name: str | None, **row_data: Data
) -> pm.Model:
    """The model of one family: its unknowns, and ``y`` given them."""
    prior = kind.for_data(y, **row_data) if prior is None else prior
    require_prior(prior, kind, factory)
    family = family_of(prior).adapted(row_data)
    variables, data = variables_for(family.prior), family.read(y, **row_data)
    with open_model(name) as model:
        held = variables.hold_data(data)
        unknowns = variables.unknowns(features=held.features)
        distribution, parameters = variables.likelihood(**unknowns, **held.row_data)
        distribution("y", **parameters, observed=held.y, dims=held.dims)
    return model
