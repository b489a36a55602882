"""The warnings that users may want to filter."""

import warnings
from pathlib import Path


class ConvergenceWarning(UserWarning):
    """The chains do not agree, or hold too few effective draws."""


class DataWarning(UserWarning):
    """The data were used as given, but probably do not suit the method."""


class TruncationWarning(UserWarning):
    """A truncated mixture used its last stick, so it differs from the Dirichlet process."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep the call."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))
