"""The posterior of the user's own PyMC model."""

from typing import Any

import numpy as np
import pymc as pm

from .._core.arguments import positive
from .._core.refusals import NotSolvableError
from .._core.types import Seed
from ..graph.reading.bambi import as_pymc
from ..graph.reading.model import ModelGraph
from .audit import audit
from .progress import Progress
from .routes import by_best_route
from .solution import Solution, summarise

#: In seconds.
TIME_LIMIT = 120
#: In seconds: the work in a quick solve, and when one that was misjudged is given up.
_QUICK, _GIVEN_UP = 2, 30


def solve(
    model: Any = None,
    *,
    time_limit: float | None = TIME_LIMIT,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Solution:
    """The posterior of a PyMC model, without MCMC and without compiling the model.

    Gaussian, conjugate and independent unknowns are found in the model's graph and integrated out.
    Discrete ones are summed over, and so are hidden Markov chains. The effects of a mixed model,
    and any other latent Gaussian field, get a Gaussian approximation that importance weights
    correct. The rest are integrated by quadrature or, if there are up to 40 and their posterior is
    near Normal, by importance sampling.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        The model, as it would be sampled. By default, that of the ``with`` block.
    time_limit : float or None
        Seconds for the solution and its summary. A model that would take longer is refused at the
        start, with an estimate of its time. With None there is no limit.
    random_seed : int or numpy.random.Generator, optional
        Seeds the search for modes, and any sampling. It moves the answer only within its ``error``.
    progressbar : bool
        Whether to show progress once a computation has run for a while.

    Returns
    -------
    Solution
        With ``summary``, ``marginals``, ``draw``, ``log_evidence``, ``method`` and ``error``.

    Raises
    ------
    NotSolvableError
        If the posterior is improper, or cannot be found to 0.02 posterior sds within the limit.

    Examples
    --------
    >>> import exactbayes as eb
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     rate = pm.Gamma("rate", 2, 1)
    ...     _ = pm.Poisson("y", rate, observed=[3, 5, 4])
    >>> eb.solve(model).summary().round(3)
          mean     sd  lower  upper
    rate   3.5  0.935  1.913  5.558
    """
    limit = None if time_limit is None else positive("time_limit", time_limit)
    return _solved(model, limit, random_seed, Progress(progressbar, limit), is_summarised=True)


def solve_lazily(
    model: Any,
    *,
    time_limit: float | None = TIME_LIMIT,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Solution:
    """The same solution, but each row of its summary waits until it is asked for."""
    progress = Progress(progressbar, time_limit)
    return _solved(model, time_limit, random_seed, progress, is_summarised=False)


def solve_quickly(model: Any) -> Solution:
    """A lazy solution, if its count of operations is small and the clock does not run out."""
    progress = Progress(False, _QUICK, deadline=_GIVEN_UP)
    return _solved(model, _QUICK, 0, progress, is_summarised=False)


def solve_again(model: Any, time_limit: float | None, seed: int) -> Solution:
    """Loads a pickle, so its name and arguments must stay. A slow machine does not stop it."""
    progress = Progress(False, time_limit, deadline=np.inf)
    return _solved(model, time_limit, seed, progress, is_summarised=True)


def _solved(
    model: Any,
    time_limit: float | None,
    random_seed: Seed,
    progress: Progress,
    *,
    is_summarised: bool,
) -> Solution:
    model = as_pymc(model)
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"solve needs a pm.Model or a bambi.Model, not a {type(model).__name__}.")
    model = pm.modelcontext(model)
    rng = np.random.default_rng(random_seed)
    # A pickle holds one whole number, from which all that is random must follow.
    seed = int(random_seed if isinstance(random_seed, int | np.integer) else rng.integers(2**63))
    rng = np.random.default_rng(seed)
    with progress:
        graph = ModelGraph(model)
        if not graph.variables:
            raise NotSolvableError("The model has no free variables, so there is nothing to solve.")
        solved = by_best_route(graph, progress, rng)
        summary_seed = int(rng.integers(2**63))
        audit(solved, rng)
        solution = Solution(model, solved, progress, summary_seed, (time_limit, seed))
        if is_summarised:
            summarise(solution)
        return solution
