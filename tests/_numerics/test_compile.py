"""The disk cache and bounds checks. Numba reads its settings once, so those need a new process."""

import os
import subprocess
import sys

import pytest

from exactbayes._core.progress import progress_bar
from exactbayes._numerics import compile as compile_module

pytestmark = pytest.mark.slow

#: Each array is the start of a longer one, so that an overrun that is not caught does no harm.
OVERRUNS = """
import numpy as np
from exactbayes._numerics import lanes
from exactbayes._numerics.compile import compiled, inlined

@inlined
def touch(vector, matrix, kind, last):
    if kind == 0:
        lanes.store(matrix, 0, lanes.load(vector, last - 7))
    elif kind == 1:
        lanes.store(matrix, last // 8, lanes.splat(1.0))
    else:
        vector[last] = 1.0

def entry(vector, matrix, kind, last):
    touch(vector, matrix, kind, last)

entry.__module__ = "exactbayes._numerics.planted"
entry = compiled(entry)
for last in (15, 16):
    for kind in range(3):
        try:
            entry(np.zeros(32)[:16], np.zeros((4, 8))[:2], kind, last)
            print("ran")
        except IndexError:
            print("caught")
"""


def test_bounds_checks_catch_planted_overruns_whatever_is_cached(tmp_path):
    (script := tmp_path / "planted.py").write_text(OVERRUNS)
    for setting, past_the_end in [("0", "ran"), ("1", "caught")]:
        settings = {"NUMBA_BOUNDSCHECK": setting, "NUMBA_CACHE_DIR": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, script], env=os.environ | settings)
        assert printed.decode().split() == ["ran"] * 3 + [past_the_end] * 3
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_without_a_writable_folder_it_compiles_and_says_so_once(monkeypatch):
    def refuse(self):
        raise PermissionError

    def double(x):
        return 2 * x

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    compile_module._warn_of_no_cache.cache_clear()
    double.__module__ = "exactbayes._numerics.planted"
    with pytest.warns(RuntimeWarning, match="NUMBA_CACHE_DIR") as caught:
        results = [compile_module.compiled(double)(x) for x in (1, 4)]
    assert results == [2, 8]
    assert len(caught) == 1


def test_the_progress_bar_says_when_it_waits_for_the_compiler(monkeypatch):
    def triple(x):
        return 3 * x

    labels = []
    monkeypatch.setattr("rich.progress.Progress.update", lambda *_, **new: labels.append(new))
    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", lambda self: None)
    triple.__module__ = "exactbayes._numerics.planted"
    entry = compile_module.compiled(triple)
    with progress_bar("Fitting", 1):
        assert [entry(1), entry(2)] == [3, 6]
    assert [new["description"] for new in labels] == ["Compiling, on first use only", "Fitting"]


BESIDE = """
import os, sys
import numpy as np
from exactbayes._numerics import compile, compile_once
from exactbayes.mixture.kernels.collapsed import compiling

def add(vector, amount):
    if amount < 0:
        raise ValueError("negative")
    vector[0] += amount

def entry(address, vector, amount):
    compile_once.call_at(address, (vector, amount))

add.__module__ = entry.__module__ = "exactbayes._numerics.planted"
sys.modules[add.__module__] = sys.modules[__name__]  # where cached code looks for its globals
add, entry, vector = compile.compiled(add), compile.compiled(entry), np.zeros(1)
os.sched_getaffinity = lambda _: {0, 1}
if sys.argv[1] == "killed":
    compiling.forget_bars = lambda: os._exit(1)
compiling.compile_beside((entry, 0, vector, 2.0), lambda: compile.address_of(add, vector, 2.0))
address = compile.address_of(add, vector, 2.0)
entry(address, vector, 2.0)
try:
    entry(address, vector, -1.0)
except ValueError as error:
    print(vector[0], error, sum(add.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks only there")
@pytest.mark.parametrize(("child", "loaded"), [("working", "1"), ("killed", "0")])
def test_a_forked_process_compiles_what_is_then_called_by_address(child, loaded, tmp_path):
    (script := tmp_path / "planted.py").write_text(BESIDE)
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-W", "error", script, child], env=settings)
    assert printed.decode().split() == ["2.0", "negative", loaded]
