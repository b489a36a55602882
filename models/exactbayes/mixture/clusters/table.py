"""A table's clusters: any number of Normal, count and categorical blocks, with gaps.

The blocks are data rather than types, so one compiled sweep serves every mix of columns. Each is
scored by its own compiled family, on a copy of the row in which its columns stand together.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import inlined, subroutine
from ..._numerics.lanes import Lanes
from ...families.conjugate import Conjugate
from .beta_binomial import BetaBinomialClusters
from .categorical import CategoricalClusters
from .gamma_poisson import GammaPoissonClusters
from .interface import Learnt, Offsets
from .normal_gamma import NormalGammaClusters
from .normal_gaps import count_gaps, fill_in, log_likelihood_of_known, log_predictive_of_known
from .table_layout import Joints, joint_at, lay_out, pack_blocks, unpack_blocks


class TableClusters(NamedTuple):
    """A block that is all gaps in a row drops out.

    Any other gap in a block with a covariance can be scored, but must be drawn to be absorbed.
    """

    at: Offsets
    n_cache: int
    #: Where each column of the copy stands in the row.
    order: Ints
    #: Where each block's state starts and ends, in the order of the prior's blocks.
    spans: Ints
    joints: Joints
    #: All the other Normal columns together.
    diagonal: NormalGammaClusters
    #: Each block's ``Offsets``.
    poissons: Ints
    binomials: Ints
    categorical: CategoricalClusters
    # Scratch: the copies of a row, a batch and the floor, and room for ``normal_gaps``.
    row: Floats
    batch: Floats
    floor: Floats
    for_gaps: Floats

    @classmethod
    def build(cls, base: Conjugate, n: int) -> Self:
        return cls(**lay_out(base, n))

    def pack(self, posteriors: Conjugate) -> Floats:
        return pack_blocks(self, posteriors)

    def unpack(self, base: Conjugate, states: Floats) -> Conjugate:
        return unpack_blocks(self, base, states)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        _absorb(self, cluster, row, sign)

    def merge(self, cluster: Floats, other: Floats, base: Floats) -> None:
        self.diagonal.merge(cluster, other, base)
        self.categorical.merge(cluster, other, base)
        for block in range(len(self.joints.df)):
            joint_at(self.joints, block).merge(cluster, other, base)
        for block in range(len(self.poissons)):
            _poisson(self.poissons, block).merge(cluster, other, base)
        for block in range(len(self.binomials)):
            _binomial(self.binomials, block).merge(cluster, other, base)

    def refresh(self, cluster: Floats) -> None:
        _refresh(self.joints, self.diagonal, cluster)

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        return _log_predictive(self, cluster, batch, own)

    def log_evidence(self, cluster: Floats, base: Floats) -> float:
        total = self.diagonal.log_evidence(cluster, base)
        total += self.categorical.log_evidence(cluster, base)
        for block in range(len(self.joints.df)):
            total += joint_at(self.joints, block).log_evidence(cluster, base)
        for block in range(len(self.poissons)):
            total += _poisson(self.poissons, block).log_evidence(cluster, base)
        for block in range(len(self.binomials)):
            total += _binomial(self.binomials, block).log_evidence(cluster, base)
        return total

    def log_row_term(self, row: Floats) -> float:
        _copy_row(self.order, row, self.row)
        total = 0.0
        for block in range(len(self.poissons)):
            if not np.isnan(self.row[self.poissons[block, 0]]):
                total += _poisson(self.poissons, block).log_row_term(self.row)
        for block in range(len(self.binomials)):
            if not np.isnan(self.row[self.binomials[block, 0]]):
                total += _binomial(self.binomials, block).log_row_term(self.row)
        return total

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        self.diagonal.draw(cluster, rng)
        self.categorical.draw(cluster, rng)
        for block in range(len(self.joints.df)):
            joint_at(self.joints, block).draw(cluster, rng)
        for block in range(len(self.poissons)):
            _poisson(self.poissons, block).draw(cluster, rng)
        for block in range(len(self.binomials)):
            _binomial(self.binomials, block).draw(cluster, rng)

    def log_likelihood(self, cluster: Floats, batch: Floats) -> Lanes:
        return _log_likelihood(self, cluster, batch)

    def draw_gaps(self, cluster: Floats, row: Floats, rng: np.random.Generator) -> None:
        for column in range(len(self.order)):
            lanes.store(self.batch, column, lanes.splat(row[self.order[column]]))
        for block in range(len(self.joints.df)):
            fill_in(joint_at(self.joints, block), cluster, self.batch, self.for_gaps, rng)
        for column in range(len(self.order)):
            row[self.order[column]] = self.batch[column, 0]

    def learn(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        _copy_row(self.order[: len(self.floor)], floor, self.floor)
        self.diagonal.learn(clusters, self.floor[self.diagonal.at.column :], rng)
        for block in range(len(self.joints.df)):
            joint = joint_at(self.joints, block)
            joint.learn(clusters, self.floor[joint.at.column :], rng)

    def learn_collapsed(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        _copy_row(self.order[: len(self.floor)], floor, self.floor)
        for block in range(len(self.joints.df)):
            joint = joint_at(self.joints, block)
            joint.learn_collapsed(clusters, self.floor[joint.at.column :], rng)

    def learnt(self) -> Learnt:
        each = [normal.learnt() for normal, _ in _normals(self)]
        return Learnt(*(np.concatenate(fields).astype(int) for fields in zip(*each, strict=True)))

    def log_hyperprior(self, base: Floats, floor: Floats) -> float:
        return sum(normal.log_hyperprior(base, floor[at]) for normal, at in _normals(self))


def _normals(table: TableClusters) -> list[tuple[Any, Ints]]:
    """The Normal blocks, each with its columns."""
    joints = [joint_at(table.joints, block) for block in range(len(table.joints.df))]
    widths = [*(joint.width for joint in joints), len(table.diagonal.shape)]
    normals: list[Any] = [*joints, table.diagonal]
    pairs = zip(normals, widths, strict=True)
    return [(normal, table.order[normal.at.column :][:width]) for normal, width in pairs]


# The sweep calls these from many places, and they are too long to be inlined at each.


@subroutine
def _absorb(table: TableClusters, cluster: Floats, row: Floats, sign: float) -> None:
    _copy_row(table.order, row, table.row)
    table.diagonal.absorb(cluster, table.row, sign)
    table.categorical.absorb(cluster, row, sign)
    for block in range(len(table.joints.df)):
        if not np.isnan(table.row[table.joints.offsets[block, 0]]):
            joint_at(table.joints, block).absorb(cluster, table.row, sign)
    for block in range(len(table.poissons)):
        if not np.isnan(table.row[table.poissons[block, 0]]):
            _poisson(table.poissons, block).absorb(cluster, table.row, sign)
    for block in range(len(table.binomials)):
        if not np.isnan(table.row[table.binomials[block, 0]]):
            _binomial(table.binomials, block).absorb(cluster, table.row, sign)


@subroutine
def _refresh(joints: Joints, diagonal: NormalGammaClusters, cluster: Floats) -> None:
    diagonal.refresh(cluster)
    for block in range(len(joints.df)):
        joint_at(joints, block).refresh(cluster)


@subroutine
def _log_predictive(table: TableClusters, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
    copy = _copy_batch(table.order, batch, table.batch)
    total = table.diagonal.log_predictive(cluster, copy, own)
    total += table.categorical.log_predictive(cluster, batch, own)
    for block in range(len(table.joints.df)):
        joint = joint_at(table.joints, block)
        if lanes.count(count_gaps(joint, copy)) > 0:
            total += log_predictive_of_known(joint, cluster, copy, own, table.for_gaps)
        else:
            total += joint.log_predictive(cluster, copy, own)
    for block in range(len(table.poissons)):
        poisson = _poisson(table.poissons, block)
        total += _if_known(copy, poisson.at, poisson.log_predictive(cluster, copy, own))
    for block in range(len(table.binomials)):
        binomial = _binomial(table.binomials, block)
        total += _if_known(copy, binomial.at, binomial.log_predictive(cluster, copy, own))
    return total


@subroutine
def _log_likelihood(table: TableClusters, cluster: Floats, batch: Floats) -> Lanes:
    copy = _copy_batch(table.order, batch, table.batch)
    total = table.diagonal.log_likelihood(cluster, copy)
    total += table.categorical.log_likelihood(cluster, batch)
    for block in range(len(table.joints.df)):
        joint = joint_at(table.joints, block)
        if lanes.count(count_gaps(joint, copy)) > 0:
            total += log_likelihood_of_known(joint, cluster, copy, table.for_gaps)
        else:
            total += joint.log_likelihood(cluster, copy)
    for block in range(len(table.poissons)):
        poisson = _poisson(table.poissons, block)
        total += _if_known(copy, poisson.at, poisson.log_likelihood(cluster, copy))
    for block in range(len(table.binomials)):
        binomial = _binomial(table.binomials, block)
        total += _if_known(copy, binomial.at, binomial.log_likelihood(cluster, copy))
    return total


@inlined
def _poisson(at: Ints, block: int) -> GammaPoissonClusters:
    return GammaPoissonClusters(Offsets(at[block, 0], at[block, 1], at[block, 2]), 0)


@inlined
def _binomial(at: Ints, block: int) -> BetaBinomialClusters:
    return BetaBinomialClusters(Offsets(at[block, 0], at[block, 1], at[block, 2]), 0)


@inlined
def _copy_row(order: Ints, row: Floats, copy: Floats) -> None:
    for column in range(len(order)):
        copy[column] = row[order[column]]


@inlined
def _copy_batch(order: Ints, batch: Floats, copy: Floats) -> Floats:
    for column in range(len(order)):
        lanes.store(copy, column, lanes.load(batch, order[column]))
    return copy


@inlined
def _if_known(batch: Floats, at: Offsets, scores: Lanes) -> Lanes:
    counts = lanes.load(batch, at.column)
    return lanes.where(counts == counts, scores, 0.0)
