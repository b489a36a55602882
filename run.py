"""Install what a job needs into .venv, and run it. Nothing is needed but Python 3.12 or later.

python3 run.py JOB [arguments for its tool]

demo        sample five models, and check each against its exact answer
test        the quick tests; `test -m slow`, `-m notebooks` and `-m site` run the rest
bounds      the compiled sampler's quick tests, with every index checked
floors      the quick tests, on the lowest versions that pyproject.toml allows, beside the
            current pymc-extras, Bambi and PreliZ
lint        ruff and mypy
docs        build the documentation site in build/site
notebooks   open the notebooks in JupyterLab
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT = ROOT / "pyproject.toml"

#: Each worker starts on a run of neighbouring tests, which share compiled code and fixtures.
IN_PARALLEL = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
QUICK_TESTS = ["pytest", *IN_PARALLEL, "-m", "not slow and not notebooks and not site"]
COMPILED = ["tests/mixture/kernels", "tests/mixture/clusters", "tests/_numerics/test_lanes.py"]
#: These must install beside the lowest versions. In [dev], pymc-extras would hold PyMC back.
NEIGHBOURS = ["bambi>=0.21.0", "preliz>=0.28.0", "pymc-extras>=0.15.1"]
#: Its root is the repository's, so that the notebooks' links to the manual work.
JUPYTER_LAB = [
    "jupyterlab",
    "--ServerApp.root_dir=.",
    "--LabApp.default_url=/lab/tree/notebooks",
    "--LabApp.app_settings_dir=notebooks/.jupyterlab",
]
#: For each job, the extras that it needs and the modules that it runs.
JOBS = {
    "demo": ("", [["exactbayes"]]),
    "test": ("[dev]", [QUICK_TESTS]),
    "bounds": ("[dev]", [[*QUICK_TESTS, *COMPILED]]),
    "floors": ("[dev]", [QUICK_TESTS]),
    "lint": ("[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "docs": ("[docs]", [["docs.site"]]),
    "notebooks": ("[notebooks]", [JUPYTER_LAB]),
}


def lowest_versions() -> list:
    import tomllib  # here, so that an older Python gets as far as the message in main

    declared = tomllib.loads(PROJECT.read_text("utf-8"))["project"]["dependencies"]
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in declared]


def install(home: Path, requirements: list) -> None:
    """Once for each version of pyproject.toml."""
    digest = hashlib.sha256(PROJECT.read_bytes() + repr(requirements).encode()).hexdigest()
    done = home / f"installed-{digest[:12]}"
    if done.exists():
        return
    print(f"Installing into {home.name}. This takes a minute or two, once.", flush=True)
    if not python_in(home).exists():
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
    run(home, ["pip", "install", "--quiet", "--disable-pip-version-check", *requirements])
    done.touch()


def python_in(home: Path) -> Path:
    return home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(home: Path, module: list) -> None:
    python = python_in(home)
    # Notebook kernels are found by the name "python".
    path = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
    status = subprocess.call([python, "-m", *module], cwd=ROOT, env={**os.environ, "PATH": path})
    if status:
        sys.exit(status)


def settings_for(job: str, home: Path) -> dict:
    settings = {}
    if job in ("test", "bounds", "floors"):
        # The workers fill the cores already, and BLAS's idle threads would spin beside them.
        settings["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "1")
    if job == "bounds":
        settings["NUMBA_BOUNDSCHECK"] = "1"
    if job == "floors":
        settings["EXACTBAYES_TEST_NEIGHBOURS"] = "required"  # so that no test of one is skipped
        # Two versions of Numba would overwrite each other's compiled code.
        settings["NUMBA_CACHE_DIR"] = str(home / "numba")
        flags = f"base_compiledir='{(home / 'pytensor').as_posix()}'"
        settings["PYTENSOR_FLAGS"] = f"{os.environ.get('PYTENSOR_FLAGS', '')},{flags}"
    return settings


def main(job: str = "", *arguments: str) -> None:
    if job not in JOBS:
        sys.exit(__doc__)
    if sys.version_info < (3, 12):  # noqa: UP036 (this script may meet any Python)
        sys.exit(f"exactbayes needs Python 3.12 or later, and this is {sys.version.split()[0]}.")
    extras, modules = JOBS[job]
    home = ROOT / (".venv-floors" if job == "floors" else ".venv")
    beside = [*lowest_versions(), *NEIGHBOURS] if job == "floors" else []
    install(home, ["--editable", f".{extras}", *beside])
    if job == "floors":
        run(home, ["pip", "check"])
    os.environ.update(settings_for(job, home))
    for module in modules:
        run(home, [*module, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
