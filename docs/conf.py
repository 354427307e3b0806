"""Sphinx's settings for `make docs`. The pages are plain Markdown, so that they also read well in the repository."""

import re

from sphinx.application import Sphinx

from shadowgraph import __version__

project = "shadowgraph"
release = __version__
root_doc = "README"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
default_role = "code"  # Docstrings quote names in single backticks, as Markdown does.
autodoc_member_order = "bysource"
autodoc_typehints = "description"

html_theme = "furo"
html_title = f"shadowgraph {release}"
html_show_copyright = False
html_copy_source = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Turns the index's lists of links into the site's navigation, so that the order is written once."""
    if page == root_doc:
        source[0] = source[0].replace("(python.md)\n", "(python.md)\n- [Python API reference](api.rst)\n")
        for section in source[0].split("\n## ")[1:]:
            entries = "\n".join(f"{title} <{path}>" for title, path in re.findall(r"\[(.+)\]\((.+)\)", section))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{entries}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
