"""Published models: Ulna takes all of each, and gives the CPU provider's results."""

import numpy as np
import pytest

from formats.onnx import graphs
from formats.onnx import test_published as published
from harness import data
from provider import sessions


def start_both(name):
    session = sessions.start(data.model(name))
    assert len(sessions.partitions(session)) == 1
    assert not sessions.left(session)
    return session, graphs.oracle(data.model(name))


@pytest.mark.parametrize(("name", "sample", "scale"), published.FLOAT_MODELS)
def test_float_models(name, sample, scale):
    session, peer = start_both(name)
    (port,) = session.get_inputs()
    feed = {port.name: published.picture(sample, port.shape) * scale}
    for got, wanted in zip(session.run(None, feed), peer.run(None, feed), strict=True):
        assert graphs.distance(got, wanted) < 1e-4


def test_quantised_shufflenet():
    """The yardstick is that of the importer's own test."""
    session, peer = start_both(published.SHUFFLENET)
    x = published.standardise(published.picture("cat_224.bmp", (1, 3, 224, 224)))
    wanted, nudged = (peer.run(None, {"input": x * factor})[0] for factor in (1, 1.001))
    (got,) = session.run(None, {"input": x})
    assert got.argmax() == wanted.argmax()
    assert graphs.distance(got, wanted) <= graphs.distance(nudged, wanted)


def test_silero_with_batches_that_change():
    session, peer = start_both("silero_vad_16k_float32.onnx")
    for batch in (1, 5, 2, 1):
        sound, state = graphs.random(batch, 576) / 4, graphs.random(2, batch, 128) / 4
        feed = {"input": sound, "state": state, "sr": np.array(16000)}
        graphs.assert_same(session.run(None, feed), peer.run(None, feed), atol=1e-4)
