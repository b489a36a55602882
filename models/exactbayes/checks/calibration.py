"""Simulation-based calibration: is a sampler right, where no exact answer can say?"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import probability, whole
from .._types import Data, Seed
from .._warnings import ConvergenceWarning, DataWarning
from .calibration_report import CalibrationReport, judge_ranks
from .experiments import Experiment, experiment_for
from .ranks import Rank, rank_among
from .refit import Refit
from .replicates import run_replicates

#: When this many simulations raise before any works, the fault is in ``fit`` and not in the data.
_PATIENCE = 10


def calibrate(
    prior: Any,
    n_obs: int,
    fit: Callable[..., Any],
    *,
    simulations: int = 200,
    draws: int | None = None,
    tune: int | None = None,
    false_alarm: float = 0.01,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    **facts: Data,
) -> CalibrationReport:
    """Draw θ from the prior and y given θ, fit y, and rank θ among the draws. Then repeat.

    If the draws come from p(θ | y), the ranks are uniform, for each unknown and for the log
    likelihood. Draws are thinned to their effective number, and ties are broken at random.

    ``fit`` is a factory, whose model is compiled once, or any function from data to draws. It gets
    ``y``, and whichever it takes of ``prior``, ``random_seed``, ``draws``, ``tune`` and the
    ``facts`` (``trials``, ``exposure``, ``edges``). One seed gives the same report on any
    ``executor``. ``arviz.plot_ecdf_pit(report.idata)`` draws the ranks.

    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=1, noise_sd=2)
    >>> def ignore_the_data(y, random_seed):
    ...     return prior.draw(100, random_seed=random_seed)
    >>> report = eb.calibrate(prior, 20, ignore_the_data, simulations=50, random_seed=1)
    >>> report.table["verdict"].to_dict()
    {'mu': 'pass', 'log_likelihood': 'fail'}
    """
    simulations = whole("simulations", simulations)
    false_alarm, rng = probability("false_alarm", false_alarm), np.random.default_rng(random_seed)
    experiment = experiment_for(prior, whole("n_obs", n_obs), facts)
    lengths = {
        name: whole(name, value, minimum)
        for name, value, minimum in (("draws", draws, 1), ("tune", tune, 0))
        if value is not None
    }
    refit = Refit(fit, prior, facts, lengths, example=experiment.simulate(rng)[1])
    with _without_routine_warnings(), closing(refit):
        outcomes = run_replicates(
            [_Simulation(experiment, refit)] * simulations,
            random_seed=rng,
            executor=executor,
            label="Calibrating",
            progressbar=progressbar,
            patience=_PATIENCE,
        )
    return judge_ranks(outcomes, false_alarm, n_obs)


@dataclass(frozen=True)
class _Simulation:
    experiment: Experiment
    refit: Refit

    def __call__(self, seed: int) -> dict[str, Rank]:
        rng = np.random.default_rng(seed)
        truth, y = self.experiment.simulate(rng)
        with _without_routine_warnings():
            # With the data's own seed, the fit would replay the numbers that made the truth.
            result = self.refit(y, seed ^ 1)
        quantities = self.experiment.quantities(truth, y, result)
        return {name: rank_among(draws, value, rng) for name, (value, draws) in quantities.items()}


@contextmanager
def _without_routine_warnings() -> Iterator[None]:
    """The report judges mixing over all the fits, and odd data sets are meant to occur."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataWarning)
        yield
