"""How a solution keeps its model, and how it is pickled.

A pickle holds the model and the seed, and loading it solves the model again. So it names nothing of
ours but the public ``solve``, and stays good however the solver's own classes change.
"""

import pickle
from dataclasses import dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import cloudpickle


class Snapshot:
    """A model as it is now, whatever is later added to it or done to its data."""

    def __init__(self, model: Any) -> None:
        self._live, self._pickled, self._fault = model, b"", ""
        try:
            self._pickled = cloudpickle.dumps(model)
        except Exception as error:  # A user's own operation may raise anything.
            self._fault = str(error)

    @cached_property
    def model(self) -> Any:
        """A copy, or the model itself if it cannot be copied."""
        return pickle.loads(self._pickled) if self._pickled else self._live

    def solved_again(self, seed: int) -> tuple[Any, ...]:
        """What ``__reduce__`` returns."""
        if not self._pickled:
            raise pickle.PicklingError(f"The solution's model cannot be pickled: {self._fault}")
        solve = _Call(resolve_name, "exactbayes:solve")
        model = _Call(pickle.loads, self._pickled)
        return partial(solve, random_seed=seed, progressbar=False), (model,)


@dataclass(frozen=True)
class _Call:
    """Stands for ``function(argument)``, and is that once it has been pickled and loaded."""

    function: Any
    argument: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.argument)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, (self.argument,)
