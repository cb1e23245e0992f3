"""Files that the real Arm NN wrote, against its CpuRef backend. `make test-armnn` runs these.

Arm NN reads each case into a network of its own, and serialises that.
"""

import os
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from formats.armnn.cases import CASES
from formats.armnn.writer import Graph
from PIL import Image

from harness import data
from harness.engine import Model, UlnaError

ORACLE = os.environ.get("ULNA_ARMNN_ORACLE")
YEARS = {"22": 20, "33": 23}  # by the library's major version
REFUSED = 3

if not ORACLE:
    pytest.skip("make test-armnn runs these with the real Arm NN", allow_module_level=True)


YEAR = YEARS[subprocess.check_output([ORACLE], text=True).strip()]


class Peer:
    """Has Arm NN write the file `path`, and run its network."""

    def __init__(self, folder, source, feeds, input_ids, output_ids):
        self.path = folder / "model.armnn"
        ids = [" ".join(map(str, each)) for each in (input_ids, output_ids)]
        given = b"".join(array.tobytes() for array in feeds)
        command = [ORACLE, source, self.path, *ids]
        self.run = subprocess.run(command, input=given, capture_output=True, check=False)
        assert self.path.exists(), self.run.stderr.decode()

    @classmethod
    def of(cls, folder, graph):
        (folder / "source").write_bytes(graph.bytes())
        return cls(folder, folder / "source", graph.feeds, graph.input_ids, graph.output_ids)

    def results(self, like):
        assert self.run.returncode == 0, self.run.stderr.decode()
        ends = np.cumsum([array.nbytes for array in like])
        assert len(self.run.stdout) == ends[-1]
        return [
            np.frombuffer(self.run.stdout[end - array.nbytes : end], array.dtype).reshape(
                array.shape
            )
            for array, end in zip(like, ends, strict=True)
        ]


@pytest.mark.parametrize(
    ("name", "type"), [(name, type) for name, case in CASES.items() for type in case.types]
)
def test_layer(tmp_path, name, type):
    graph = CASES[name].graph(type, old=YEAR == 20)
    quirk = graph.quirks.get(YEAR, "")
    if graph.since > YEAR or quirk.startswith("unread"):
        pytest.skip(quirk or "this Arm NN is too old")
    peer = Peer.of(tmp_path, graph)
    results = Model(peer.path, threads=1).run(graph.feeds)
    graph.compare(results)
    if quirk or (peer.run.returncode == REFUSED and type != CASES[name].types[0]):
        pytest.skip(f"compared with NumPy alone: {quirk or 'CpuRef does not take that type'}")
    for tensor in graph.unwritten:
        tensor.is_compared = False
    graph.compare(results, peer.results(results))


@pytest.mark.parametrize("kind", ["Sqrt", "Exp", "Neg", "L2"])
def test_layer_that_arm_nn_writes_but_could_not_read(tmp_path, kind):
    x = np.random.default_rng(0).random((1, 4, 4, 2), np.float32)
    peer = Peer(tmp_path, kind, [x], [0], [0])
    results = Model(peer.path).run([x])
    np.testing.assert_allclose(results, peer.results(results), rtol=1e-5)


def test_stand_in(tmp_path):
    graph = Graph(old=YEAR == 20)
    x = graph.input(2)
    graph.layer("StandIn", x, gives=(x.real, x.real), numInputs=1, numOutputs=2)
    with pytest.raises(UlnaError, match="only the place of an operator"):
        Model(Peer.of(tmp_path, graph).path)


MODELS = [
    "mobilenet_v1_025_224_uint8",
    "mobilenet_v2_224_uint8",
    "mlperf_vww_96_float32",  # a MobileNet v1
    "mlperf_vww_96_int8",
    "mlperf_resnet8_float32",
]


@pytest.mark.parametrize("name", MODELS)
def test_converted_model(tmp_path, name):
    """As ArmnnConverter makes them. Engines round 8-bit layers differently, and later layers spread
    that, so the bound there is how far LiteRT is from CpuRef."""
    source = data.model(f"{name}.tflite")
    litert = Interpreter(str(source))
    (given,), (taken,) = litert.get_input_details(), litert.get_output_details()
    picture = (
        Image.open(data.sample("cat_224.bmp")).convert("RGB").resize(given["shape"][1:3].tolist())
    )
    x = np.asarray(picture, int)[None]
    x = {np.float32: x / 255, np.int8: x - 128, np.uint8: x}[given["dtype"]].astype(given["dtype"])
    peer = Peer(tmp_path, source, [x], [given["index"] << 8], [taken["index"] << 8])
    model = Model(peer.path)
    assert [port.name for port in model.inputs + model.outputs] == [given["name"], taken["name"]]
    (result,) = model.run([x])
    (wanted,) = peer.results([result])
    np.testing.assert_array_equal(result, Model(source).run([x])[0])
    assert result.argmax() == wanted.argmax()
    if x.dtype == np.float32:
        assert np.linalg.norm(result - wanted) <= 1e-4 * np.linalg.norm(wanted)
    else:
        litert.allocate_tensors()
        litert.set_tensor(given["index"], x)
        litert.invoke()
        steps = abs(litert.get_tensor(taken["index"]).astype(int) - wanted).max()
        np.testing.assert_allclose(result.astype(int), wanted, rtol=0, atol=max(steps, 1))
