"""Bad indexes fail on `cpu` as they do on `ref`, and leave the session usable."""

import numpy as np
import pytest
from onnx import parser

import ulna

ROWS, WIDTH, COUNT = 50, 64, 3000  # enough for several tasks
TABLE = f"float[{ROWS},{WIDTH}] x"
UPDATES = f"float[{COUNT},{WIDTH}] u"
EXPANDED = f"s = Constant<value_ints=[{COUNT},{WIDTH}]>() e = Expand(i, s)"
# The other inputs, the indexes' shape, and the nodes.
CASES = {
    "Gather": (TABLE, [COUNT], "y = Gather(x, i)"),
    "GatherND": (TABLE, [COUNT, 2], "y = GatherND(x, i)"),
    "GatherElements": (TABLE, [COUNT, WIDTH], "y = GatherElements(x, i)"),
    "expanded GatherElements": (TABLE, [COUNT, 1], f"{EXPANDED} y = GatherElements(x, e)"),
    "ScatterND": (f"{TABLE}, {UPDATES}", [COUNT, 1], "y = ScatterND(x, i, u)"),
    "ScatterElements": (f"{TABLE}, {UPDATES}", [COUNT, WIDTH], "y = ScatterElements(x, i, u)"),
    "expanded ScatterElements": (
        f"{TABLE}, {UPDATES}",
        [COUNT, 1],
        f'{EXPANDED} y = ScatterElements<reduction="add">(x, e, u)',
    ),
    "RoiAlign": (f"float[{ROWS},2,4,4] x, float[{COUNT},4] b", [COUNT], "y = RoiAlign(x, b, i)"),
}


@pytest.mark.parametrize("bad", [ROWS, -ROWS - 1, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("name", CASES)
def test_the_first_bad_index_is_named(name, bad):
    others, shape, nodes = CASES[name]
    text = f"g ({others}, int64{shape} i) => (float[] y) {{ {nodes} }}"
    source = parser.parse_model('<ir_version: 10, opset_import: ["": 18]> ' + text)
    cpu = ulna.load(source.SerializeToString(), backends="cpu", threads=3)
    ref = ulna.load(source.SerializeToString(), backends="ref")
    generator = np.random.default_rng(0)
    floats = [generator.random(port.shape, np.float32) for port in cpu.inputs[:-1]]
    good = generator.integers(-ROWS, ROWS, shape)
    spoilt = good.copy()
    spoilt[COUNT // 3], spoilt[-1] = bad, 999
    for model in (cpu, ref):
        with pytest.raises(ulna.Error, match=f"index {bad} is outside an axis of {ROWS}"):
            model.run(*floats, spoilt)
    np.testing.assert_allclose(cpu.run(*floats, good)[0], ref.run(*floats, good)[0], rtol=1e-5)
