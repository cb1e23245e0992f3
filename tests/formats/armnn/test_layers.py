"""Each layer, in files that are written from the schema, against NumPy."""

import subprocess

import pytest
from formats.armnn.cases import CASES

from formats.armnn import schema
from harness.build import BUILD
from harness.engine import Model

HAD_ATTRIBUTES = ("conv-", "conv_with", "depthwise", "fully_connected")


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    for type in CASES[name].types:
        for old in (False, True)[: 1 + name.startswith(HAD_ATTRIBUTES)]:
            graph = CASES[name].graph(type, old)
            graph.compare(Model(graph.bytes(), threads=1).run(graph.feeds))


def test_each_layer_of_the_schema_has_a_mapping_and_a_case():
    listing = subprocess.check_output([BUILD / "tests/test_formats_lists", "--list"], text=True)
    mapped = {line.split()[1] for line in listing.splitlines() if line.startswith("armnn ")}
    assert mapped | {"Input", "Output"} == set(schema.LAYERS)
    graphs = [case.graph(case.types[0]) for case in CASES.values()]
    tried = {layer["layer_type"] for graph in graphs for layer in graph.layers}
    assert tried | {schema.CODES["StandIn"]} == set(schema.CODES.values())
