"""Models of one operator with many inputs, of which the first `fed` are given in the run."""

from formats.onnx import graphs


def node_model(op, inputs, output_count=1, fed=1, opset=21, **attributes):
    """The model and its feed. An input that is None is left out."""
    names = [f"x{index}" for index in range(len(inputs))]
    given = {name: x for name, x in zip(names, inputs, strict=True) if x is not None}
    feed = {name: given.pop(name) for name in names[:fed] if name in given}
    listed = " ".join(name if name in feed or name in given else "-" for name in names)
    outputs = " ".join(f"y{index}" for index in range(output_count))
    node = graphs.node(op, listed, outputs, **attributes)
    return graphs.model([node], feed, outputs, given, opset), feed


def run_node(*arguments, **options):
    proto, feed = node_model(*arguments, **options)
    return graphs.load(proto).run(feed)


def compare_node(*arguments, **options):
    """Checks it against ONNX Runtime, and returns the outputs."""
    proto, feed = node_model(*arguments, **options)
    return graphs.check(proto, feed).run(feed)
