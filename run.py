"""Set everything up in .venv, then run the demo, the tests, the linters or the notebooks.

    python3 run.py demo | test | lint | notebooks [arguments for that tool]

It needs nothing but Python 3.12 or later.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

#: For each job, the extras that it needs and the modules that it runs.
JOBS = {
    "demo": ("", [["exactbayes"]]),
    "test": ("[dev]", [["pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"]]),
    "lint": ("[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "notebooks": ("[notebooks]", [["jupyterlab", "notebooks"]]),
}


def install(extras: str) -> None:
    """Once for each version of pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    done = HOME / f"installed-{digest[:12]}"
    if done.exists():
        return
    print(f"Installing into {HOME.name}. This takes a minute or two, once.", flush=True)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    run(["pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"])
    done.touch()


def run(module: list) -> None:
    # Notebook kernels are found by the name "python".
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    status = subprocess.call([PYTHON, "-m", *module], cwd=ROOT, env={**os.environ, "PATH": path})
    if status:
        sys.exit(status)


def main(job: str = "", *arguments: str) -> None:
    if job not in JOBS:
        sys.exit(__doc__)
    if sys.version_info < (3, 12):  # noqa: UP036 (this script may meet any Python)
        sys.exit(f"exactbayes needs Python 3.12 or later, and this is {sys.version.split()[0]}.")
    extras, modules = JOBS[job]
    install(extras)
    for module in modules:
        run([*module, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
