"""Calling a user's ``fit`` again and again, with what it takes."""

import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ..._core.types import Data
from ..._core.warnings import ConvergenceWarning, DataWarning
from ...mixture.prior import MixturePrior
from ..compare.draws import is_model

#: What this thread made for the calibration that it last worked on.
_kept = threading.local()
#: PyTensor changes its global settings while it compiles.
_compiling = threading.Lock()
if TYPE_CHECKING:
    from .factory import CompiledFactory


class PerWorker[T]:
    """Sent to a worker, it carries only its identity: the value stays where it was made."""

    def __init__(self) -> None:
        self._token = uuid4()

    def get(self, make: Callable[[], T]) -> T:
        if getattr(_kept, "token", None) != self._token:
            with _compiling:
                _kept.value, _kept.token = make(), self._token
        return _kept.value


def release() -> None:
    """Let go of what this thread made."""
    _kept.token = _kept.value = None


class Refit:
    """From data and a seed to draws. It can be sent to other processes."""

    def __init__(
        self,
        fit: Callable[..., Any],
        prior: Any,
        row_data: dict[str, Data],
        lengths: dict[str, int],
        example: Data,
    ) -> None:
        self._fit, self._prior, self._lengths, self._example = fit, prior, lengths, example
        self._compiled: PerWorker[CompiledFactory] = PerWorker()

        signature = inspect.signature(fit)
        taken = signature.parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
        self._seeded = "random_seed" in taken
        offered = row_data | lengths | {"progressbar": False}
        self._keywords = {
            name: value
            for name, value in offered.items()
            if name in taken or (takes_any and name in row_data)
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
        if not is_model(result):
            return result
        if not hasattr(result, "free_RVs"):
            raise TypeError("fit returned a bambi.Model. Pass one itself, as in calibrate(model).")
        return self._compiled.get(self._compile).sample(result, seed, **self._lengths)

    def _compile(self) -> "CompiledFactory":
        from .factory import CompiledFactory

        # Every worker compiles the same example's model, so that all of them sample alike.
        model = self._fit(self._example, **self._arguments(0))
        return CompiledFactory(model, mixture=isinstance(self._prior, MixturePrior))

    def _arguments(self, seed: int) -> dict[str, Any]:
        return self._keywords | ({"random_seed": seed} if self._seeded else {})


@contextmanager
def without_routine_warnings() -> Iterator[None]:
    """The report judges mixing over all the fits, and odd data sets are meant to occur."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataWarning)
        yield
