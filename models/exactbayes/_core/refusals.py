"""How the solver refuses."""

from collections.abc import Iterable

_OPENING = "This model cannot be solved: "
_ADVICE = ". To test a sampler on it, use check(idata, model) or calibrate(model)."


class NotSolvableError(ValueError):
    """``solve`` cannot find this model's posterior accurately, or the posterior is improper.

    It is a ``ValueError``, and its message names the variables in the way.

    Examples
    --------
    >>> import pymc as pm
    >>> import exactbayes as eb
    >>> with pm.Model() as model:
    ...     mu = pm.Flat("mu")
    >>> try:
    ...     eb.solve(model)
    ... except eb.NotSolvableError as error:
    ...     print(str(error)[:25])
    The posterior is improper
    """


class ImproperError(NotSolvableError):
    """There is no posterior, or may be none, so no other method may be tried."""


def refusal(reason: str) -> NotSolvableError:
    """For a model that has a posterior, which the solver cannot reach."""
    return NotSolvableError(f"{_OPENING}{reason}{_ADVICE}")


def reason_for(refused: NotSolvableError) -> str:
    return str(refused).removeprefix(_OPENING).removesuffix(_ADVICE)


def improper(names: Iterable[str]) -> NotSolvableError:
    return ImproperError(
        "The posterior is improper, or too nearly so to integrate: its density does not fall off "
        f"fast enough in the tails of {listed(names)}. Use a proper or tighter prior."
    )


def perhaps_improper(names: Iterable[str]) -> NotSolvableError:
    """For a tail that has not been seen to end, nor shown to go on for ever."""
    return ImproperError(
        f"The posterior may be improper: in the tails of {listed(names)}, its density has not "
        "died away where double precision can no longer compute it. Use a proper or tighter prior."
    )


def listed(names: Iterable[str], most: int = 8) -> str:
    """'a', 'a and b', 'a, b and c'."""
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
