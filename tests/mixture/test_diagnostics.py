"""The verdict: what it says of made-up tables, and that stuck chains cannot pass it."""

import numpy as np
import pandas as pd
import pytest

import exactbayes as eb
from exactbayes.mixture.diagnostics import MixingVerdict, SeparateModes, diagnose
from exactbayes.mixture.draws import Draws
from exactbayes.mixture.kernels.chain import ChainState
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from mixture_cases import GALAXY_PRIOR, start_of


def table(*slow):
    rows = ["entropy", "density", "large_clusters"]
    return pd.DataFrame({"ess": [50 if row in slow else 2000 for row in rows], "r_hat": 1.0}, rows)


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        (
            MixingVerdict(table("entropy"), 4, 100),
            "agree on the density .* and on the number and sizes",
        ),
        (
            MixingVerdict(table("large_clusters"), 4, 100),
            "agree on the density where most rows lie: ",
        ),
        (MixingVerdict(table("density"), 4, 100), "do agree on the number and sizes"),
        (MixingVerdict(table("density", "large_clusters"), 4, 100), "Trust none"),
        (MixingVerdict(table("entropy"), 1, 100), "Trust none"),
        (MixingVerdict(table(), 4, 100, SeparateModes([20, 3], 0.1)), "about 3 and 20 clusters"),
    ],
)
def test_the_summary_and_the_warning_say_the_same(verdict, words):
    with pytest.warns(eb.ConvergenceWarning, match=words) as caught:
        verdict.warn_unless_converged()
    heading, reason = str(verdict).split(": ", 1)
    assert heading == "Not converged"
    assert reason in str(caught[0].message)


def test_agreement_takes_several_chains_and_enough_jumps():
    assert str(MixingVerdict(table(), 4, 1000, SeparateModes([20, 3], 0.1))) == "The chains agree."
    assert "cannot show convergence" in str(MixingVerdict(table(), 1, 1000))


@pytest.mark.parametrize("stuck", [False, True])
def test_a_chain_that_joins_two_groups_is_seen_in_the_density_and_the_clusters(stuck, rng):
    """With the labels held, draws are independent: R-hat is over 1.01 with a chance under 1e-4."""
    groups = np.arange(600) % 3
    target, _ = start_of(GALAXY_PRIOR, groups + 0.1 * rng.normal(size=600))
    plan = CollapsedPlan(1, 0, hold_labels=True)
    runs = [
        Runner.advance(ChainState.start(target, labels, rng), target, plan, 1000, 1000)[1]
        for labels in (groups, groups, groups, np.minimum(groups, 1) if stuck else groups)
    ]
    draws = Draws.of(target.base, target.law, runs, 1000)
    r_hats = diagnose({}, draws, target.rows)["r_hat"]
    assert (r_hats > 1.01).to_dict() == {"density": stuck, "large_clusters": stuck}
