"""Fit one model to one fold and score it, whichever library the model comes from."""

import copy
import inspect
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from ..._core.observations import Observations
from ..._core.posterior import Prior
from ..._core.types import Columns, Floats, Ints
from ..._numerics.distributions import as_frozen
from ...density.neighbours import KNNDensity
from ...families.contract import family_of
from ...families.independent import Independent
from ...mixture.cells.kinds import Hurdle, is_discrete_kind
from ...mixture.fit import MixtureFit, verdict_of
from ...mixture.posterior import MixturePosterior


@dataclass(frozen=True, eq=False)
class Fold:
    data: Observations
    #: The rows, each moved within its rounding step.
    moved: Floats
    #: Those steps, by column.
    steps: Floats
    fold_of: Ints
    number: int
    #: Whether the user's data were a vector, rather than a table of one column.
    flat: bool
    #: The names of the columns of ``X``, if it has any.
    covariates: Columns = None

    @property
    def held_out(self) -> Any:
        return self.fold_of == self.number

    @property
    def about_gaps(self) -> dict[str, str]:
        return {"missing": "impute"} if self.data.gaps.any() else {}

    def labelled(self, rows: Floats) -> pd.DataFrame:
        frame = pd.DataFrame(rows, columns=self.data.columns)
        for column, labels in self.data.categories.items():
            codes = np.nan_to_num(rows[:, column], nan=-1).astype(int)
            frame.isetitem(column, pd.Categorical.from_codes(codes, labels))
        return frame

    def row_data(self, rows: Any) -> dict[str, Any]:
        data = self.data[rows]
        if self.covariates is None:
            return data.row_data
        return data.row_data | {"X": pd.DataFrame(data.row_data["X"], data.index, self.covariates)}

    def training(self) -> Any:
        """The other folds' rows, in the form that the user's data had."""
        table, kept = self.data.table, ~self.held_out
        rows = table.values[kept]
        if table.categories:
            frame = self.labelled(rows).set_axis(table.index[kept])
            return frame.iloc[:, 0] if self.flat else frame
        if table.columns is None and not table.indexed:
            return rows[:, 0] if self.flat else rows
        if self.flat:
            return pd.Series(rows[:, 0], table.index[kept], name=(table.columns or [None])[0])
        return pd.DataFrame(rows, table.index[kept], table.columns)


@dataclass(frozen=True, eq=False)
class Scores:
    kind: Literal["density", "mass", "unnormalised"]
    values: Floats
    #: False for a mixture whose chains did not converge.
    converged: bool = True


def require_usable(name: Any, model: Any) -> None:
    # SciPy's fitted estimates can be called too, but give densities rather than fits.
    fitted = isinstance(model, stats.gaussian_kde)
    if fitted or not (callable(model) or _is_estimator(model) or _is_prior(model)):
        raise TypeError(
            f"The model {name!r} is a {type(model).__name__}, which cannot be fitted to each fold. "
            "Pass a function of the data, such as lambda y: KernelDensity(y, bandwidth=0.3)."
        )


def score_fold(model: Any, fold: Fold, seed: int) -> Scores:
    fitted = _fit(model, fold, seed)
    mixture = getattr(fitted, "mixture_", fitted)
    converged = not isinstance(mixture, MixtureFit) or verdict_of(mixture).shortfall <= 1
    counted = _counted(fitted, fold) & ~fold.data.gaps
    fold = replace(fold, moved=np.where(counted, fold.data.y, fold.moved))
    # Users' own objects may have one too. It comes first: a posterior's logpdf is of its unknowns.
    if hasattr(fitted, "predictive"):
        fitted = fitted.predictive(**fold.row_data(fold.held_out))
    scores = _score(as_frozen(fitted), fold)
    if scores.kind == "unnormalised":
        return scores
    values, count = np.asarray(scores.values, dtype=float), int(fold.held_out.sum())
    if values.size != count:
        raise ValueError(f"{count} held-out rows got scores of shape {values.shape}.")
    if not (values < np.inf).all():
        raise ValueError(f"A held-out row got the score {values[~(values < np.inf)][0]}.")
    # As a density, a number's probability is spread over its step.
    spread = counted[fold.held_out] @ np.log(np.where(fold.steps > 0, fold.steps, 1))
    return Scores(scores.kind, values.ravel() - spread * (scores.kind == "density"), converged)


def _counted(fitted: Any, fold: Fold) -> Any:
    """Which cells one of our own tables gives a probability, and so does not take as rounded."""
    fitted = getattr(fitted, "mixture_", fitted)
    if isinstance(fitted, MixturePosterior) and (kinds := fitted.prior.kinds):
        by_name = dict(zip(kinds, kinds.columns, strict=True))
        own = [by_name.get(name) for name in fold.data.columns or kinds]
        discrete = np.array([kind is not None and is_discrete_kind(kind) for kind in own])
        return discrete | ([isinstance(kind, Hurdle) for kind in own] & (fold.data.y == 0))
    prior = fitted.prior.base if isinstance(fitted, MixturePosterior) else fitted
    if not isinstance(prior, Independent):
        return False
    measured = dict(zip(prior.columns or (), family_of(prior).measured, strict=True))
    return np.array([not measured.get(name, True) for name in fold.data.columns or measured])


def _fit(model: Any, fold: Fold, seed: int) -> Any:
    if _is_estimator(model):
        estimator = copy.deepcopy(model)
        if getattr(estimator, "random_state", 0) is None:
            estimator.random_state = seed
        estimator.fit(fold.training() if fold.data.categories else fold.data.y[~fold.held_out])
        return estimator
    options = fold.row_data(~fold.held_out)
    if _is_prior(model):
        return model.update(fold.training(), **options, **fold.about_gaps)
    parameters = inspect.signature(model).parameters
    if "progressbar" in parameters:
        options["progressbar"] = False
    if "missing" in parameters:
        options |= fold.about_gaps
    unset = (None, inspect.Parameter.empty)
    if "random_seed" in parameters and parameters["random_seed"].default in unset:
        options["random_seed"] = seed
    return model(fold.training(), **options)


def _score(fitted: Any, fold: Fold) -> Scores:
    exact, moved = fold.data.y[fold.held_out], fold.moved[fold.held_out]
    # scikit-learn's outlier detectors have score_samples too.
    if isinstance(fitted, KNNDensity) or hasattr(fitted, "decision_function"):
        return Scores("unnormalised", np.empty(0))
    if len(getattr(fitted, "named_steps", ())) > 1:
        raise TypeError(
            "A Pipeline gives the density of its transformed rows, which is not in the data's "
            "units. Transform y first, for all the models alike."
        )
    if isinstance(fitted, stats.gaussian_kde):
        return Scores("density", fitted.logpdf(moved.T))
    if hasattr(fitted, "logpmf") and (fold.data.categories or not hasattr(fitted, "logpdf")):
        return Scores("mass", fitted.logpmf(_as_points(exact, fitted, fold), **fold.about_gaps))
    if hasattr(fitted, "logpdf"):
        return Scores("density", fitted.logpdf(_as_points(moved, fitted, fold), **fold.about_gaps))
    if hasattr(fitted, "score_samples"):
        if hasattr(fitted, "feature_names_in_"):
            named = fold.labelled(moved)[fitted.feature_names_in_]
            return Scores("density", fitted.score_samples(named))
        return Scores("density", fitted.score_samples(moved))
    raise TypeError(
        f"The function returned a {type(fitted).__name__}, which has none of predictive(), logpdf, "
        "logpmf and score_samples."
    )


def _as_points(rows: Floats, fitted: Any, fold: Fold) -> Any:
    """With their names if the fit knows names, in case its function reordered the columns."""
    if fold.data.categories:
        return fold.labelled(rows).squeeze(axis=1)
    if rows.shape[1] == 1:
        return rows[:, 0]
    named = getattr(fitted, "columns", None) is not None and fold.data.columns is not None
    return pd.DataFrame(rows, columns=fold.data.columns) if named else rows


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "score_samples") and not callable(model)


def _is_prior(model: Any) -> bool:
    return isinstance(model, Prior) and not callable(model)
