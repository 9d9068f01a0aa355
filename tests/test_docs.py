"""The examples in the docstrings, the README and the manual run, and their links lead somewhere."""

import ast
import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import nltfast as nlt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = [
    each.name
    for each in pkgutil.walk_packages(nlt.__path__, "nltfast.")
    if ">>>" in Path(each.module_finder.find_spec(each.name).origin).read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    """They are read from the source, since a public class names its package as its module."""
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    for node in ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            names = vars(module) | {"np": np, "nlt": nlt}
            text = ast.get_docstring(node) or ""
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, None, 0))
    assert runner.tries and not runner.failures


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_manual_examples(page, capsys):
    """A comment after a call of print is what it prints, in order."""
    namespace = {}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        for promised in re.findall(r"^print\(.*\)  # (.*)$", example, re.M):
            assert promised in printed
            printed = printed.partition(promised)[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
