"""A variable with a Dirichlet process mixture distribution, in the user's own model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from .._core.data import Table, as_array, pair_rows, read_table
from .._core.types import Data
from ..families.contract import Family, family_of
from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from ..families.gamma_precision import GammaPrecision
from ..families.normal_gamma import NormalGamma
from ..families.normal_inverse_wishart import NormalInverseWishart
from ..families.normal_mean import NormalMean
from ..mixture.prior import require_plain
from ..mixture.priors import DPMixture
from .dp_mixture import add_weights, read_truncation
from .parts.normal_mixture import NormalMixture, VectorMixture
from .parts.scaffold import Tensor, add_dim, require_prior
from .parts.units import double
from .parts.variables import variables_for
from .steps.variable.blueprint import VariableBlueprint

_BASES = NormalGamma | NormalMean | GammaPrecision | NormalInverseWishart | DiagonalNormalGamma


def mixture_variable(
    name: str,
    prior: DPMixture,
    *,
    dims: str | Sequence[str] | None = None,
    shape: Any = None,
    observed: Data = None,
    loc: Any = None,
    truncation: int | None = None,
) -> Tensor:
    """Add a variable whose elements are drawn from one unknown density, a mixture of Normals.

    Use it in the open ``pm.Model`` where you would use ``pm.Normal``: for random effects or, with
    ``observed`` and ``loc``, for a regression's errors. Sample with
    ``pm.sample(step=MixtureGibbs(model))``, and read the density with ``mixture_from_pymc``.

    Parameters
    ----------
    name : str
        The variable's name. The mixture's own variables start with ``name::``. Of these,
        ``name::mean`` and ``name::sd`` describe the whole density, less ``loc``.
    prior : DPMixture
        A ``DPMixture`` whose base is ``NormalGamma``, ``NormalMean`` or ``GammaPrecision``. With
        ``NormalInverseWishart`` or ``DiagonalNormalGamma``, the last axis holds one vector.
    dims, shape
        As for any PyMC variable. Left out, the shape is that of ``observed``, or else of ``loc``.
    observed : array-like, optional
        Data without gaps, or a ``pm.Data``.
    loc : array-like or PyMC expression, optional
        Added to each element, such as a regression's line. It may depend on other variables.
    truncation : int, optional
        The number of components. Left out, it is the fewest for which the prior chance that any
        element reaches the last is within 1e-4.

    Returns
    -------
    TensorVariable
        The variable, to be used in the rest of the model.

    Examples
    --------
    >>> import exactbayes as eb, pymc as pm
    >>> base = eb.NormalGamma(mean=0, kappa=0.1, shape=2, rate=0.5)
    >>> with pm.Model(coords={"clinic": ["a", "b", "c"]}) as model:
    ...     effect = eb.mixture_variable(
    ...         "effect", eb.DPMixture(concentration=1, base=base), dims="clinic"
    ...     )
    ...     cured = pm.Binomial("cured", 10, logit_p=effect, observed=[1, 9, 8])
    >>> model.free_RVs
    [effect::w_sticks, effect::precision, effect::mu, effect]
    """
    model, family = pm.modelcontext(None), _family_of(prior)
    dims = (dims,) if isinstance(dims, str) else None if dims is None else tuple(dims)
    table = None
    if observed is not None and not isinstance(observed, Variable):
        observed, table = _read_observed(observed, family)
    loc = _read_loc(loc, table, family)
    shape = _shape_from(shape, dims, observed, loc)
    lengths = _checked_lengths(name, shape, observed, loc, family)
    truncation = read_truncation(truncation, prior, int(np.prod(lengths)) // family.width)
    if model.name_for(name) in model.named_vars:
        raise ValueError(f"The model already has a variable named {name!r}.")

    if family.multivariate:
        family = family.named(_columns(family, table, model.coords.get(dims[-1]) if dims else None))
    with pm.Model(name=name) as own:
        weights, mu, scale = _add_density(prior, family, name, truncation)
    distribution = VectorMixture if family.multivariate else NormalMixture
    rv = distribution(name, weights, mu, scale, loc, dims=dims, shape=shape, observed=observed)
    VariableBlueprint.attach(model, rv, own.free_RVs, prior, truncation, family, table)
    return rv


def _family_of(prior: DPMixture) -> Family[Any]:
    require_prior(prior, DPMixture, "mixture_variable")
    require_plain(prior, "mixture_variable")
    base = prior.base
    if not isinstance(base, _BASES):
        raise TypeError(
            f"mixture_variable needs a base of Normal clusters, such as NormalGamma, and not "
            f"{type(base).__name__}. For counts, give the mixture to their log rate or log odds."
        )
    if isinstance(base, NormalMean) and base.noise_sd is None:
        raise ValueError(
            "mixture_variable needs a NormalMean with noise_sd, the clusters' width. Known errors "
            'belong in the likelihood, as in pm.Normal("y", variable, se, observed=y).'
        )
    return family_of(base)


def _read_observed(observed: Data, family: Family[Any]) -> tuple[Any, Table | None]:
    """The values, and their table if they have rows."""
    array = None if hasattr(observed, "columns") else as_array(observed)
    many_axes = array is not None and array.ndim > 1 + family.multivariate
    if array is not None and many_axes:
        observed = array.reshape(-1, array.shape[-1] if family.multivariate else 1)
    try:
        table = read_table(observed, "observed", width=family.width, columns=family.prior.columns)
    except ValueError as error:
        error.add_note("mixture_variable takes numbers without gaps.")
        raise
    if array is not None and many_axes:
        return table.values.reshape(array.shape), None
    return family.squeeze(table.values), table


def _read_loc(loc: Any, observed: Table | None, family: Family[Any]) -> Tensor:
    if observed is not None and isinstance(loc, pd.Series | pd.DataFrame):
        loc = read_table(
            loc,
            "loc",
            width=family.width,
            columns=observed.columns if family.multivariate else None,
        )
        loc = family.squeeze(pair_rows(loc, observed, "loc"))
    if not isinstance(loc, Variable):
        loc = double(0 if loc is None else loc)
        if not np.isfinite(loc.data).all():
            raise ValueError("loc must be finite.")
    loc = pt.as_tensor(loc, allow_xtensor_conversion=True)
    return loc + double(np.zeros(family.width)) if family.multivariate else loc


def _shape_from(shape: Any, dims: tuple[str, ...] | None, observed: Any, loc: Tensor) -> Any:
    """It stays symbolic where it can, so that ``pm.set_data`` may change it."""
    if shape is not None:
        return tuple(shape) if np.ndim(shape) else (shape,)
    if dims is not None:
        known = pm.modelcontext(None).dim_lengths
        if unknown := [dim for dim in dims if dim not in known]:
            raise ValueError(f"dims has {unknown}, which the model's coords lack.")
        return tuple(known[dim] for dim in dims)
    return tuple((loc if observed is None else observed).shape)


def _checked_lengths(
    name: str, shape: Any, observed: Any, loc: Tensor, family: Family[Any]
) -> tuple[int, ...]:
    lengths = _evaluated(shape)
    if len(lengths) <= family.multivariate or min(lengths) < 1:
        raise ValueError(
            f"A mixture is learnt from many values, but {name} has the shape {lengths}. Give dims, "
            "shape or observed."
        )
    if family.multivariate and lengths[-1] != family.width:
        raise ValueError(
            f"The base is for vectors of {family.width}, which lie along the last axis, but {name} "
            f"has the shape {lengths}."
        )
    if observed is not None and (given := _evaluated(observed.shape)) != lengths:
        raise ValueError(f"observed has the shape {given}, but {name} has {lengths}.")
    given = _evaluated(loc.shape)
    pairs = zip(reversed(given), reversed(lengths), strict=False)
    if len(given) > len(lengths) or any(length not in (1, wanted) for length, wanted in pairs):
        raise ValueError(f"loc has the shape {given}, which does not fit {name}'s {lengths}.")
    return lengths


def _evaluated(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, pt.as_tensor(tuple(shape), dtype="int64").eval(mode="FAST_COMPILE")))


def _columns(family: Family[Any], observed: Table | None, labels: Any) -> Any:
    """The names of a vector's entries."""
    columns = family.prior.columns or (observed.columns if observed is not None else None)
    if columns and labels and set(columns) == set(labels) and tuple(columns) != tuple(labels):
        raise ValueError(f"The columns are {list(columns)}, but dims orders them {list(labels)}.")
    return columns or labels


def _add_density(
    prior: DPMixture, family: Family[Any], name: str, truncation: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, means and scales of ``Parameters``."""
    component = add_dim(f"{name}_component", range(truncation))
    features = tuple(add_dim(f"{name}_{dim}", labels) for dim, labels in family.coords.items())
    weights, variables = add_weights(prior, truncation, component), variables_for(prior.base)
    normal = variables.likelihood(**variables.unknowns((component,), features))[1]
    if family.multivariate:
        mu = normal["mu"]
        scale = normal["chol"] if "chol" in normal else pt.linalg.cholesky(normal["cov"])
        variances = (scale**2).sum(axis=-1)
    else:
        mu, scale = (pt.broadcast_to(normal[key], (truncation,)) for key in ("mu", "sigma"))
        variances = scale**2
    mean = pm.Deterministic("mean", weights @ mu, dims=features[:1] or None)
    sd = pt.sqrt(weights @ (variances + (mu - mean) ** 2))
    pm.Deterministic("sd", sd, dims=features[:1] or None)
    return weights, mu, scale
