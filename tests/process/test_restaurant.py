import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import exactbayes as eb
from seatings import chance_of, follows_restaurant, seatings

SETTINGS = [(1.7, 0), (1e-6, 0), (1e6, 0), (0.6, 0.3), (0, 0.5), (-0.7, 0.8), (1e6, 0.8)]


def restaurant(concentration, discount=0):
    return eb.ChineseRestaurant(concentration=concentration, discount=discount)


def expected_tables(n, concentration, discount):
    tables = 1.0
    for seated in range(1, n):
        tables += (concentration + discount * tables) / (concentration + seated)
    return tables


@pytest.mark.parametrize(("concentration", "discount"), SETTINGS)
def test_probabilities_match_enumeration(concentration, discount):
    every, place = seatings(6), restaurant(concentration, discount)
    chances = np.array([chance_of(s, concentration, discount) for s in every])
    np.testing.assert_allclose(np.exp([place.log_prob(s) for s in every]), chances, rtol=1e-12)
    by_count = np.bincount([max(s) + 1 for s in every], chances)
    np.testing.assert_allclose(place.n_clusters(6).pmf(np.arange(7)), by_count, rtol=1e-12)
    after = [chance_of((0, 1, 0, 2, t), concentration, discount) for t in range(4)]
    np.testing.assert_allclose(place.predict([7, 3, 7, 5]), after / np.sum(after), rtol=1e-12)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b"],
        [("x", 1), ("x", 2), ("x", 1)],
        [1, "1", 1.0],
        (frozenset("ab"), 3, frozenset("ba")),
        np.array([[9], [2], [9]]),
        pd.Categorical(["b", "a", "b"], categories=["unused", "a", "b"]),
        pd.Series([9, 2, 9], dtype="Int64"),
        pd.DataFrame({"day": pd.to_datetime(["2020-02-02", "2020-01-01", "2020-02-02"])}),
        pl.Series(["b", "a", "b"]),
        pl.DataFrame({"dish": ["b", "a", "b"]}),
    ],
)
def test_labels_of_any_kind_keep_their_order_of_appearance(labels):
    np.testing.assert_allclose(restaurant(3).predict(labels), [2 / 6, 1 / 6, 3 / 6])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None, np.nan], "2 missing .* position 1"),
        (np.ma.masked_array([1, 2, 3], [0, 0, 1]), "1 missing .* position 2"),
        ([1, np.inf], "infinite"),
        ([[1, 2], [3, 4]], r"shape \(2, 2\)"),
        ("aab", "a list or a column"),
    ],
)
def test_awkward_labels_are_refused(labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        restaurant(1).log_prob(labels)


def test_an_empty_restaurant():
    place = restaurant(0, 0.5)
    assert place.predict([]).tolist() == [1]
    assert place.log_prob([]) == 0
    assert place.sample(0).shape == (0,)
    assert [place.n_clusters(n).mean() for n in (0, 1)] == [0, 1]


@given(st.lists(st.integers(0, 4), max_size=30), st.randoms(), st.floats(0, 0.9))
def test_order_does_not_matter(labels, random, discount):
    place, shuffled = restaurant(0.7, discount), random.sample(labels, len(labels))
    tables = pd.factorize(np.array(shuffled))[0]
    in_turn = sum(np.log(place.predict(tables[:i])[table]) for i, table in enumerate(tables))
    assert place.log_prob(labels) == pytest.approx(in_turn, abs=1e-10)


def test_both_limits_of_the_concentration(rng):
    assert set(restaurant(1e-9).sample(100, rng)) == {0}
    assert restaurant(1e12).sample(100, rng).tolist() == list(range(100))
    assert restaurant(1e-9).n_clusters(100).pmf(1) == pytest.approx(1, abs=1e-7)
    assert restaurant(1e12).n_clusters(100).pmf(100) == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize(("concentration", "discount"), [(1.7, 0), (0.6, 0.3), (-0.3, 0.8)])
def test_draws_follow_the_law_and_no_other(concentration, discount, rng):
    place = restaurant(concentration, discount)
    draws = [place.sample(5, rng) for _ in range(8000)]
    assert all(np.array_equal(draw, pd.factorize(draw)[0]) for draw in draws[:100])
    assert follows_restaurant(draws, concentration, discount)
    assert not follows_restaurant(draws, concentration, discount + 0.05)


@pytest.mark.parametrize("concentration", [1e-6, 2.5, 4e4, 1e6])
def test_number_of_clusters_among_many_customers(concentration):
    opens = concentration / (concentration + np.arange(100_000))
    count = restaurant(concentration).n_clusters(100_000)
    assert count.mean() == pytest.approx(opens.sum(), rel=1e-11)
    assert count.var() == pytest.approx(np.sum(opens * (1 - opens)), rel=1e-9)


@pytest.mark.parametrize(("concentration", "discount"), SETTINGS[3:])
def test_number_of_clusters_with_a_discount(concentration, discount):
    count = restaurant(concentration, discount).n_clusters(5000)
    assert count.mean() == pytest.approx(expected_tables(5000, concentration, discount), rel=1e-11)


def test_a_vanishing_discount_gives_the_dirichlet_process_far_into_the_tails():
    k = np.arange(1, 150)
    plain, barely = (restaurant(3, d).n_clusters(1000).logpmf(k) for d in (0, 1e-14))
    np.testing.assert_allclose(barely, plain, atol=1e-9)
    assert plain[0] == pytest.approx(np.log(3) + special.betaln(3, 1000))


def test_number_of_clusters_is_a_scipy_distribution(rng):
    count, same = restaurant(2).n_clusters(12), stats.poisson_binom(2 / (2 + np.arange(12)))
    k = [-1, 0, 1, 2.5, 4, 12, 13]
    for method in ("pmf", "cdf", "sf"):
        np.testing.assert_allclose(getattr(count, method)(k), getattr(same, method)(k), atol=1e-14)
    assert count.interval(0.9) == same.interval(0.9)
    assert abs(count.rvs(4000, rng).mean() - same.mean()) < 4 * same.std() / np.sqrt(4000)


@pytest.mark.parametrize("discount", [0, 0.5])
@pytest.mark.parametrize("k", [1.001, 5, 81.99])
def test_concentration_for_expected_clusters(k, discount):
    place = eb.ChineseRestaurant.for_expected_clusters(k, 82, discount=discount)
    assert expected_tables(82, place.concentration, discount) == pytest.approx(k, rel=1e-11)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: restaurant(0), "concentration must be positive"),
        (lambda: restaurant(np.nan), "concentration"),
        (lambda: restaurant(-0.5, 0.5), "concentration must exceed -0.5"),
        (lambda: restaurant(1, 1), "discount"),
        (lambda: restaurant(1).sample(2.5), "n must be a whole number"),
        (lambda: restaurant(1).n_clusters(10**12), "limit of 10,000,000"),
        (lambda: restaurant(1, 0.5).n_clusters(10**6), "limit of 300,000"),
        (lambda: eb.ChineseRestaurant.for_expected_clusters(10, 10), "between 1 and n"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
