"""Build the documentation site in build/site. Any arguments go to Sphinx.

The README, changelog, manual and notebooks are copied to build/site-source, in their own folders,
so that links which work in the repository work in the site too. Contents and reference are added.
"""

import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from . import contents, reference

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCE, SITE = ROOT / "build/site-source", ROOT / "build/site"


def copy_pages() -> None:
    for pattern in ["CHANGELOG.md", "docs/*.*", "notebooks/*.*", "benchmarks/*.*"]:
        for path in ROOT.glob(pattern):
            copy = SOURCE / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def main(*arguments: str) -> int:
    # Always from scratch, since Sphinx warns only of the pages that it reads anew.
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    copy_pages()
    for name, text in (contents.pages(ROOT) | reference.pages()).items():
        (SOURCE / name).parent.mkdir(exist_ok=True)
        (SOURCE / name).write_text(text, "utf-8")
    options = ["--conf-dir", HERE, "--doctree-dir", SOURCE / ".doctrees", "--fail-on-warning"]
    status = build_main([*map(str, [*options, SOURCE, SITE]), "--quiet", *arguments])
    print("The warnings above are errors." if status else f"Open {(SITE / 'index.html').as_uri()}")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
