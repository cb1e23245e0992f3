"""However attention is spelled, ten times the tokens take at most eleven times the memory."""

import bisect

import numpy as np
import pytest
from onnx import parser

import ulna
from formats.onnx import graphs

TOKENS, DEPTH = 150, 8
# Each makes the `masked` scores from the `scores` of x, which has `n` tokens.
SQUARE = "size = Concat<axis=0>(n, n) ones = Expand(yes, size) "
POSITIONS = "count = Squeeze(n) across = Range(i0, count, i1) down = Unsqueeze(across, last) "
WORDS = "top = ReduceMax<keepdims=0>(x, last) real = Less(top, two) words = Unsqueeze(real, row) "
ADD = "mask = Where(seen, zero, never) masked = Add(scores, mask)"
MASKS = {
    "none": "masked = Identity(scores)",
    "padding": WORDS + "masked = Where(words, scores, low)",
    "padding spread over the queries": (
        f"{WORDS} {POSITIONS} all = GreaterOrEqual(down, i0) seen = And(all, words) {ADD}"
    ),
    "expanded padding": f"{WORDS} size = Concat<axis=0>(n, n) seen = Expand(words, size) {ADD}",
    "padding in the shape of the scores": (
        f"{WORDS} size = Shape(scores) all = Expand(yes, size) seen = And(all, words) "
        "masked = Where(seen, scores, low)"
    ),
    "lower triangle": f"{SQUARE} seen = Trilu<upper=0>(ones) {ADD}",
    "filled upper triangle": SQUARE + "late = Trilu(ones, i1) masked = Where(late, never, scores)",
    "triangle of the lowest float": (
        "size = Concat<axis=0>(n, n) all = Expand(lowest, size) mask = Trilu(all, i1) "
        "masked = Add(mask, scores)"
    ),
    "compared positions": f"{POSITIONS} seen = LessOrEqual(across, down) {ADD}",
    "causal with padding": (
        f"{WORDS} {POSITIONS} early = GreaterOrEqual(down, across) seen = And(early, words) {ADD}"
    ),
}


def spell(rank, mask):
    """Every size but the depth is open."""
    axes = ", ".join([*"abc"[: rank - 2], "tokens", str(DEPTH)])
    order = [*range(rank - 2), rank - 1, rank - 2]
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[{axes}] x) => (float[] y)
        <float zero = {{0}}, float two = {{2}}, float low = {{-1e9}}, float lowest = {{-3.4e38}},
         bool yes = {{1}}, int64 i0 = {{0}}, int64 i1 = {{1}},
         int64[1] last = {{-1}}, int64[1] row = {{-2}}>
        {{ n = Shape<start=-2, end=-1>(x) keys = Transpose<perm={order}>(x)
           products = MatMul(x, keys) scores = Div(products, two) {MASKS[mask]}
           weights = Softmax(masked) y = MatMul(weights, x) }}""")
    model.graph.initializer.add(name="never", data_type=1, float_data=[-np.inf])
    return model.SerializeToString()


def tokens(rank, count):
    x = np.random.default_rng(0).standard_normal([*[2, 1, 2][: rank - 2], count, DEPTH], np.float32)
    x[..., 0, :] = 1  # so that every query has a key to see
    return x


def fits(model, x, size):
    try:
        ulna.load(model, threads=1, limits={"max_session_bytes": size}).run(x)
    except ulna.Error as error:
        assert error.status == "limit_exceeded"
        return False
    return True


# On five axes, a square mask that differs between batches is still made.
SQUARES_OF_WORDS = [name for name in MASKS if "padding" in name and name != "padding"]
CASES = [(n, mask) for n in (2, 3, 4, 5) for mask in MASKS if n < 5 or mask not in SQUARES_OF_WORDS]


@pytest.mark.parametrize(("rank", "mask"), CASES)
def test_memory_is_linear_in_the_tokens(rank, mask):
    model, x = spell(rank, mask), tokens(rank, TOKENS)
    (wanted,) = graphs.oracle(model).run(None, {"x": x})
    assert graphs.distance(ulna.load(model).run(x)[0], wanted) < 1e-5
    sizes = range(1024, 2**22, 1024)
    least = sizes[bisect.bisect(sizes, False, key=lambda size: fits(model, x, size))]
    assert fits(model, tokens(rank, 10 * TOKENS), 11 * least)
