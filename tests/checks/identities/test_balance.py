import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import made_up_chains as chains
from exactbayes.checks.identities import balance
from exactbayes.checks.identities.mixing import ess_of_means, mixing_of_each

LOGS = st.lists(st.floats(-8, 8) | st.just(-np.inf), min_size=2, max_size=12)


def terms_on_lattice(logs, step, region):
    """Every term at every point of a lattice, where a sum is the exact expectation."""
    padded, at = np.pad(logs, step, constant_values=-np.inf), np.flatnonzero(np.isfinite(logs))
    up, down = (balance.imbalances(padded[at + step + s] - logs[at]) for s in (step, -step))
    terms = balance.flow_terms(up[None, None, None], down[None, None, None])
    terms["tail"] = balance.net_inflow(up, down, at + step / 2 < region, at - step / 2 < region)
    return at, terms


@given(LOGS.filter(lambda logs: max(logs) > -np.inf), st.integers(1, 3), st.floats(0, 12))
def test_every_flow_balances_under_any_distribution(logs, step, region):
    logs = np.array(logs)
    at, terms = terms_on_lattice(logs, step, region)
    for each in terms.values():
        assert each.values.ravel() @ special.softmax(logs[at]) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("statistic", "tilt"),
    [
        ("location", lambda x: x),
        ("spread", lambda x: x**2),
        ("skew", lambda x: np.clip(x, -3, 3) ** 3 - 3 * x),
        ("tail", lambda x: x < -2),
    ],
)
def test_each_flow_is_upset_by_its_own_fault(statistic, tilt):
    x = np.linspace(-6, 6, 121)
    terms = terms_on_lattice(-(x**2) / 2, 14, 40)[1]
    for sign in (-1, 1):
        wrong = special.softmax(-(x**2) / 2 + 0.05 * sign * tilt(x))
        assert sign * terms[statistic].values.ravel() @ wrong > 1e-4


@pytest.mark.parametrize("run", [chains.independent, chains.autoregressive, chains.sticky])
def test_p_values_of_skewed_terms_are_no_smaller_than_uniform(run, rng):
    length = 250 if run is chains.independent else 2000
    x = run((4 * 300, length), rng).reshape(300, 1, 4, length)
    up, down = (balance.imbalances(-step * x - step**2 / 2) for step in (1.4, -1.4))
    terms, ess = balance.flow_terms(up, down), np.full(300, 400.0)
    p_values = np.concatenate([balance.tested(each, ess)["p_value"] for each in terms.values()])
    # Three binomial sds above the 45 and 9 that are expected.
    assert (p_values < 0.05).sum() <= 65
    assert (p_values < 0.01).sum() <= 18
    planted = balance.FlowTerms(terms["location"].values + 0.1)
    assert (balance.tested(planted, ess)["p_value"] < 0.01).mean() > 0.9


def test_a_rare_event_that_no_draw_met_is_no_evidence_unless_it_is_not_so_rare():
    values = np.ones((2, 4, 1000)) * np.array([1e-4, 0.02])[:, None, None]
    rare, missed = balance.tested(balance.FlowTerms(values), np.full(2, 4000.0))["p_value"]
    assert rare > 0.3
    assert missed < 1e-10


def test_terms_that_were_not_computed_may_hold_the_balance(rng):
    values = rng.uniform(-0.5, 0.5, (1, 4, 1000)) + 0.05
    assert balance.tested(balance.FlowTerms(values), np.array([4000.0]))["z"][0] > 8
    values[:, :, ::15] = np.nan
    assert balance.tested(balance.FlowTerms(values), np.array([4000.0]))["z"][0] == 0


def test_mixing_is_as_arviz_has_it(rng):
    series = np.array(
        [
            chains.independent((4, 1001), rng),
            np.exp(chains.autoregressive((4, 1001), rng, 0.7)),
            chains.sticky((4, 1001), rng, 0.6) + np.array([[0], [0], [0], [0.3]]),
            chains.autoregressive((4, 1001), rng, 0.5) * np.array([[1], [1], [1], [1.5]]),
            chains.autoregressive((4, 1001), rng, 0.6).round(),
        ]
    )
    ess, r_hat = mixing_of_each(series)
    bulk = np.array([az.ess(each) for each in series])
    tail = [az.ess(each, method="tail", prob=0.05) for each in series[:-1]]
    np.testing.assert_allclose(ess, np.minimum(bulk, [*tail, np.inf]), rtol=0.05)
    np.testing.assert_allclose(r_hat, [az.rhat(each) for each in series], atol=3e-4)
    means = [az.ess(each, method="mean") for each in series]
    np.testing.assert_allclose(ess_of_means(series), means, rtol=0.05)
    assert np.isnan(mixing_of_each(1.0 * (series[:1] > 2))).all()
