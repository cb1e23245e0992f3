"""Sessions of ONNX Runtime with the provider in them."""

from functools import cache

import onnxruntime

from formats.onnx import graphs
from harness.build import BUILD

NAME = "UlnaExecutionProvider"
LIBRARY = BUILD / "libulna_provider.so"


@cache
def devices():
    onnxruntime.register_execution_provider_library("ulna", str(LIBRARY))
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def session_options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def start(source, options=None, **provider_options):
    """`source` is a path or a ModelProto."""
    options = options or session_options()
    options.add_provider_for_devices(devices(), provider_options)
    # Python would otherwise answer a failure by trying again without the provider.
    return onnxruntime.InferenceSession(serialized(source), options, enable_fallback=False)


def serialized(source):
    return source.SerializeToString() if hasattr(source, "SerializeToString") else source


def partitions(session):
    """The sorted operators of each of Ulna's partitions, in subgraphs too."""
    found = [part for part in session.get_provider_graph_assignment_info() if part.ep_name == NAME]
    return [sorted(node.op_type for node in part.get_nodes()) for part in found]


def left(session):
    """The sorted operators that ONNX Runtime runs itself."""
    others = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != NAME]
    return sorted(node.op_type for part in others for node in part.get_nodes())


def check(model, *feeds, **provider_options):
    """Holds a session to the CPU provider's results, and returns it."""
    session, peer = start(model, **provider_options), graphs.oracle(serialized(model))
    for feed in feeds:
        graphs.assert_same(session.run(None, feed), peer.run(None, feed))
    return session
