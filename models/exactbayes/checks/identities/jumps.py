"""Holds small variables to the shares of their separate regions, which short steps never cross.

Each draw jumps by the difference between two others (ter Braak 2006). Such a jump leads from one
mode to another, and keeps a sum that must be kept. The two lie one and two fifths of the run
further on, so no two draws use each other, and the terms are uncorrelated.
"""

import numpy as np
import pandas as pd

from ..._numerics.chunks import chunks
from ...graph.reading.model import Variable
from .balance import FlowTerms, imbalances, tested
from .densities import JointDensity
from .sample import UnconstrainedDraws

#: With more elements, a jump is hardly ever taken.
_LARGEST = 12


def jump_tests(
    joint: JointDensity, draws: UnconstrainedDraws, variables: list[Variable], most: int
) -> list[pd.DataFrame]:
    """Of each small variable, and of them all together if they are few.

    Each row has its ``share`` of the false alarms, and the ``mobility`` of its column.
    """
    small = [variable for variable in variables if variable.unknown.size <= _LARGEST]
    # Whole numbers first, since their steps are the likeliest to be stopped.
    small.sort(key=lambda variable: (not variable.is_discrete, variable.unknown.size))
    groups = [draws.layout.columns_of([variable]) for variable in small[:most]]
    if len(small) > 1 and len(together := draws.layout.columns_of(small)) <= _LARGEST:
        groups.append(together)
    if not groups:
        return []

    tables, fifth, at_draws = [], len(draws.tested) // 5, joint(draws.rows)[draws.tested]
    for columns in groups:
        values = draws.rows[np.ix_(draws.tested, columns)]
        jumps = np.roll(values, -fifth, axis=0) - np.roll(values, -2 * fifth, axis=0)
        jumps = np.nan_to_num(jumps, posinf=0, neginf=0)
        logs = np.empty((2, len(jumps)))
        for at in chunks(len(jumps), draws.layout.size):
            rows = draws.rows[draws.tested[at]]
            for side, sign in enumerate((1, -1)):
                rows[:, columns] = values[at] + sign * jumps[at]
                logs[side, at] = np.where(draws.layout.is_in_range(rows), joint(rows), -np.inf)
        up, down = imbalances(logs - at_draws)
        weights = np.tanh(draws.signs[columns] * jumps / draws.sds[columns]).T
        terms = np.where(draws.is_usable[draws.tested], weights * (down - up) / 2, np.nan)
        table = tested(FlowTerms(terms.reshape(-1, *draws.shape)), draws.ess[columns])
        tables.append(
            table.assign(
                statistic="joint jump" if len(set(draws.layout.owners[columns])) > 1 else "jump",
                column=columns,
                variable=[draws.layout.variables[k].name for k in draws.layout.owners[columns]],
                share=1 / (len(groups) * len(columns)),
                mobility=np.nanmean((jumps.T != 0) * (1 + (up + down) / 2), axis=1),
            )
        )
    return tables
