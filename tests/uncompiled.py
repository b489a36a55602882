"""PyTensor's rewrites without a compiler, for tests that evaluate a graph only briefly."""

import pytensor
from pytensor.compile.mode import Mode

#: A decorator. Fused operations are left out, since in Python they run an element at a time.
uncompiled = pytensor.config.change_flags(mode=Mode("py", "fast_run").excluding("fusion"), cxx="")
