"""Sphinx's settings. Build the site with `python tools/build_site.py`."""

from typing import Any

project = html_title = "dglab"
root_doc = "README"
exclude_patterns = ["tests/**"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.mathjax", "sphinx-mathjax-offline"]

nb_execution_mode = "off"  # the committed notebooks hold their outputs
nb_merge_streams = True
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3

default_role = "code"
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_inherit_docstrings = False
add_module_names = False
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = html_show_sphinx = html_copy_source = False
html_show_search_summary = False  # it fetches pages, which a browser forbids from file://
html_static_path = ["_static"]
html_css_files, html_js_files = ["site.css"], ["site.js"]


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_matplotlibs)


def _is_matplotlibs(app: Any, kind: str, name: str, member: object, *_: object) -> bool | None:
    """matplotlib writes a `set` method into our `Figure`, with a docstring in its own markup."""
    return getattr(member, "__module__", None) == "matplotlib.artist" or None
