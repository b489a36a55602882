"""A conjugate family as PyMC variables: the part that its own model and its mixture share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import pymc as pm

from .._data import Table
from .._types import Data, Floats, Unknowns
from ..families.conjugate import Conjugate
from .frame import Tensor, add_dim, add_obs_dim, hold, open_model, require_prior

type Dims = tuple[str, ...]

_REGISTERED: dict[type, type["Variables[Any]"]] = {}


@dataclass(frozen=True)
class HeldData:
    """A model's ``pm.Data``, and the names that its dimensions got."""

    y: Tensor
    facts: dict[str, Tensor]
    dims: Dims
    #: ``feature``, and for a matrix ``feature_bis``. Empty for a family of one column.
    features: Dims


@dataclass(frozen=True)
class Variables[P: Conjugate](ABC):
    """Subclass as ``class Name(Variables[Prior], family=Prior)``, which registers it."""

    prior: P

    def __init_subclass__(cls, family: type) -> None:
        _REGISTERED[family] = cls

    @abstractmethod
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        """Add the unknowns to the open model, one set for each position along ``batch``."""

    @abstractmethod
    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution of a row, and its parameters, from the unknowns and the facts."""

    def free_values(self, unknowns: Unknowns) -> Unknowns:
        """The values of the model's free variables, where they are not the unknowns themselves."""
        return unknowns

    def hold_data(self, table: Table, rows: Floats) -> HeldData:
        prior, obs = self.prior, add_obs_dim(table)
        coords = prior._replace(columns=table.columns)._coords()
        features = tuple(add_dim(name, labels) for name, labels in coords.items())
        dims = (obs, *features[:1])
        y = table.values if prior._multivariate else table.values[:, 0]
        facts = zip(prior._facts, rows[:, prior._width :].T, strict=True)
        # Counts are held as floats too: pm.Data cuts integers to 32 bits, without a word.
        return HeldData(
            hold("y_data", y, dims),
            {name: hold(name, fact, (obs,)) for name, fact in facts},
            dims,
            features,
        )


def variables_for(prior: Conjugate) -> Variables[Any]:
    return _REGISTERED[type(prior)](prior)


def conjugate_model(
    family: Any, factory: str, y: Data, prior: Any, name: str | None, **facts: Data
) -> pm.Model:
    """The model of one family: its unknowns, and ``y`` given them."""
    prior = family.for_data(y, **facts) if prior is None else prior
    require_prior(prior, family, factory)
    variables = variables_for(prior)
    table, rows = prior._read(y, **facts)
    with open_model(name) as model:
        data = variables.hold_data(table, rows)
        unknowns = variables.unknowns(features=data.features)
        distribution, parameters = variables.likelihood(**unknowns, **data.facts)
        distribution("y", **parameters, observed=data.y, dims=data.dims)
    return model
