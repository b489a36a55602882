"""A block, an operation, a kernel and a family, added as docs/maintainers/architecture.md says."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.graph.node import Curve, Program, by_point, split
from exactbayes.graph.operations.elementwise import ELEMENTWISE, Elementwise, elementwise
from exactbayes.mixture.driver import MarkovKernel, Tuning
from exactbayes.mixture.kernels import choice
from exactbayes.mixture.kernels.chains import Chains
from exactbayes.mixture.kernels.collapsed.kernel import CollapsedKernel
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.starts import coarse_starts
from exactbayes.solver import plan
from exactbayes.solver.blocks.block import Block, BlockDraws, Conditional, Part
from mixture_cases import case
from solver_cases import solved


def test_an_operation_gets_its_proofs_from_one_record(monkeypatch):
    def write():
        pm.Potential("tilt", -pt.erfcx(pm.Normal("a", shape=4)))

    record = Elementwise("erfcx", special.erfcx, curve=Curve(bend=1, direction=-1))
    monkeypatch.delitem(ELEMENTWISE, "erfcx")
    assert not solved(write).is_proved
    monkeypatch.setitem(ELEMENTWISE, "erfcx", record)
    assert solved(write).is_proved


@dataclass(frozen=True)
class WeightedGammaPart(Part):
    """log p = shape × u − rate × exp(u), drawn from a Gamma of half the rate."""

    @classmethod
    def recognise(cls, variables, terms):
        u = variables[0].unknown
        return cls(variables, terms) if set(terms) == {u, elementwise("exp", u)} else None

    def block(self, graph):
        return WeightedGammaBlock(self)


class WeightedGammaBlock(Block):
    description, cost, width, is_weighted = "weighted Gamma draws", 100, 1, True

    def given(self, outer, points):
        (u,) = self.unknowns
        weights = Program(self.part.terms[x] for x in (u, elementwise("exp", u)))(outer)
        shape, minus_rate = (by_point(x, points)[:, None] for x in weights)
        return WeightedGamma(u, shape, -minus_rate)


class WeightedGamma(Conditional):
    weight = 1

    def __init__(self, u, shape, rate):
        self.u, self.shape, self.rate = u, shape, rate
        self.centre = split(np.log(shape / rate), [u])
        self.log_normaliser = (special.gammaln(shape) - shape * np.log(shape) + shape).ravel()

    def draw(self, uniforms):
        shape, rate = self.shape, self.rate
        x = stats.gamma.ppf(uniforms, shape, scale=2 / rate)
        log_ratio = shape * np.log(x * rate / shape) - rate * x + shape
        log_weights = self.weight * (shape * np.log(2) - rate * x / 2)
        return BlockDraws(split(np.log(x), [self.u]), log_ratio[..., 0], log_weights[..., 0])


def rate_with_an_unknown_prior():
    pm.Poisson("y", pm.Gamma("lam", 2, pm.LogNormal("b", 0, 0.5)), observed=[1, 2])


def mean_by_quadrature():
    def moment(b, power):
        return stats.lognorm.pdf(b, 0.5) * b**2 / (b + 2) ** 5 * (5 / (b + 2)) ** power

    return integrate.quad(moment, 0, 50, 1)[0] / integrate.quad(moment, 0, 50, 0)[0]


@pytest.mark.parametrize("weight", [1, 0])
def test_a_block_may_return_weighted_draws(weight, monkeypatch):
    monkeypatch.setattr(plan, "KINDS", [WeightedGammaPart])
    monkeypatch.setattr(WeightedGamma, "weight", weight)
    solution, mean = solved(rate_with_an_unknown_prior), mean_by_quadrature()
    assert "lam by weighted Gamma draws" in solution.method
    lam, drawn = solution.marginals()["lam"], solution.draw(random_seed=1)["posterior"]["lam"]
    # Without its weights, the block is a planted error that both tests must see.
    assert (abs(lam.mean() - mean) < lam.error * lam.std() < 0.02) == weight
    assert (abs(drawn.mean() - mean) < 4 * stats.sem(drawn, axis=None)) == weight


class ScanPlan(NamedTuple):
    thin: int


class ScanKernel(MarkovKernel):
    """Gibbs scans alone."""

    plan_type = ScanPlan

    def start(self, launch):
        states = coarse_starts(self.target, launch.rng.spawn(launch.n_chains))
        chains = Chains(self.target, states, self.advance, launch.workers, launch.report)
        return Tuning(chains, ScanPlan(thin=1), length=100, longest=400, most_thin=10)

    @staticmethod
    def advance(state, target, plan, draws, keep_every=0, watch=None):
        scans = CollapsedPlan(plan.thin, proposals=0)
        return Runner.advance(state, target, scans, draws, keep_every, watch)

    def resume(self, last, made, chain):
        return CollapsedKernel(self.target).resume(last, made, chain)


def test_a_kernel_is_warmed_up_run_saved_and_extended_by_the_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "CollapsedKernel", ScanKernel)
    prior, y, _ = case("NormalGamma")
    fit = eb.fit_mixture(y, prior, draws=2500, random_seed=1, progressbar=False)
    assert_allclose(fit.similarity(), prior.update(y).similarity(), atol=4 * 0.5 / np.sqrt(2500))
    fit.save(tmp_path / "fit.nc")
    longer = eb.MixtureFit.load(tmp_path / "fit.nc").extend(10, progressbar=False)
    assert longer._sampling.plan.keys() == {"thin"}
    assert_array_equal(longer.label_draws(), fit.extend(10, progressbar=False).label_draws())


@pytest.mark.slow
def test_a_family_from_outside_fits_imputes_and_saves(tmp_path):
    """Numba's cache names the types that it has seen, so this family gets a cache of its own."""
    checks = Path(__file__).parent / "mixture" / "toy_family_checks.py"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", checks],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
