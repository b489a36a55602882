"""The model as it was when it was solved, and how a solution is pickled.

A pickle holds the model, the time limit and the seed, and loading it solves the model again. So it
names nothing of ours but one function, and stays good however the solver's own classes change.
"""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import numpy as np
from pymc.backends.arviz import find_constants, find_observations

from ..graph.node import Array


class Snapshot:
    """A model as it is now, whatever is later added to it or done to its data."""

    def __init__(self, model: Any) -> None:
        self._live, self._pickled, self._fault = model, b"", ""
        self._data: dict[str, dict[str, Array]] | None = None
        try:
            self._pickled = cloudpickle.dumps(model)
        except Exception as error:  # A user's own operation may raise anything.
            self._fault, self._data = str(error), _data_of(model)

    @cached_property
    def model(self) -> Any:
        """A copy, or the model itself if it cannot be copied."""
        return pickle.loads(self._pickled) if self._pickled else self._live

    @property
    def data(self) -> dict[str, dict[str, Array]]:
        """The groups ``observed_data`` and ``constant_data``, as ``pm.sample`` fills them."""
        if self._data is None:
            self._data = _data_of(self.model)
        return self._data

    def solved_again(self, time_limit: float | None, seed: int) -> tuple[Any, ...]:
        """What ``__reduce__`` returns."""
        if not self._pickled:
            raise pickle.PicklingError(f"The solution's model cannot be pickled: {self._fault}")
        solve = _Call(resolve_name, "exactbayes.solver.solve:solve_again")
        return solve, (_Call(pickle.loads, self._pickled), time_limit, seed)


def _data_of(model: Any) -> dict[str, dict[str, Array]]:
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    # xarray cannot hold a sparse matrix.
    return {
        group: {name: np.asarray(x) for name, x in data.items() if not hasattr(x, "toarray")}
        for group, data in groups.items()
    }


@dataclass(frozen=True)
class _Call:
    """Stands for ``function(argument)``, and is that once it has been pickled and loaded."""

    function: Any
    argument: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.argument)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, (self.argument,)
