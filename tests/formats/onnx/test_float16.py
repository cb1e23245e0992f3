"""Float16 files give ONNX Runtime's results, with the fusions and kernels of float32 ones."""

import numpy as np
import pytest
from onnx import numpy_helper, parser

import ulna
from formats.onnx import graphs

HALF = np.float16
ROUNDING = {"rtol": 2e-3, "atol": 1e-3}
NORM = """m = ReduceMean(x, last)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, last)
    e = Add(v, epsilon)  s = Sqrt(e)  n = Div(d, s)"""
NORM_CONSTANTS = {"last": np.int64([-1]), "two": HALF(2), "epsilon": HALF(1e-5)}


def parse(text, **constants):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g '
    model = parser.parse_model(header + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()
    )
    return model


def halves(*shape):
    return graphs.random(*shape, dtype=HALF)


def with_outlier():
    x = halves(2, 64)
    x[0, 0] = 300
    return x


def check(model, feed):
    """Returns the kinds of layer that compute, as backends are offered them."""
    loaded = graphs.check(model, feed, **ROUNDING)
    assert not [p for p in loaded.placements if p.backend == "ref"]
    kinds = graphs.kinds(graphs.load(model, backends="ref"))
    return [kind for kind in kinds if kind not in ("convert", "cast")]


@pytest.mark.parametrize("is_scaled", [False, True])
def test_a_large_convolution_keeps_narrow_weights_unless_a_scale_is_folded_into_them(is_scaled):
    last = "y = Mul(c, scales)" if is_scaled else "y = Relu(c)"
    constants = {"w": halves(256, 256, 1, 1) / 16, "scales": halves(256, 1, 1)}
    model = parse(
        f"(float16[1,256,3,3] x) => (float16[] y) {{ c = Conv(x, w)  {last} }}", **constants
    )
    assert "mul" not in check(model, {"x": halves(1, 256, 3, 3)})
    assert any("f32_float16" in p.kernel for p in graphs.load(model).placements) != is_scaled


def norm_model():
    return parse(f"(float16[2,64] x) => (float16[] n) {{ {NORM} }}", **NORM_CONSTANTS)


def test_a_spelled_out_norm_is_fused_and_does_not_overflow():
    assert check(norm_model(), {"x": with_outlier()}) == ["layer_norm"]


@pytest.mark.parametrize(
    ("argument", "kind"),
    [
        ("u = Div(x, root)  g = Erf(u)", "gelu"),
        (
            "p = Pow(x, three)  c = Mul(p, cubic)  s = Add(x, c)  u = Mul(s, slope)  g = Tanh(u)",
            "gelu_tanh",
        ),
    ],
)
def test_gelu_is_recognised_from_rounded_constants(argument, kind):
    numbers = {"root": 2**0.5, "three": 3, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}
    model = parse(
        f"(float16[64] x) => (float16[] y) {{ {argument}  a = Add(g, one)  b = Mul(x, a)"
        "  y = Mul(b, half) }",
        **{name: HALF(v) for name, v in (numbers | {"one": 1, "half": 0.5}).items()},
    )
    assert check(model, {"x": halves(64) * 2}) == [kind]


@pytest.mark.parametrize(
    "masking",
    [
        "h = Cast<to=10>(hidden)  m = Mul(h, lowest16)  z = Add(s, m)  p = Softmax(z)",
        "h = Cast<to=1>(hidden)  w = Mul(h, lowest32)  m = Cast<to=10>(w)  z = Add(s, m)"
        "  p = Softmax(z)",
        "h = Cast<to=10>(hidden)  m = Mul(h, lowest16)  z = Add(s, m)  w = Cast<to=1>(z)"
        "  e = Softmax(w)  p = Cast<to=10>(e)",
    ],
    ids=["float16 mask", "cast mask", "cast softmax"],
)
def test_attention_is_fused_and_a_row_that_is_all_masked_is_finite(masking):
    model = parse(
        "(float16[1,2,4,8] q, float16[1,2,8,4] k, float16[1,2,4,8] v, bool[4,4] hidden)"
        f" => (float16[] y) {{ s = MatMul(q, k)  {masking}  y = MatMul(p, v) }}",
        lowest16=np.finfo(HALF).min,
        lowest32=np.finfo(np.float32).min,
    )
    # Whole scores below -16: with the mask they overflow float16, and are exact in float32.
    feed = {
        "q": -np.rint(2 + abs(halves(1, 2, 4, 8))),
        "k": np.rint(2 + abs(halves(1, 2, 8, 4))),
        "v": halves(1, 2, 4, 8),
        "hidden": np.triu(np.ones((4, 4), bool)),
    }
    assert np.isfinite(graphs.load(model).run(feed)[0]).all()
    assert "attention" in check(model, feed)


def test_a_pair_of_casts_rounds():
    model = parse("(float[3] x) => (float[] y) { h = Cast<to=10>(x)  y = Cast<to=1>(h) }")
    graphs.check(model, {"x": np.float32([1.0001, 1e6, 1e-9])}, rtol=0, atol=0)


def test_an_operator_that_the_reader_spells_out_does_not_round():
    model = parse("(float16[2,64] x) => (float16[] y) { s = ReduceSumSquare(x)  y = Sqrt(s) }")
    graphs.check(model, {"x": with_outlier()}, **ROUNDING)


def test_a_portable_file_adds_no_rounding(tmp_path):
    model = parse("(float16[64] x) => (float16[] y) { s = ReduceL2(x)  y = Div(x, s) }")
    ulna.load(model.SerializeToString()).save(tmp_path / "model.ulna", portable=True)
    x = np.full(64, 30000, HALF)  # whose norm is beyond float16
    np.testing.assert_array_equal(ulna.load(tmp_path / "model.ulna").run(x)[0], np.full(64, 1 / 8))


def test_a_convolution_takes_in_its_batch_norm():
    model = parse(
        "(float16[1,8,6,6] x) => (float16[] y)"
        " { c = Conv(x, w)  n = BatchNormalization(c, a, b, b, a)  y = Relu(n) }",
        w=halves(8, 8, 3, 3) / 8,
        a=1 + abs(halves(8)),
        b=halves(8),
    )
    kinds = check(model, {"x": halves(1, 8, 6, 6)})
    assert kinds == ["transpose", "conv", "relu", "transpose"]


def test_4_bit_weights_with_float16_scales_stay_4_bit():
    model = parse(
        f"(float16[2,64] x) => (float16[] y) {{ {NORM}"
        "  y = com.microsoft.MatMulNBits<K=64, N=16, bits=4, block_size=32>(n, w, scales) }",
        w=graphs.random(16, 2, 16, dtype=np.uint8),
        scales=halves(32) / 64,
        **NORM_CONSTANTS,
    )
    assert check(model, {"x": with_outlier()}) == ["layer_norm", "matmul"]
    assert any("int4" in p.kernel for p in graphs.load(model).placements)


def test_quantising_with_float16_scales_makes_integer_layers():
    model = parse(
        """(float16[4,32] x) => (float16[] y) {
            q = QuantizeLinear(x, sx, zero)  a = DequantizeLinear(q, sx, zero)
            b = DequantizeLinear(w, sw, zero)  p = MatMul(a, b)
            r = QuantizeLinear(p, sy, zero)  y = DequantizeLinear(r, sy, zero) }""",
        w=graphs.random(32, 8, dtype=np.int8) // 16,
        zero=np.int8(0),
        sx=HALF(1 / 4),
        sw=HALF(1 / 4),
        sy=HALF(1 / 2),
    )
    assert check(model, {"x": halves(4, 32)}) == ["matmul"]
    assert not any("f32" in p.kernel for p in graphs.load(model).placements)


def test_bodies_compute_in_float32():
    model = parse(
        f"""(float16[2,64] x, bool c, int64 turns) => (float16[] y, float16[] z) {{
            y = If(c) <then_branch = t () => (float16[2,64] n) {{ {NORM} }},
                       else_branch = e () => (float16[2,64] o) {{ o = Neg(x) }}>
            z = Loop(turns, c, x) <body = b (int64 i, bool go, float16[2,64] a)
                => (bool on, float16[2,64] r) {{ on = Identity(go)  q = Mul(a, a)  r = Sqrt(q) }}>
        }}""",
        **NORM_CONSTANTS,
    )
    feeds = [{"x": with_outlier(), "c": np.array(c), "turns": np.array(2)} for c in (True, False)]
    graphs.check(model, *feeds, **ROUNDING)


def test_a_saved_model_gives_the_same_bits(tmp_path):
    model = parse(
        f"(float16[2,64] x) => (float16[] y) {{ {NORM}  y = MatMul(n, w) }}",
        w=halves(64, 48),
        **NORM_CONSTANTS,
    )
    loaded = ulna.load(model.SerializeToString())
    loaded.save(tmp_path / "model.ulna")
    again = ulna.load(tmp_path / "model.ulna")
    assert [x.kernel for x in again.explain().layers] == [x.kernel for x in loaded.explain().layers]
    np.testing.assert_array_equal(again.run(with_outlier())[0], loaded.run(with_outlier())[0])
