"""PyMC models that come with their exact answer.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so the closed forms
never wait for PyMC, ArviZ, Matplotlib or Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.9.0"
