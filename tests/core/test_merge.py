import copy
import random

import pytest

from ebc_cli.explain import origins
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import lookup
from support import trees


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([{"t": {"a": 1, "b": 1}}, {"t": {"b": 2}}], {"t": {"a": 1, "b": 2}}),
        ([{"a": [1, 2]}, {"a": []}], {"a": []}),
        ([{"a": 1}, {"a": None, "t": {"b": None}}], {"a": 1, "t": {}}),
        ([{"a": 1, "t": {"b": 1}}, {"a": {"b": 1}, "t": False}], {"a": {"b": 1}, "t": False}),
    ],
)
def test_rules(layers, expected):
    assert merge(layers) == expected


@pytest.mark.parametrize("seed", range(10))
def test_properties(seed):
    rng = random.Random(seed)
    for _ in range(50):
        tables = [trees.table(rng) for _ in range(3)]
        before = copy.deepcopy(tables)
        merged = merge(tables)
        assert tables == before
        assert merge([merge(tables[:2]), {}, tables[2], tables[2]]) == merged
        layers = [Layer(str(index), "", table) for index, table in enumerate(tables)]
        for path, winner, _ in origins(merged, layers, (), reveal=True):
            holders = [layer for layer in layers if lookup(layer.settings, *path) is not None]
            assert winner.provider == holders[-1].name
            assert winner.value == lookup(merged, *path) == lookup(holders[-1].settings, *path)
