"""A decoder's layer copies nothing of the cache's size, and repeats no other layer's arithmetic."""

import numpy as np
import pytest
from onnx import parser

import ulna
from formats.onnx import graphs

HEADS, SHARED, DEPTH = 6, 2, 8
CONSTANTS = f"""
    int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] zero = {{0}},
    int64[1] heads = {{{HEADS}}}, int64[5] thrice = {{1, 1, 3, 1, 1}},
    int64[5] outer = {{1, 3, 1, 1, 1}}, int64[5] inner = {{1, 1, 1, 3, 1}},
    int64[6] runs = {{0, 0, 0, 1, 1, 1}}, int64[6] turns = {{0, 1, 0, 1, 0, 1}},
    int64[4] whole = {{1, 3, 1, 1}}, int64[4] by_token = {{0, 0, {HEADS}, {DEPTH}}},
    float half = {{0.5}}, float shown = {{0}}, float lowest = {{-3.4e38}}"""
# Each makes `X_all` from the cache `X`.
MERGE = """X_batch = Shape<end=1>(X) X_rest = Shape<start=2>(X)
    X_shape = Concat<axis=0>(X_batch, heads, X_rest) X_all = Reshape(X_copies, X_shape)"""
REPEATS = {
    "expand": f"X_5 = Unsqueeze(X, two) X_copies = Expand(X_5, thrice) {MERGE}",
    "tile": f"X_5 = Unsqueeze(X, two) X_copies = Tile(X_5, thrice) {MERGE}",
    "concat": f"X_5 = Unsqueeze(X, two) X_copies = Concat<axis=2>(X_5, X_5, X_5) {MERGE}",
    "gather": "X_all = Gather<axis=1>(X, runs)",
}
# These put the heads in another order, or repeat something else.
NEAR_MISSES = {
    "whole tile": "X_all = Tile(X, whole)",
    "outer axis": f"X_5 = Unsqueeze(X, one) X_copies = Expand(X_5, outer) {MERGE}",
    "inner axis": f"X_5 = Unsqueeze(X, three) X_copies = Expand(X_5, inner) {MERGE}",
    "gather in turns": "X_all = Gather<axis=1>(X, turns)",
}


def spell(ports, body, outputs="float[] y"):
    return parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g ({ports}) => ({outputs}) <{CONSTANTS}> {{ {body} }}""").SerializeToString()


def spelled_layer(repeat):
    """As Optimum exports it, with the keys scaled and the mask cut to their length."""
    shapes = {"q": HEADS, "k": SHARED, "v": SHARED, "past_key": SHARED, "past_value": SHARED}
    ports = [f"float[?, {heads}, ?, {DEPTH}] {name}" for name, heads in shapes.items()]
    return spell(
        ", ".join([*ports, "bool[?, 1, ?, ?] flags"]),
        f"""present_key = Concat<axis=2>(past_key, k) present_value = Concat<axis=2>(past_value, v)
        {repeat.replace("X", "present_key")} {repeat.replace("X", "present_value")}
        length = Shape<start=2, end=3>(present_key_all) cut = Slice(flags, zero, length, three)
        mask = Where(cut, shown, lowest)
        columns = Transpose<perm=[0, 1, 3, 2]>(present_key_all) scaled = Mul(columns, half)
        products = MatMul(q, scaled) scores = Add(products, mask) weights = Softmax(scores)
        y = MatMul(weights, present_value_all)""",
        "float[] y, float[] present_key, float[] present_value",
    )


def converse(source, tolerance=1e-5, **options):
    """Runs a prompt and some tokens beside ONNX Runtime, and gives the layers' operators."""
    model, peer = ulna.load(source, states="auto", **options), graphs.oracle(source)
    session, generator = model.session(), np.random.default_rng(0)
    caches = [np.zeros((2, SHARED, 0, DEPTH), np.float32)] * 2
    for tokens in (126, 1, 1, 1, 3):
        feed = {
            name: generator.standard_normal((2, heads, tokens, DEPTH), np.float32)
            for name, heads in {"q": HEADS, "k": SHARED, "v": SHARED}.items()
        }
        seen = np.tri(tokens, 140, caches[0].shape[2], bool)
        feed["flags"] = np.stack([seen, seen & (np.arange(140) >= 70)])[:, None]  # padded in front
        wanted, *caches = peer.run(None, feed | {"past_key": caches[0], "past_value": caches[1]})
        graphs.assert_same(session.run(feed), [wanted], 1e-4, tolerance)
    return [layer.op for layer in model.explain().layers if layer.backend != "engine"]


@pytest.mark.parametrize("repeat", REPEATS)
def test_attention_reads_the_cache_itself(repeat):
    layers = converse(spelled_layer(REPEATS[repeat]))
    assert sorted(layers) == ["attention", "concat", "concat", "slice"]


@pytest.mark.parametrize("repeat", NEAR_MISSES)
def test_other_copies_of_heads_are_kept(repeat):
    assert "attention" in converse(spelled_layer(NEAR_MISSES[repeat]))


def test_a_query_that_sees_no_key_gives_zeros():
    """The spelled-out softmax divides 0 by 0 there. The other rows must not notice."""
    source = spell(
        f"float[1, 1, 2, {DEPTH}] x, float[2, 2] mask",
        """columns = Transpose<perm=[0, 1, 3, 2]>(x) products = MatMul(x, columns)
        scores = Add(products, mask) weights = Softmax(scores) y = MatMul(weights, x)""",
    )
    feed = {"x": graphs.random(1, 1, 2, DEPTH), "mask": np.float32([[0, 0], [-np.inf] * 2])}
    (wanted,) = graphs.oracle(source).run(None, feed)
    assert np.isnan(wanted[0, 0, 1]).all()
    graphs.assert_same(ulna.load(source).run(feed), [np.nan_to_num(wanted)])


def test_heads_are_not_repeated_even_if_their_sizes_come_from_other_inputs():
    """As PyTorch's newer exporter has it. The batch and the length may then stretch as well."""
    repeat = """X_5 = Unsqueeze(X, two) X_copies = Expand(X_5, parted)
        X_all = Reshape<allowzero=1>(X_copies, merged)"""
    source = spell(
        f"""float[?, {HEADS}, ?, {DEPTH}] q, float[?, {SHARED}, ?, {DEPTH}] k,
        float[?, {SHARED}, ?, {DEPTH}] v, float[?, ?] past""",
        f"""batch = Shape<end=1>(past) old = Shape<start=1>(past) new = Shape<start=2, end=3>(q)
        length = Add(old, new) depth = Shape<start=3>(q)
        parted = Concat<axis=0>(batch, two, three, length, depth)
        merged = Concat<axis=0>(batch, heads, length, depth)
        {repeat.replace("X", "k")} {repeat.replace("X", "v")}
        columns = Transpose<perm=[0, 1, 3, 2]>(k_all) scores = MatMul(q, columns)
        weights = Softmax(scores) y = MatMul(weights, v_all)""",
    )
    model = ulna.load(source)
    for batch, length in [(2, 5), (1, 5), (2, 1)]:
        feed = {"q": graphs.random(1, HEADS, 2, DEPTH), "past": graphs.random(2, 3)}
        feed["k"] = graphs.random(batch, SHARED, length, DEPTH)
        feed["v"] = -feed["k"]
        graphs.assert_same(model.run(feed), graphs.oracle(source).run(None, feed))
    layers = [layer.op for layer in model.explain().layers if layer.backend != "engine"]
    assert layers == ["broadcast", "broadcast", "attention"]


def test_a_float16_cache_is_not_widened():
    layers = converse(spelled_layer(REPEATS["expand"]), 1e-2, state_type="float16")
    assert sorted(layers) == ["attention", "cast", "cast", "concat", "concat", "slice"]


def test_heads_may_be_repeated_before_they_are_put_first():
    repeat = """X_5 = Unsqueeze(X, three) X_copies = Expand(X_5, inner)
        X_all = Reshape(X_copies, by_token)"""
    source = spell(
        f"float[?, ?, {HEADS}, {DEPTH}] q, float[?, ?, {SHARED}, {DEPTH}] kv",
        f"""{repeat.replace("X", "kv")} rows = Transpose<perm=[0, 2, 1, 3]>(q)
        columns = Transpose<perm=[0, 2, 3, 1]>(kv_all) values = Transpose<perm=[0, 2, 1, 3]>(kv_all)
        scores = MatMul(rows, columns) weights = Softmax(scores) y = MatMul(weights, values)""",
    )
    model = ulna.load(source)
    for batch in (2, 1):  # which stretches
        feed = {
            "q": graphs.random(2, 3, HEADS, DEPTH),
            "kv": graphs.random(batch, 5, SHARED, DEPTH),
        }
        graphs.assert_same(model.run(feed), graphs.oracle(source).run(None, feed))
    assert "broadcast" not in [layer.op for layer in model.explain().layers]


def grouped_layers(count):
    """With a window, so that there is a mask to make as well as positions."""
    body = "".join(
        f"""x{i + 1} = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2,
            local_window_size=3>(x{i}, x{i}, x{i}, , , last, total)\n"""
        for i in range(count)
    )
    ports = "float[?, ?, 32] x0, int32[?] last, int32 total"
    return ulna.load(spell(ports, body, f"float[] x{count}")).explain().layers


def test_layers_share_their_arithmetic_on_positions():
    def arithmetic(layers):
        return [layer.op for layer in layers if layer.op in ("add", "sub", "max", "range")]

    assert arithmetic(grouped_layers(1))
    assert sorted(arithmetic(grouped_layers(3))) == sorted(arithmetic(grouped_layers(1)))


@pytest.mark.parametrize("tokens", [1, 35])
def test_a_long_context_gives_the_same_bits_on_any_number_of_threads(tokens):
    feed = {"q": graphs.random(1, HEADS, tokens, 32), "kv": graphs.random(1, SHARED, 1100, 32)}
    proto = graphs.model([graphs.node("Attention", "q kv kv")], feed, opset=23)
    source = proto.SerializeToString()
    first, *others = (ulna.load(source, threads=count).run(feed) for count in (1, 2, 16))
    graphs.assert_same(first, graphs.oracle(source).run(None, feed))
    for outputs in others:
        graphs.assert_same(outputs, first, 0, 0)
