"""``compile_once.py`` builds on Numba's private classes. A new release of Numba may move them."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import exactbayes as eb

ADVICE = "Numba's internals have changed. Mend _numerics/compile_once.py, and no other file."
#: What that file overrides or calls. An override of a method that has gone would silently not run.
USED = [
    "numba.core.codegen:JITCodeLibrary._optimize_functions",
    "numba.core.codegen:JITCodeLibrary._optimize_final_module",
    "numba.core.codegen:JITCodeLibrary._finalize_final_module",
    "numba.core.codegen:JITCPUCodegen._library_class",
    "numba.core.codegen:JITCPUCodegen._pass_builder",
    "numba.core.compiler:Compiler.compile_extra",
    "numba.core.compiler:Compiler.define_pipelines",
    "numba.core.cpu:CPUTargetOptions._nrt",
    "numba.core.cgutils:do_boundscheck",
    "numba.core.config:BOUNDSCHECK",
    "numba.core.callconv:CPUCallConv.call_function",
    "numba.core.callconv:CPUCallConv.return_status_propagate",
    "numba._dispatcher:compute_fingerprint",
]


@pytest.mark.parametrize("name", USED)
def test_numba_still_has_the_private_parts_that_compile_once_uses(name):
    try:
        resolve_name(name)
        import_module("exactbayes._numerics.compile_once")
    except (ImportError, AttributeError) as error:
        pytest.fail(f"{ADVICE} ({error})", pytrace=False)


def test_no_other_file_touches_them():
    private = re.compile(
        r"numba\.(?!extending|config)[a-z_]+(\.| import)|llvmlite import binding|_nrt"
    )
    paths = Path(eb.__file__).parent.rglob("*.py")
    assert [p.name for p in paths if private.search(p.read_text("utf-8"))] == ["compile_once.py"]
