"""Runs the examples about the drop-ins, constraints and sparse input, and checks what they print."""

import doctest
import importlib
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
MODULES = ["hierarchy._linkage", "hierarchy._flat", "hierarchy._statistics", "hierarchy._dendrogram"]


@pytest.mark.parametrize("name", ["drop-ins", "constraints", "sparse"])
def test_a_page(name):
    text = (DOCS / f"{name}.md").read_text(encoding="utf-8").replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    )
    assert failed == 0 < attempted


@pytest.mark.parametrize("name", [*MODULES, "_estimator.clustering", "_api.graph"])
def test_the_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"agglom.{name}"), verbose=False)
    assert failed == 0 < attempted
