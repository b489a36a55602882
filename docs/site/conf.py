"""Sphinx's settings. Neither the build nor a reader needs a network."""

from docs.site.links import targets
from docs.site.reference import refer_to_inherited_example
from jinja2 import PackageLoader
from jinja2.sandbox import SandboxedEnvironment
from numpydoc import docscrape_sphinx
from numpydoc.xref import DEFAULT_LINKS

import exactbayes

project = "exactbayes"
release = exactbayes.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
extensions += [f"docs.site.{name}" for name in ("equations", "links", "wrapping")]
exclude_patterns = [".doctrees"]

myst_enable_extensions = ["amsmath", "dollarmath"]
myst_dmath_double_inline = True
myst_update_mathjax = False
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_merge_streams = True

autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_generate = False
add_module_names = False
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
numpydoc_xref_param_type = True
numpydoc_xref_ignore = "all"
# Link our own types alone: numpydoc's default links need other sites' inventories.
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS} | targets()
# numpydoc would compile its one template anew for each docstring, which is a fifth of the build.
TEMPLATES = SandboxedEnvironment(loader=PackageLoader("numpydoc"))
docscrape_sphinx.SandboxedEnvironment = lambda loader: TEMPLATES

templates_path = ["templates"]
html_theme = "pydata_sphinx_theme"
html_title = f"exactbayes {release}"
html_static_path = ["static"]
html_css_files = ["style.css"]
html_js_files = [(name, {"defer": "defer"}) for name in ("fit.js", "ranking.js")]
html_math_renderer = "mathml"
html_use_index = False  # the reference's front page lists every name
html_copy_source = False
html_show_copyright = False
html_sidebars = {"index": []}
html_theme_options = {"navbar_align": "left", "secondary_sidebar_items": ["page-toc"]}
html_context = {"default_mode": "auto"}


def setup(app):
    # Before numpydoc has turned the section into a rubric.
    app.connect("autodoc-process-docstring", refer_to_inherited_example, priority=400)
