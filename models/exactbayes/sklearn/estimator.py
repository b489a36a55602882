"""What the estimators share: scikit-learn's rules for input, and the fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.data import as_array, frame_for
from .._core.labels import library_of
from .._core.types import Data
from ..mixture.converging import TIME_LIMIT
from ..mixture.fit import MixtureFit
from ..mixture.fit_mixture import fit_mixture
from ..mixture.prior import MixturePrior


class MixtureEstimator(BaseEstimator):  # type: ignore[misc]
    mixture_: MixtureFit

    def __init__(
        self,
        *,
        prior: MixturePrior | None = None,
        draws: int | None = None,
        tune: int | None = None,
        time_limit: float | None = TIME_LIMIT,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.draws, self.tune, self.chains = prior, draws, tune, chains
        self.time_limit, self.n_jobs, self.random_state = time_limit, n_jobs, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_mixture(self, X: Data) -> None:
        self.mixture_ = fit_mixture(
            self._validated(X, fitting=True),
            self.prior,
            draws=self.draws,
            tune=self.tune,
            time_limit=self.time_limit,
            chains=self.chains,
            cores=effective_n_jobs(self.n_jobs),
            missing="impute",
            random_seed=self._seed(),
            progressbar=False,
        )

    def _new_rows(self, X: Data) -> Data:
        check_is_fitted(self, "mixture_")
        return self._validated(X, fitting=False)

    def _validated(self, X: Data, *, fitting: bool) -> Data:
        """An array of floats, or a DataFrame with its names and categories as they are."""
        rules = {"reset": fitting, "ensure_min_samples": 2 if fitting else 1}
        if not _is_table(X):
            return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **rules)
        frame, _ = frame_for(X, "X", None if fitting else self.mixture_.prior.base.columns)
        # scikit-learn would cast all the columns to one dtype, so it sees only a table of the same
        # shape. It takes names only if all are text.
        outline = frame.isna()
        named = all(type(name) is str for name in frame.columns)
        validate_data(self, outline if named else outline.to_numpy(), dtype=None, **rules)
        return frame

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))


def _is_table(X: Data) -> bool:
    """Whether its columns have names or labels, which an array of floats would lose."""
    if sparse.issparse(X):
        return False
    if isinstance(X, Mapping):
        return True
    if library_of(X) in ("pandas", "polars", "xarray") or hasattr(X, "iloc"):
        return len(X.shape) == 2
    array = as_array(X)
    if array.dtype.names is not None:
        return True
    labelled = array.dtype.kind == "O" and any(isinstance(x, str | bool) for x in array.flat)
    return array.ndim == 2 and (labelled or array.dtype.kind == "b")
