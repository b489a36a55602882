"""Where each block of a table stands in a row and in a cluster.

Blocks are sorted by kind. A table of one Normal or count block has just that block's own layout,
so a fit with gaps stores the same clusters as one without.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics.compile import inlined
from ..._numerics.lanes import WIDTH, aligned_zeros
from ...families.beta_binomial import BetaBinomial
from ...families.conjugate import Conjugate
from ...families.contract import Family, family_of
from ...families.diagonal_normal_gamma import DiagonalNormalGamma
from ...families.dirichlet_categorical import DirichletCategorical
from ...families.gamma_poisson import GammaPoisson
from ...families.normal_gamma import NormalGammaFormulas
from ...families.normal_inverse_wishart import NormalInverseWishart
from .beta_binomial import BetaBinomialClusters
from .categorical import CategoricalClusters, with_total
from .gamma_poisson import GammaPoissonClusters
from .interface import SIZE, Offsets
from .normal_gamma import NormalGammaClusters
from .normal_gaps import gap_scratch
from .normal_inverse_wishart import NormalInverseWishartClusters

JOINT, DIAGONAL, POISSON, BINOMIAL, CATEGORICAL = range(5)
BLOCK_PRIORS = (
    NormalInverseWishart,
    NormalGammaFormulas,
    GammaPoisson,
    BetaBinomial,
    DirichletCategorical,
)
_COMPILED: Any = (
    NormalInverseWishartClusters,
    NormalGammaClusters,
    GammaPoissonClusters,
    BetaBinomialClusters,
)


class Joints(NamedTuple):
    """The fields of the blocks that have a covariance, stacked and padded to the widest."""

    #: Each block's ``Offsets``, its width, and how many dummy variables it has.
    offsets: Ints
    df: Floats
    log_gamma: Floats
    kappa_rate: Floats
    scale_rate: Floats
    # Scratch, which the blocks share.
    direction: Floats
    residuals: Floats
    posterior_rate: Floats

    @classmethod
    def of(cls, blocks: list[NormalInverseWishartClusters], offsets: Ints) -> Self:
        widths = [int(block.width) for block in blocks]
        widest = max(widths, default=0)
        scale_rate = np.zeros((len(blocks), widest, widest))
        for padded, block, width in zip(scale_rate, blocks, widths, strict=True):
            padded[:width, :width] = block.scale_rate
        return cls(
            offsets=np.column_stack([offsets, widths, [block.dummies for block in blocks]]).astype(
                np.uint32, order="C"
            ),
            df=np.array([block.df for block in blocks]),
            log_gamma=np.array([block.log_gamma for block in blocks], ndmin=2),
            kappa_rate=np.array([block.kappa_rate for block in blocks]),
            scale_rate=scale_rate,
            direction=np.zeros(widest),
            residuals=aligned_zeros(widest + 1, WIDTH),
            posterior_rate=np.zeros((widest, widest)),
        )


@inlined
def joint_at(joints: Joints, block: int) -> NormalInverseWishartClusters:
    at, width = joints.offsets, joints.offsets[block, 3]
    return NormalInverseWishartClusters(
        at=Offsets(at[block, 0], at[block, 1], at[block, 2]),
        n_cache=0,
        width=width,
        dummies=at[block, 4],
        df=joints.df[block],
        log_gamma=joints.log_gamma[block],
        kappa_rate=joints.kappa_rate[block],
        scale_rate=joints.scale_rate[block, :width, :width],
        direction=joints.direction[:width],
        residuals=joints.residuals,
        posterior_rate=joints.posterior_rate[:width, :width],
    )


def lay_out(base: Conjugate, n: int) -> dict[str, Any]:
    """The fields of ``TableClusters``."""
    family = family_of(base)
    kinds = np.array([_kind(block) for _, block in family.parts])
    columns, lengths, joints = [], np.empty((len(kinds), 3), dtype=int), []
    for number, ((at, block), kind) in enumerate(zip(family.parts, kinds, strict=True)):
        beside = [family.width + family.row_data_names.index(n) for n in block.row_data_names]
        columns.append(at + beside)
        if kind == CATEGORICAL:
            lengths[number] = 0, *[1 + len(block.prior.categories)] * 2
            continue
        alone = _COMPILED[kind].build(block.prior, n if kind == JOINT else 0)
        lengths[number] = len(at + beside), alone.at.cache - alone.at.state, alone.n_cache
        joints += [alone] * int(kind == JOINT)

    ranks, (_, n_state, n_cache) = np.argsort(kinds, kind="stable"), lengths.sum(axis=0)
    origin, offsets = np.array([0, SIZE + 1, SIZE + 1 + n_state]), np.empty_like(lengths)
    offsets[ranks] = origin + np.cumsum(lengths[ranks], axis=0) - lengths[ranks]
    order = [column for rank in ranks if kinds[rank] != CATEGORICAL for column in columns[rank]]

    def start_of(kind: int) -> Offsets:
        column, state, cache = origin + lengths[kinds < kind].sum(axis=0)
        return Offsets.of(column, state, cache=cache)

    def priors_of(kind: int) -> list[Any]:
        return [family.parts[number][1].prior for number in np.flatnonzero(kinds == kind)]

    return {
        "at": Offsets.of(cache=origin[2]),
        "n_cache": int(n_cache),
        "order": np.array(order, dtype=np.uint32),
        "spans": np.column_stack([offsets[:, 1], offsets[:, 1] + lengths[:, 1]]) - origin[1],
        "joints": Joints.of(joints, offsets[kinds == JOINT]),
        "diagonal": _side_by_side(priors_of(DIAGONAL), n)._replace(at=start_of(DIAGONAL)),
        "poissons": offsets[kinds == POISSON].astype(np.uint32),
        "binomials": offsets[kinds == BINOMIAL].astype(np.uint32),
        "categorical": CategoricalClusters.of(
            start_of(CATEGORICAL),
            [columns[number][0] for number in np.flatnonzero(kinds == CATEGORICAL)],
            [prior.concentration for prior in priors_of(CATEGORICAL)],
        ),
        "row": np.zeros(len(order)),
        "batch": aligned_zeros(len(order) + 1, WIDTH),
        "floor": np.zeros(lengths[kinds <= DIAGONAL, 0].sum()),
        "for_gaps": gap_scratch(max((int(joint.width) for joint in joints), default=0)),
    }


def pack_blocks(table: Any, posteriors: Conjugate) -> Floats:
    states = [own.pack(block.prior) for own, block in _packers(table, posteriors)]
    return np.hstack([states[block] for block in np.argsort(table.spans[:, 0])])


def unpack_blocks(table: Any, base: Conjugate, states: Floats) -> Conjugate:
    blocks = [
        family_of(own.unpack(block.prior, states[:, start:end]))
        for (own, block), (start, end) in zip(_packers(table, base), table.spans, strict=True)
    ]
    return family_of(base).with_parts(blocks).prior


class _CountColumns(NamedTuple):
    """Packs one column of categories."""

    concentration: Floats

    def pack(self, posteriors: DirichletCategorical) -> Floats:
        return with_total(np.rint(np.atleast_2d(posteriors.concentration) - self.concentration))

    def unpack(self, base: DirichletCategorical, states: Floats) -> Conjugate:
        return family_of(base).replace(concentration=self.concentration + states[:, 1:]).prior


def _packers(table: Any, prior: Conjugate) -> Iterator[tuple[Any, Family[Any]]]:
    """Each block, with what packs and unpacks its own stretch of the state."""
    joint, shapes, cells = 0, table.diagonal.shape, table.categorical.concentration
    for at, block in family_of(prior).parts:
        if (kind := _kind(block)) == JOINT:
            yield joint_at(table.joints, joint), block
            joint += 1
        elif kind == DIAGONAL:
            own, shapes = np.split(shapes, [len(at)])
            yield table.diagonal._replace(shape=own), block
        elif kind == CATEGORICAL:
            own, cells = np.split(cells, [1 + len(block.prior.categories)])
            yield _CountColumns(own[1:]), block
        else:
            yield _COMPILED[kind](), block


def _kind(block: Family[Any]) -> int:
    for kind, prior in enumerate(BLOCK_PRIORS):
        if isinstance(block.prior, prior):
            return kind
    raise TypeError(
        f"In a mixture, {type(block.prior).__name__} cannot be a block of a table. Use NormalGamma."
    )


def _side_by_side(priors: list[Any], n: int) -> NormalGammaClusters:
    if not priors:
        one = NormalGammaClusters.build(DiagonalNormalGamma(mean=[0], kappa=1, shape=1, rate=1), 0)
        return one._replace(shape=np.empty(0))
    names = "mean", "kappa", "shape", "rate"
    values: Any = {name: np.hstack([getattr(prior, name) for prior in priors]) for name in names}
    return NormalGammaClusters.build(DiagonalNormalGamma(**values), n)
