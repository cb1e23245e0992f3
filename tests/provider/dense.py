"""A model of one fully connected layer, with its input and weights."""

from formats.onnx.graphs import node, value

from formats.onnx import graphs

X, W, B = graphs.random(2, 16), graphs.random(16, 8), graphs.random(8)


def dense(*overridable):
    constants = {"w": W, "b": B}
    inputs = [value("x", shape=["n", 16])]
    inputs += [value(name, shape=constants[name].shape) for name in overridable]
    return graphs.model([node("MatMul", "x w", "p"), node("Add", "p b")], inputs, "y", constants)
