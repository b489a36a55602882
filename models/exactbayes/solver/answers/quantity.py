"""How a variable or a Deterministic depends on the blocks, which decides how it is summarised."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...graph.duplicates import Labels, first_of_each
from ...graph.node import Array, Node, Program, by_point, constant, positions
from ...graph.operations import arrays
from ...graph.operations.elementwise import ELEMENTWISE, FEW_PARTS, div, is_elementwise, neg
from ...graph.operations.functions import weigh
from ..blocks.block import Block
from ..blocks.laws import Finite, Law, Normal
from ..blocks.local import LocalBlock
from ..collapsed import Collapsed, PointBatch

#: A function that rises, or "add" or "mul" with an operand for each element.
type LinkStep = tuple[str, Node | None]

#: The nodes of a law's rule, roughly.
_RULE_WIDTH = 64


@dataclass(frozen=True)
class Link:
    """Each element is a monotone function of one element of a node whose law a block knows."""

    block: Block
    base: Node
    index: Array
    steps: list[LinkStep]

    @cached_property
    def _operands(self) -> Program:
        return Program(operand for _, operand in self.steps if operand)

    @cached_property
    def _is_whole(self) -> bool:
        return np.array_equal(self.index, np.arange(self.base.size))

    def at(self, batch: PointBatch) -> "Linked":
        operands = [by_point(value, batch.count) for value in self._operands(batch.outer)]
        law = batch.conditionals[self.block].law(self.base)
        law = law if self._is_whole else law.select(self.index)
        return Linked(law, tuple(kind for kind, _ in self.steps), operands)


@dataclass(frozen=True)
class Linked:
    """A link's distribution at some points."""

    law: Law
    kinds: tuple[str, ...]
    operands: list[Array]

    @property
    def width(self) -> int:
        """The numbers that it holds at each point."""
        held = [getattr(self.law, field.name) for field in fields(self.law)] + self.operands
        return sum(x[0].size for x in held if isinstance(x, np.ndarray))

    def followed_by(self, others: list[Self]) -> "Linked":
        operands = zip(self.operands, *(other.operands for other in others), strict=True)
        law = self.law.followed_by([other.law for other in others])
        return Linked(law, self.kinds, [np.concatenate(parts) for parts in operands])

    def rows(self, points: Array) -> "Linked":
        return Linked(self.law.rows(points), self.kinds, [x[points] for x in self.operands])

    def rule(self) -> tuple[Array, Array]:
        (values, chances), operands = self.law.rule(), iter(self.operands)
        for kind in self.kinds:
            operand = [next(operands)[..., None]] if kind in ("add", "mul") else []
            values = ELEMENTWISE[kind].value(values, *operand)
        return values, chances

    def moments(self) -> tuple[Array, Array] | None:
        """The mean and variance, if a formula gives them."""
        natural = self.law.natural
        if natural is None or self.kinds[: len(natural)] != natural:
            return None
        (mean, variance), operands = self.law.moments(), iter(self.operands)
        # The sd is carried along, since a square may be lost in the units of some step.
        sd, rest = np.sqrt(variance), self.kinds[len(natural) :]
        if not natural and rest[:1] == ("exp",):  # A log-Normal.
            mean = np.exp(mean + variance / 2)
            sd, rest = mean * np.sqrt(np.expm1(variance)), rest[1:]
        if not set(rest) <= {"add", "mul"}:
            return None
        for kind, x in zip(rest, operands, strict=True):
            mean, sd = (mean + x, sd) if kind == "add" else (mean * x, sd * x)
        return mean, sd**2

    def by_any_route(self) -> tuple[Array, Array, Array | None]:
        """The mean and variance, and where a rule gave them, that rule's shortcomings.

        Those are its error in sds, and the parts of the first two moments that lie at its ends.
        """
        if (moments := self.moments()) is not None:
            return *moments, None
        values, chances = self.rule()
        mean = weigh(chances, values).sum(axis=-1)
        offsets = values - mean[..., None]
        first = weigh(chances, offsets)
        second = weigh(first, offsets)
        variance = np.where(np.isinf(mean), np.inf, second.sum(axis=-1))
        if isinstance(self.law, Finite):
            return mean, variance, None
        # Halving the step squares the error, so every other node shows its square root.
        signs = (-1.0) ** np.arange(values.shape[-1])
        coarse = np.maximum((first @ signs) ** 2 / variance, (second @ signs / variance) ** 2)
        ends = [np.abs(part[..., [0, -1]]).sum(axis=-1) for part in (first, second)]
        # In a heavy tail the sd is far above the first moment, and would hide its ends.
        ends[0] *= np.sqrt(variance) / np.abs(first).sum(axis=-1)
        return mean, variance, np.nan_to_num(np.stack([coarse, *ends]))

    def log_growth(self) -> Array | float:
        """For a log-Normal, the logs of its first two moments, which soon outrun a double."""
        if not isinstance(self.law, Normal) or self.kinds[:1] != ("exp",):
            return np.nan
        if not set(self.kinds[1:]) <= {"add", "mul"}:
            return np.nan
        mean, variance = self.law.moments()
        return np.array([mean + variance / 2, 2 * (mean + variance)])

    def cdf(self, x: Array, elements: Array) -> Array:
        """(points, len(x)): the chance that each of some elements is at most its ``x``."""
        operands, falls = iter(self.operands[::-1]), np.array(False)
        x = x[None]
        for kind in self.kinds[::-1]:
            if inverse := ELEMENTWISE[kind].inverse:
                x = inverse(x)
                continue
            operand = next(operands)[:, elements]
            x = x - operand if kind == "add" else x / operand
            falls = falls ^ ((kind == "mul") & np.signbit(operand))
        below = np.nan_to_num(self.law.cdf(x, elements), nan=1.0)
        return np.where(falls, 1 - below, below)


@dataclass(frozen=True, eq=False)
class Estimand:
    """Some elements of a variable, as a vector."""

    name: str
    node: Node
    elements: Array
    blocks: list[Block]
    link: Link | None
    #: Two rows: further elements of the variable, and which of its own has each one's distribution.
    copies: Array | None = None

    @property
    def places(self) -> tuple[Array, Array]:
        """All the variable's elements that it stands for, and its own element for each."""
        own = np.array([self.elements, np.arange(len(self.elements))])
        there, here = own if self.copies is None else np.hstack([own, self.copies])
        return there, here

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.node.bounds.closure).all())

    @property
    def side(self) -> float:
        """The value of a mean that diverges, as far as the bounds tell."""
        lower, upper = np.isfinite(self.node.bounds.closure)
        return np.inf if lower else -np.inf if upper else np.nan

    @property
    def width(self) -> int:
        """The size of the largest array in its moments at one point."""
        return self.node.size * (_RULE_WIDTH if self.link and self.link.steps else 1)

    @property
    def needs_draws(self) -> bool:
        return bool(self.blocks) and self.link is None


def quantities(name: str, node: Node, density: Collapsed) -> list[Estimand]:
    """The variable, in pieces if it was joined from a few, such as data and imputed values."""
    node = arrays.reshape(node, (node.size,))
    source = node.inputs[0] if node.kind == "take" else node
    groups = [np.arange(node.size)]
    if source.kind == "join" and len(source.inputs) <= FEW_PARTS:
        part = np.searchsorted(source.detail, groups[0] if source is node else node.detail, "right")
        groups = [np.flatnonzero(part == k) for k in np.unique(part)]
    found = []
    for elements in groups:
        piece = arrays.take(node, elements)
        touched = density.blocks_for(piece.unknowns)
        link = _link(piece, touched[0]) if len(touched) == 1 else None
        found.append(Estimand(name, piece, elements, touched, link))
    return found


def alike(quantity: Estimand) -> tuple[Array, Array]:
    """Labels that are equal where elements have one distribution, and the first with each label."""
    link, known = quantity.link, {}
    # Each element then rests on one of the block's, and it does not matter which of a class.
    if link and isinstance(link.block, LocalBlock):
        known = {u: link.block.classes.reshape(u.shape) for u in link.block.unknowns}
    found = Labels(known)(quantity.node)
    return found, first_of_each(found)


def in_pieces(
    whole: Estimand, most: int, density: Collapsed, *, merge_alike: bool
) -> Iterator[Estimand]:
    """Cut up to at ``most`` so many elements, so that memory does not grow with its size.

    With ``merge_alike``, only the first is kept of elements that have the same distribution.
    """
    labels, firsts = alike(whole) if merge_alike else (np.arange(whole.node.size),) * 2
    if len(firsts) == whole.node.size <= most:
        yield whole
        return
    others = np.setdiff1d(np.arange(len(labels)), firsts, assume_unique=True)
    for at in np.array_split(firsts, -(-len(firsts) // most)):
        for piece in quantities(whole.name, arrays.selected(whole.node, at), density):
            own, mine = np.full(len(firsts), -1), at[piece.elements]
            own[labels[mine]] = np.arange(len(mine))
            copies = np.array([whole.elements[others], own[labels[others]]])
            copies = copies[:, copies[1] >= 0]
            yield replace(
                piece, elements=whole.elements[mine], copies=copies if copies.size else None
            )


def _link(node: Node, block: Block) -> Link | None:
    index = np.arange(node.size)
    steps: list[LinkStep] = []
    while not block.has_law(node):
        varying = [source for source in node.inputs if source.unknowns & block.unknowns]
        if len(varying) != 1 or not (node.kind == "take" or is_elementwise(node)):
            return None
        if node.kind == "take":
            index = node.detail.ravel()[index]
        elif (more := _steps(node, varying[0], index)) is not None:
            steps = more + steps
            index = np.broadcast_to(positions(varying[0].shape), node.shape).ravel()[index]
        else:
            return None
        node = varying[0]
    if isinstance(block, LocalBlock):
        return Link(block, block.distinct, block.classes[index], steps)
    return Link(block, node, index, steps)


def _steps(node: Node, x: Node, index: Array) -> list[LinkStep] | None:
    """One operation on ``x`` as steps, if it is monotone."""
    if node.kind == "float":
        return []
    minus: LinkStep = ("mul", constant(np.full(len(index), -1.0)))
    if len(node.inputs) == 1:
        least = node.op.curve.domain[0] if node.op.curve else -np.inf
        is_defined = least == -np.inf or (x.bounds.lower > least and x.bounds.finite)
        if node.kind in ELEMENTWISE and ELEMENTWISE[node.kind].inverse and is_defined:
            return [(node.kind, None)]
        if node.kind == "sqr" and x.bounds.positive:
            return [("log", None), ("mul", constant(np.full(len(index), 2.0))), ("exp", None)]
        return [minus] if node.kind == "neg" else None
    is_first = node.inputs[0] is x
    other = arrays.take(arrays.broadcast(node.inputs[is_first], node.shape), index)
    match node.kind:
        case "add" | "mul":
            return [(node.kind, other)]
        case "sub":
            return [("add", neg(other))] if is_first else [minus, ("add", other)]
        case "div" if is_first:
            return [("mul", div(1, other))]
        case "div" if x.bounds.positive:
            return [("log", None), minus, ("exp", None), ("mul", other)]
        case "pow" if is_first and x.bounds.positive:
            return [("log", None), ("mul", other), ("exp", None)]
    return None
