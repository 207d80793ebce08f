"""Runs the examples in the docs about trees, and in the docstrings, and checks what they print."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import agglom._tree
from agglom._cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = ["tutorial", "tree", "choosing-k", "plots", "saved-trees", "spss-and-r", "divisive", "measures"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PAGES)
def test_a_page(name):
    text = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for command in re.findall(r"^agglom (.*examples/.*)", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    examples = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert failed == 0 < attempted
    assert all((ROOT / "docs" / picture).is_file() for picture in re.findall(r"\((images/.*?)\)", text))


def test_the_docstrings():
    names = [module.name for module in pkgutil.iter_modules(agglom._tree.__path__, "agglom._tree.")]
    results = [
        doctest.testmod(importlib.import_module(name), verbose=False)
        for name in [*names, "agglom._report.page"]
    ]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)
