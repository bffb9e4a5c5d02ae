"""Imports point one way, and the package never loads the script."""

import ast

import pytest

from helpers import ROOT

LAYERS = ["play", "measure", "store", "report", "command"]
PLAYING = ("play.sampler", "measure.recorder", "measure.trained", "measure.agents")


def imports_of(layer):
    """Those at the top level of a file, and so not those for the type checker."""
    for file in (ROOT / "reinforce_lab" / layer).rglob("*.py"):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_below(layer):
    forbidden = [*LAYERS[LAYERS.index(layer) + 1 :]]
    if layer in ("store", "report"):
        forbidden += [*PLAYING, "measure.audit.audit_seed"]
    prefixes = ("reinforce_with_baseline", *(f"reinforce_lab.{name}" for name in forbidden))
    assert [name for name in imports_of(layer) if name.startswith(prefixes)] == []
