"""Calling a user's ``fit`` again and again, with what it takes."""

import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from .._types import Data
from .experiments import is_mixture

#: The compiled model of the calibration that this thread last worked on.
_kept = threading.local()


class Refit:
    """From data and a seed to draws. It can be sent to other processes."""

    def __init__(
        self,
        fit: Callable[..., Any],
        prior: Any,
        facts: dict[str, Data],
        lengths: dict[str, int],
        example: Data,
    ) -> None:
        if not callable(fit):
            raise TypeError(
                f"fit must be a factory or a function from data to draws, got {type(fit).__name__}."
            )
        self._fit, self._prior, self._lengths, self._example = fit, prior, lengths, example
        self._token = uuid4()

        signature = inspect.signature(fit)
        taken = signature.parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
        self._seeded = "random_seed" in taken
        offered = facts | lengths | {"progressbar": False}
        self._keywords = {
            name: value
            for name, value in offered.items()
            if name in taken or (takes_any and name in facts)
        }
        # A prior that is bound already may differ on purpose, as a planted error.
        if "prior" in taken and (
            taken["prior"].default is None or taken["prior"].default is signature.empty
        ):
            self._keywords["prior"] = prior
        try:
            signature.bind(example, **self._arguments(0))
        except TypeError as error:
            raise TypeError(
                f"fit is called with y and the keywords {list(self._arguments(0))}, but: {error}."
            ) from None

    def __call__(self, y: Data, seed: int) -> Any:
        result = self._fit(y, **self._arguments(seed))
        # A function that returns a model has imported PyMC, and no other should wait for it.
        if not isinstance(result, getattr(sys.modules.get("pymc"), "Model", ())):
            return result
        if getattr(_kept, "token", None) != self._token:
            from ..factories.resampler import Resampler

            # Every worker compiles the same example's model, so that all of them sample alike.
            model = self._fit(self._example, **self._arguments(0))
            _kept.resampler = Resampler(model, mixture=is_mixture(self._prior))
            _kept.token = self._token
        return _kept.resampler.sample(result, seed, **self._lengths)

    def close(self) -> None:
        """Let go of the compiled model."""
        _kept.token = _kept.resampler = None

    def _arguments(self, seed: int) -> dict[str, Any]:
        return self._keywords | ({"random_seed": seed} if self._seeded else {})
