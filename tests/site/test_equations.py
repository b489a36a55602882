"""The site's build turns TeX into MathML, or fails."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.site


def test_tex_that_cannot_be_converted_fails_the_build(site, tmp_path):
    (tmp_path / "index.rst").write_text(r":math:`(a = b)^2 = c` and :math:`\mistyped`", "utf-8")
    settings = ["-C", "-Dextensions=docs.site.equations", "-Dhtml_math_renderer=mathml"]
    command = [sys.executable, "-m", "sphinx", "-W", *settings, tmp_path, tmp_path / "site"]
    built = subprocess.run(command, cwd=site.parents[1], capture_output=True, text=True)
    assert built.returncode == 1
    assert "index.rst:1" in built.stderr
    assert r"\mistyped" in built.stderr
    # The good equation may break before its second sign, but not inside its brackets.
    assert (tmp_path / "site/index.html").read_text("utf-8").count("<math ") == 2
