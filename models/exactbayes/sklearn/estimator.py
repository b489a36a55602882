"""What the estimators share: scikit-learn's rules for input, and the fit."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.types import Data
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
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.draws, self.tune, self.chains = prior, draws, tune, chains
        self.n_jobs, self.random_state = n_jobs, random_state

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
        frame = isinstance(X, pd.DataFrame)
        checked = validate_data(
            self,
            X,
            reset=fitting,
            dtype=None if frame else np.float64,
            ensure_all_finite=False if frame else "allow-nan",
            ensure_min_samples=2 if fitting else 1,
        )
        return X if frame else checked

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))
