"""Runs every test on some draws, within about the work that sampling them took."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...graph.reading.model import Variable
from ...solver.progress import OPERATIONS_A_SECOND
from .conditionals import conditional_tests
from .densities import JointDensity, MarginalDensity, RowDensity, marginal_density
from .jumps import jump_tests
from .ridges import ridge_tests
from .sample import UnconstrainedDraws

#: Conditionals and ridges each make as many moves as fit in so many operations, within limits.
#: A move is two evaluations a draw, where NUTS takes 15 to 2,000 gradients with its tuning.
_EFFORT = OPERATIONS_A_SECOND
_FEWEST_MOVES, _MOST_MOVES = 5, 32
#: Of the false alarms. Arbitrary.
_SHARES = {"conditionals": 0.6, "ridges": 0.3, "jumps": 0.1}


@dataclass(frozen=True)
class Examination:
    """The draws and the densities that they are held to."""

    draws: UnconstrainedDraws
    joint: JointDensity
    #: None if nothing can be integrated out at a cost that is worth it.
    marginal: MarginalDensity | None
    moves: int

    @classmethod
    def of(cls, draws: UnconstrainedDraws, joint: JointDensity) -> "Examination":
        def affordable(target: RowDensity) -> float:
            return _EFFORT / (2 * len(draws.rows) * target.cost)

        moves = int(np.clip(affordable(joint), _FEWEST_MOVES, _MOST_MOVES))
        marginal = marginal_density(joint)
        if marginal:
            anchors = min(marginal.density.dimension, moves)
            # It may cost what the joint density would have, for all the moves.
            is_cheap = (
                anchors * marginal.cost <= moves * joint.cost or affordable(marginal) >= anchors
            )
            marginal = marginal if is_cheap else None
        return cls(draws, joint, marginal, moves)

    def without_jacobians(self, variables: Sequence[Variable]) -> "Examination":
        """As if the model's density lacked them."""
        marginal = self.marginal
        if marginal and set(variables) <= set(marginal.variables):
            marginal = MarginalDensity(marginal.density, self.joint.layout, variables)
        else:
            marginal = None
        return Examination(
            self.draws, JointDensity(self.joint.graph, variables), marginal, self.moves
        )

    def table(self, variables: list[Variable], false_alarm: float) -> pd.DataFrame:
        """A row for each test. Its p-value is divided by its share of the false alarms.

        That is Bonferroni's correction with weights (Genovese, Roeder and Wasserman 2006).
        """
        draws, targets = self.draws, [target for target in (self.marginal, self.joint) if target]

        def corrected(table: pd.DataFrame, kind: str) -> pd.DataFrame:
            shares = _SHARES[kind] * table.pop("share")
            return table.assign(p_value=np.minimum(table["p_value"] / shares, 1))

        ridges = ridge_tests(targets, draws, variables, self.moves)
        jumps = jump_tests(self.joint, draws, variables, self.moves // 2)
        tables = [corrected(t, "ridges") for t in ridges] + [corrected(t, "jumps") for t in jumps]
        for table in conditional_tests(self.joint, draws, variables, self.moves):
            tables.append(corrected(table, "conditionals"))
            if (tables[-1]["p_value"] < false_alarm).any():
                break
        table = pd.concat(tables, ignore_index=True)
        return table.reindex(columns=table.columns.union(["mobility", "partner"], sort=False))
