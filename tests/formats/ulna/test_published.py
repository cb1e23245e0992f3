"""Published models give the same bits from a .ulna file, whether or not its packed weights fit."""

import numpy as np
import pytest

import ulna
from harness import data


def random_input(port, generator):
    shape = [size if isinstance(size, int) and size >= 0 else 1 for size in port.shape]
    return generator.uniform(0, 100, shape).astype(port.type)


packed_again = pytest.mark.filterwarnings("ignore:the file's packed weights")


@pytest.mark.parametrize("isa", ["auto", pytest.param("portable", marks=packed_again)])
def test_saving_keeps_every_bit(isa, tmp_path):
    # The first cannot run, and the second needs inputs of particular sizes.
    left_out = ("mnist_lstm_edgetpu", "silero")
    paths = sorted(p for p in data.path("models").iterdir() if p.suffix in (".tflite", ".onnx"))
    for path in (path for path in paths if not path.name.startswith(left_out)):
        ulna.load(path).save(tmp_path / "saved.ulna")
        original = ulna.load(path, options={"cpu.isa": isa})
        saved = ulna.load(tmp_path / "saved.ulna", threads=1, options={"cpu.isa": isa})
        inputs = [random_input(port, np.random.default_rng(0)) for port in original.inputs]
        pairs = zip(saved.session().run(*inputs), original.session().run(*inputs), strict=True)
        for found, expected in pairs:
            assert found.tobytes() == expected.tobytes(), path.name
