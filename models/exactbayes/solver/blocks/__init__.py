"""The kinds of block, a file for each."""

from .block import Part
from .chain import ChainPart
from .conjugate import ConjugatePart
from .gaussian import GaussianPart
from .local import LocalPart

#: In order of preference.
KINDS: list[type[Part]] = [GaussianPart, ConjugatePart, ChainPart, LocalPart]
