"""Imports run one way, and all that the source needs is packaged."""

import ast
import tomllib
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["recipes", "curriculum", "eval", "training", "scripts"]
SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


@pytest.fixture(scope="module")
def imports():
    """Pairs of modules, each as the parts of its path. Lazy imports count too."""
    pairs = []
    for path in SOURCES:
        here = path.with_suffix("").parts
        for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                there = (*here[: -node.level], *filter(None, (node.module or "").split(".")))
                pairs += [
                    (here, (*there, name.name) if ROOT.joinpath(*there).is_dir() else there) for name in node.names
                ]
    assert len(pairs) > len(SOURCES)
    return pairs


def test_no_layer_imports_one_above_it(imports):
    assert [(here, there) for here, there in imports if LAYERS.index(there[0]) > LAYERS.index(here[0])] == []


@pytest.mark.parametrize("depth", [2, 3, None], ids=["packages", "their parts", "modules"])
def test_nothing_imports_itself_by_way_of_another(imports, depth):
    graph = nx.DiGraph((here[:depth], there[:depth]) for here, there in imports)
    assert [cycle for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1] == []


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(("toolload", *path.parent.parts)) for path in SOURCES}
