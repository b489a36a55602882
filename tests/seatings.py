"""Every partition of a few customers, and a test that draws follow a law on them."""

from collections import Counter
from fractions import Fraction

import pandas as pd
from scipy import stats

#: The chance that right draws fail one test.
FALSE_ALARM = 1e-4


def seatings(n):
    """Each partition once, with its tables numbered in order of first appearance."""
    if n == 0:
        return [()]
    return [(*s, table) for s in seatings(n - 1) for table in range(max(s, default=-1) + 2)]


def chance_of(seating, concentration, discount=0):
    """Customer by customer, in exact arithmetic."""
    alpha, d, chance = Fraction(concentration), Fraction(discount), Fraction(1)
    for i in range(1, len(seating)):
        before = seating[:i]
        size = before.count(seating[i])
        chance *= (size - d if size else alpha + d * len(set(before))) / (alpha + i)
    return float(chance)


def follows_restaurant(sequences, concentration, discount=0):
    seen = Counter(tuple(pd.factorize(values)[0].tolist()) for values in sequences)
    every = seatings(len(sequences[0]))
    expected = [len(sequences) * chance_of(s, concentration, discount) for s in every]
    return stats.chisquare([seen[s] for s in every], expected).pvalue > FALSE_ALARM
