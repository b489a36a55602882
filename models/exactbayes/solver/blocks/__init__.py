"""The kinds of block, a file for each."""

from .block import Part
from .conjugate import ConjugatePart
from .gaussian import GaussianPart
from .local import LocalPart

#: In order of preference.
KINDS: list[type[Part]] = [GaussianPart, ConjugatePart, LocalPart]
