"""One step for a mixture variable: its mixture given its values, and moves that join the two."""

from typing import NamedTuple

import numpy as np
import pymc as pm

from ...._core.observations import Observations
from ...._core.types import Floats, Ints
from ..stick_chain import State, StickChain
from .blueprint import VariableBlueprint
from .effects import Effects, NormalBase
from .markov_blanket import MarkovBlanket, Point
from .ridges import Ridges, find_ridges, follow_ridges

#: To one step: the updates of the mixture, and after each the rounds of moves on the elements.
#: With more, the unknowns that NUTS samples are the slowest, and gain nothing.
_UPDATES, _ROUNDS = 2, 3
#: The steps of tuning at which ridges are looked for, and how many the step sizes average over.
_SEARCHES, _MEMORY = (0, 10, 30, 100, 300), 30


class VariableState(NamedTuple):
    sticks: State
    steps: int
    information: Floats
    ridges: Ridges | None


class VariableChain:
    """Like a ``StickChain``, it leaves the state and the generator to its caller."""

    def __init__(self, model: pm.Model, blueprint: VariableBlueprint) -> None:
        self._model, self._blueprint = model.root, blueprint
        self._blanket, self._width = MarkovBlanket(model, blueprint), blueprint.family.width
        self._base = None if blueprint.family.multivariate else NormalBase.of(blueprint.prior.base)
        self._owners: Ints | None = None
        #: Whether it samples the variable itself. If not, PyMC does.
        self.moves_variable = False

    def prepare(self, point: Point) -> None:
        """Settle which moves apply, and compile them once rather than in every worker."""
        if self._base is None:
            return
        self.moves_variable = self._blanket.owners(point) is not None
        self._blanket.values_and_rest(point)
        if self._blanket.name and (self.moves_variable or self._blanket.neighbours):
            self._blanket.likelihood(point)

    def start(self, point: Point, rng: np.random.Generator) -> VariableState:
        """The model's data may have changed since the last chain."""
        blueprint, rows = self._blueprint, self._rows(point)
        if not np.isfinite(rows).all():
            raise ValueError(
                f"{blueprint.name} or its loc has gaps, or is not finite at the start."
            )
        if self.moves_variable:
            self._owners = self._blanket.owners(point)
            if self._owners is None:
                raise ValueError(
                    f"With the new data, some term depends on several elements of {blueprint.name}."
                    " Make a new MixtureGibbs."
                )
        self._sticks = StickChain(blueprint.prior, Observations(rows), blueprint.truncation)
        return VariableState(self._sticks.start(rng), 0, np.zeros(len(rows)), None)

    def advance(
        self, state: VariableState, point: Point, tuning: bool, rng: np.random.Generator
    ) -> tuple[VariableState, Point]:
        sticks, steps, information, ridges = state
        with np.errstate(all="ignore"):  # a proposal that overflows is refused
            self._sticks.set_values(self._rows(point))
            sticks = self._sticks.advance(sticks, rng)
            if self._base is None:
                return state._replace(sticks=sticks), point
            if ridges is None or (tuning and steps in _SEARCHES):
                unit = float(np.median(self._base.mu_and_sd(sticks.atoms)[1][sticks.labels]))
                ridges = find_ridges(self._blanket, point, self._owners, unit)
            for update in range(_UPDATES):
                if update > 0:
                    self._sticks.set_values(self._rows(point))
                    sticks = self._sticks.regroup(sticks.labels, sticks.concentration)
                if self.moves_variable:
                    # The first estimates come from far out, and are soon forgotten.
                    weight = (update == 0 and tuning) / min(1 + steps / 10, _MEMORY)
                    sticks, point, information = self._move_elements(
                        sticks, point, information, weight, rng
                    )
                if len(ridges.slopes):
                    mu, sd = self._base.mu_and_sd(sticks.atoms)
                    point, mu = follow_ridges(
                        ridges, self._blanket, self._base, point, sticks.labels, mu, sd, rng
                    )
                    sticks = sticks._replace(atoms=self._base.atoms(mu, sd))
        return VariableState(sticks, steps + 1, information, ridges), point

    def _move_elements(
        self,
        sticks: State,
        point: Point,
        information: Floats,
        weight: float,
        rng: np.random.Generator,
    ) -> tuple[State, Point, Floats]:
        """``information`` moves by ``weight`` towards a new estimate."""
        base, name, owners = self._base, self._blanket.name, self._owners
        assert base is not None
        assert name is not None
        assert owners is not None
        variable, values = point[name], self._rows(point)[:, 0]
        loc, n = variable.ravel() - values, len(values)

        def at(values: Floats) -> Point:
            return point | {name: (values + loc).reshape(variable.shape).astype(variable.dtype)}

        def log_likelihood(values: Floats) -> Floats:
            return np.bincount(owners, self._blanket.likelihood(at(values)), n + 1)[:n]

        effects = Effects(base, log_likelihood, values, information, rng)
        effects.labels, (effects.mu, effects.sd) = sticks.labels, base.mu_and_sd(sticks.atoms)
        if weight:
            effects.information = information + weight * (effects.curvature() - information)
        weights = np.exp(sticks.log_weights)
        for _ in range(_ROUNDS):
            effects.redraw(weights)
            effects.walk()
            effects.carry()
        sticks = sticks._replace(atoms=base.atoms(effects.mu, effects.sd), labels=effects.labels)
        return sticks, at(effects.values), effects.information

    def _rows(self, point: Point) -> Floats:
        blanket = self._blanket
        values = blanket.values(point) if self._base is None else blanket.values_and_rest(point)[0]
        return np.array(values).reshape(-1, self._width)
