"""The Dirichlet process on cells, in PyMC."""

import pymc as pm

from .._types import Data
from ..process.dirichlet import DirichletProcess
from .dirichlet_categorical import dirichlet_categorical_model
from .frame import require_prior


def dirichlet_process_model(
    y: Data, prior: DirichletProcess | None = None, *, edges: Data, name: str | None = None
) -> pm.Model:
    """G ~ DP(α, H) seen through the cells (−∞, e₁], (e₁, e₂], ..., (e_last, ∞):
    p ~ Dirichlet(αH(each cell)), and each observation's cell is y ~ Categorical(p).

    ``y_data`` holds the cells, numbered from 0. The exact posterior is
    ``prior.update(y).on_cells(edges)``.

    >>> import exactbayes as eb
    >>> eb.dirichlet_process_model(eb.datasets.newcomb(), edges=[20, 30]).coords["category"]
    ('(-inf, 20]', '(20, 30]', '(30, inf)')
    """
    prior = DirichletProcess.for_data(y) if prior is None else prior
    require_prior(prior, DirichletProcess, "dirichlet_process_model")
    on_cells, cells = prior._as_categories(y, edges)
    return dirichlet_categorical_model(cells, on_cells, name=name)
