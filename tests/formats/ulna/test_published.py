"""Published models give the same bits from a .ulna file, whether or not its packed weights fit."""

import numpy as np
import pytest

import ulna
from harness import data


def random_inputs(model, name):
    generator = np.random.default_rng(0)
    if name.startswith("silero"):  # 36 ms of sound, the state and the sample rate
        return generator.uniform(-1, 1, (1, 576)), generator.uniform(-1, 1, (2, 1, 128)), 16000
    shapes = [[size if isinstance(size, int) else 1 for size in x.shape] for x in model.inputs]
    pairs = zip(model.inputs, shapes, strict=True)
    return [generator.uniform(0, 100, shape).astype(port.dtype) for port, shape in pairs]


packed_again = pytest.mark.filterwarnings("ignore:the file's packed weights")


@pytest.mark.parametrize("isa", ["auto", pytest.param("portable", marks=packed_again)])
def test_saving_keeps_every_bit(isa, tmp_path):
    paths = sorted(p for p in data.path("models").iterdir() if p.suffix in (".tflite", ".onnx"))
    for path in (path for path in paths if "edgetpu" not in path.name):  # which cannot run
        ulna.load(path).save(tmp_path / "saved.ulna")
        original = ulna.load(path, options={"cpu.isa": isa})
        saved = ulna.load(tmp_path / "saved.ulna", threads=1, options={"cpu.isa": isa})
        inputs = random_inputs(original, path.name)
        pairs = zip(saved.session().run(*inputs), original.session().run(*inputs), strict=True)
        for found, expected in pairs:
            assert found.tobytes() == expected.tobytes(), path.name
