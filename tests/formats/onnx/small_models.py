"""A convolutional, a recurrent and a transformer model, spelled as PyTorch's exporter does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx

WIDTH, HEADS, WORDS = 32, 2, 50


class SmallModel(NamedTuple):
    proto: onnx.ModelProto
    feed: Callable  # (generator, batch, length) -> arrays by name


def parse(text, shapes, **constants):
    """`shapes` are those of random weights, scaled so that sums stay near 1."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> small {text}')
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        summed = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
        constants[name] = (generator.standard_normal(shape) / np.sqrt(summed)).astype(np.float32)
    for name, array in constants.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    for node in proto.graph.node:
        node.name = f"make_{node.output[0]}"
    return onnx.shape_inference.infer_shapes(proto)


def convolutional():
    text = """(float[batch, 3, height, 12] x) => (float[batch, 10] y) {
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1)
        n1 = BatchNormalization(c1, ones, b1, mean, ones)
        r1 = Relu(n1)
        p1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
        c2 = Conv<pads = [1, 1, 1, 1], group = 16>(p1, w2, b2)
        r2 = Clip(c2, zero, six)
        c3 = Conv(r2, w3, b3)
        s3 = Add(c3, p1)
        r3 = LeakyRelu<alpha = 0.1>(s3)
        c4 = Conv(r3, w4)
        g4 = Sigmoid(c4)
        r4 = Mul(c4, g4)
        both = Concat<axis = 1>(r3, r4)
        pooled = GlobalAveragePool(both)
        flat = Flatten(pooled)
        d5 = Gemm<transB = 1>(flat, w5, b5)
        r5 = Relu(d5)
        y = MatMul(r5, w6)
    }"""
    shapes = {"w1": (16, 3, 3, 3), "w2": (16, 1, 3, 3), "w5": (32, 32), "b5": (32,), "w6": (32, 10)}
    shapes |= dict.fromkeys(["w3", "w4"], (16, 16, 1, 1))
    shapes |= dict.fromkeys(["b1", "b2", "b3", "mean"], (16,))
    numbers = {"ones": np.ones(16, np.float32), "zero": np.float32(0), "six": np.float32(6)}

    def feed(generator, batch, length):
        return {"x": generator.standard_normal((batch, 3, length, 12), np.float32)}

    return SmallModel(parse(text, shapes, **numbers), feed)


def recurrent():
    text = """(int64[length, batch] ids) => (float[length, batch, 10] y) {
        x = Gather(words, ids)
        directions = LSTM<hidden_size = 16, direction = "bidirectional">(x, w1, r1, b1)
        beside = Transpose<perm = [0, 2, 1, 3]>(directions)
        joined = Reshape(beside, merged)
        way = GRU<hidden_size = 32, linear_before_reset = 1>(joined, w2, r2, b2)
        hidden = Squeeze(way, second)
        product = MatMul(hidden, w3)
        y = Add(product, b3)
    }"""
    shapes = {"words": (WORDS, WIDTH), "w1": (2, 64, WIDTH), "r1": (2, 64, 16), "b1": (2, 128)}
    shapes |= {"w2": (1, 96, 32), "r2": (1, 96, 32), "b2": (1, 192), "w3": (32, 10), "b3": (10,)}
    proto = parse(text, shapes, merged=[0, 0, -1], second=[1])
    for tensor in proto.graph.initializer:  # so that the input counts for as much as the biases
        if tensor.name in ("words", "w1", "r1", "w2", "r2"):
            larger = onnx.numpy_helper.to_array(tensor) * 8
            tensor.CopyFrom(onnx.numpy_helper.from_array(larger, tensor.name))

    def feed(generator, batch, length):
        return {"ids": generator.integers(0, WORDS, (length, batch))}

    return SmallModel(proto, feed)


def dense(y, x):
    return f"{y}_product = MatMul({x}, {y}_w)\n{y} = Add({y}_product, {y}_b)"


def heads(name, order):
    return f"""{dense(name, "x0")}
        {name}_split = Reshape({name}, split)
        {name}_heads = Transpose<perm = {order}>({name}_split)"""


def transformer():
    """One layer of BERT."""
    text = f"""(int64[batch, length] ids, int64[batch, length] mask, int64[batch, length] segments)
        => (float[batch, length, {WIDTH}] y) {{
        shape = Shape(ids)
        count = Gather(shape, second)
        end = Unsqueeze(count, axis0)
        places = Slice(all_places, axis0, end, axis1, axis1)
        by_word = Gather(word_table, ids)
        by_segment = Gather(segment_table, segments)
        by_place = Gather(place_table, places)
        partial = Add(by_word, by_segment)
        embedded = Add(partial, by_place)
        x0 = LayerNormalization<epsilon = 1e-12>(embedded, scale, shift)

        mask3 = Unsqueeze(mask, axis1)
        mask4 = Unsqueeze(mask3, axis2)
        kept = Cast<to = 1>(mask4)
        dropped = Sub(one, kept)
        penalty = Mul(dropped, low)

        {heads("q", [0, 2, 1, 3])}
        {heads("k", [0, 2, 3, 1])}
        {heads("v", [0, 2, 1, 3])}
        dots = MatMul(q_heads, k_heads)
        scaled = Div(dots, root_depth)
        scores = Add(scaled, penalty)
        shares = Softmax<axis = 3>(scores)
        mixed = MatMul(shares, v_heads)
        beside = Transpose<perm = [0, 2, 1, 3]>(mixed)
        context = Reshape(beside, merged)
        {dense("out", "context")}
        sum1 = Add(out, x0)
        x1 = LayerNormalization<epsilon = 1e-12>(sum1, scale, shift)

        {dense("up", "x1")}
        ratio = Div(up, root_two)
        error = Erf(ratio)
        doubled = Add(error, one)
        gated = Mul(up, doubled)
        active = Mul(gated, half)
        {dense("down", "active")}
        sum2 = Add(down, x1)
        y = LayerNormalization<epsilon = 1e-12>(sum2, scale, shift)
    }}"""
    shapes = {"word_table": (WORDS, WIDTH), "segment_table": (2, WIDTH), "place_table": (16, WIDTH)}
    shapes["shift"] = (WIDTH,)
    for name in ("q", "k", "v", "out", "up", "down"):
        shapes |= {f"{name}_w": (WIDTH, WIDTH), f"{name}_b": (WIDTH,)}
    depth = WIDTH // HEADS
    numbers = {"one": 1, "half": 0.5, "low": -1e4, "root_two": 2**0.5, "root_depth": depth**0.5}
    numbers["scale"] = np.linspace(0.5, 1.5, WIDTH)
    constants = {name: np.float32(number) for name, number in numbers.items()}
    constants |= {f"axis{axis}": [axis] for axis in range(3)}
    constants |= {"split": [0, 0, HEADS, depth], "merged": [0, 0, WIDTH], "second": 1}

    def feed(generator, batch, length):
        ids, segments = (generator.integers(0, most, (batch, length)) for most in (WORDS, 2))
        mask = np.ones_like(ids)
        mask[-1, length - length // 3 :] = 0
        return {"ids": ids, "mask": mask, "segments": segments}

    return SmallModel(parse(text, shapes, all_places=np.arange(16)[None], **constants), feed)
