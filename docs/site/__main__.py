"""Build the documentation site in build/site. Any arguments go to Sphinx.

The README, changelog, manual and notebooks are copied to build/site-source, in their own folders,
so that links which work in the repository work in the site too. Contents and reference are added.
"""

import gc
import re
import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from . import contents, reference

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCE, SITE = ROOT / "build/site-source", ROOT / "build/site"
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "docs/maintainers/*.md",
    "notebooks/README.md",
    "notebooks/*.ipynb",
]
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def write(name: str | Path, text: str) -> None:
    (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / name).write_text(text, "utf-8")


def copy_page(page: Path) -> None:
    """With the pictures and programs that it links to. Sphinx reports any that are missing."""

    def follow(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if target == ROOT / "README.md":
            return link[0].replace("README.md", "index.md")
        if target.is_file() and target.suffix not in (".md", ".ipynb"):
            copy = SOURCE / target.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, copy)
        return link[0]

    write(page.relative_to(ROOT), LINK_TARGET.sub(follow, page.read_text("utf-8")))


def main(*arguments: str) -> int:
    # Always from scratch, since Sphinx warns only of the pages that it reads anew.
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    for pattern in PAGES:
        for page in ROOT.glob(pattern):
            copy_page(page)
    (SOURCE / "README.md").rename(SOURCE / "index.md")
    for name, text in (contents.pages(SOURCE) | reference.pages()).items():
        write(name, text)
    options = ["--conf-dir", HERE, "--doctree-dir", SOURCE / ".doctrees", "--fail-on-warning"]
    status = build_main([*map(str, [*options, SOURCE, SITE]), "--quiet", *arguments])
    print("The warnings above are errors." if status else f"Open {(SITE / 'index.html').as_uri()}")
    return status


if __name__ == "__main__":
    gc.set_threshold(200_000)  # PyMC and the pages are millions of objects, and few are garbage
    sys.exit(main(*sys.argv[1:]))
