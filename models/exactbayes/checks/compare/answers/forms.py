"""Telling which form the right answer was given in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ....families.conjugate import Conjugate
from ....families.student_t import StudentTPosterior
from ....mixture.posterior import MixturePosterior
from ....process.dirichlet import DirichletProcess
from ..draws import count_divergences, is_model, posterior_of
from ..layout import in_chains, whole_variables, without_chains
from ..tables import as_table
from .answer import Answer
from .closed_form import ClosedForm
from .given import GivenDistributions
from .reference import ReferenceDraws
from .student_t import StudentTAnswer


def answer_for(exact: Any, draws: Any = None) -> Answer:
    """A model is solved here. ``draws`` are those that will be held to the answer."""
    if isinstance(exact, MixturePosterior):
        from .mixture import MixtureAnswer  # it loads Numba

        return MixtureAnswer(exact, draws)
    if isinstance(exact, StudentTPosterior):
        return StudentTAnswer(exact)
    if isinstance(exact, Conjugate):
        return ClosedForm(exact)
    is_table = as_table(exact) is not None
    if is_table or isinstance(exact, xr.DataTree | xr.Dataset) or _is_dict_of_draws(exact, draws):
        reference = whole_variables(posterior_of(exact, "exact"))
        flat = without_chains(reference, dict.fromkeys(reference))
        return ReferenceDraws(in_chains(reference, flat), count_divergences(exact))
    if isinstance(exact, Mapping):
        return GivenDistributions(exact)
    # Only now, since the solver loads PyMC, which no other form needs.
    from ....graph.reading.bambi import as_pymc
    from ....solver.solution import Solution
    from ....solver.solve import solve_lazily
    from .solution import SolvedModel

    exact = as_pymc(exact)
    if isinstance(exact, Solution) or is_model(exact):
        return SolvedModel(solve_lazily(exact, random_seed=0) if is_model(exact) else exact)
    raise TypeError(
        "exact must be a posterior, such as prior.update(y), a pm.Model, a dict of SciPy "
        f"distributions or reference draws; got {type(exact).__name__}."
        + " Cut the process into cells with .on_cells(edges)."
        * isinstance(exact, DirichletProcess)
    )


def _is_dict_of_draws(exact: Any, draws: Any) -> bool:
    """Arrays may also be constants, but those have the shape of one draw."""
    if not (isinstance(exact, Mapping) and exact):
        return False
    if not all(hasattr(each, "__array__") and np.ndim(each) for each in exact.values()):
        return False
    held = {} if draws is None else posterior_of(draws)
    shared = [name for name in exact if name in held]
    return not shared or any(np.ndim(exact[n]) > max(np.ndim(held[n]) - 2, 0) for n in shared)
