"""Sphinx settings for the manual's site. ``bash .ci/site`` builds it into docs/_build."""

import contextlib
import io
import re
import textwrap
from pathlib import Path

import isostain
from isostain.cli import COMMANDS, main

project = "napari-isostain"
release = isostain.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
myst_heading_anchors = 4

# A docstring gives the types in words, and `name` links to that name if it is public.
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseModel, BaseException, tuple",
    "exclude-members": "model_config, model_copy",
}
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"


def command_section(name):
    """What ``isostain NAME --help`` prints, as a section of reStructuredText."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([name, "--help"])
    title = f"isostain {name}"
    return f"\n{title}\n{'-' * len(title)}\n\n.. code-block:: text\n\n{textwrap.indent(printed.getvalue(), '   ')}"


def readme():
    """The README, with its links to files made to start from docs/."""
    text = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    return re.sub(r"\]\((?![a-z]+:|#)", "](../", text).replace("](../docs/", "](")


def add_generated_text(app, page, source):
    if page == "index":
        source[0] = f"{readme()}\n{source[0]}"
    elif page == "reference/options":
        source[0] += "".join(map(command_section, COMMANDS))


def setup(app):
    app.connect("source-read", add_generated_text)
