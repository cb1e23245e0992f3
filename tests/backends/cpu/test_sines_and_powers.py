"""Vector sines, exponentials and powers against NumPy's in float64, over the range of float32."""

import platform

import numpy as np
import pytest
from onnx import parser

import ulna

SETS = {"x86_64": ["avx2", "avx512"], "aarch64": ["neon"]}.get(platform.machine(), [])
each_set = pytest.mark.parametrize("isa", ["portable", *SETS])
SPECIAL = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2**24, np.inf, -np.inf, np.nan])
LEAST_NORMAL = np.finfo(np.float32).tiny


def compute(op, isa, *inputs):
    names = "ab"[: len(inputs)]
    ports = ", ".join(f"float[{x.size}] {name}" for name, x in zip(names, inputs, strict=True))
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g ({ports}) => (float[] y) {{ y = {op}({", ".join(names)}) }}""")
    return ulna.load(model.SerializeToString(), options={"cpu.isa": isa}).run(*inputs)[0]


def assert_within(units, got, exact):
    """In units of the last place. Denormal results may be flushed."""
    wanted = np.float32(exact)
    is_plain = np.isfinite(wanted) & (abs(exact) >= LEAST_NORMAL)
    assert (abs(got - exact) / np.spacing(abs(wanted)))[is_plain].max() <= units
    np.testing.assert_allclose(got[~is_plain], wanted[~is_plain], atol=LEAST_NORMAL)
    is_number = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(wanted[is_number]))


@each_set
@pytest.mark.parametrize("op", ["Sin", "Cos"])
@np.errstate(all="ignore")
def test_sines_are_accurate_near_their_zeros_and_at_any_size(op, isa):
    generator = np.random.default_rng(0)
    sizes = 2 ** np.r_[generator.uniform(-10, 21, 100_000), generator.uniform(-120, 127, 10_000)]
    x = np.float32(np.r_[SPECIAL, sizes, -sizes, np.arange(700_000) * np.pi / 2])
    got = compute(op, isa, x)
    assert_within(2, got, getattr(np, op.lower())(np.float64(x)))
    assert got[0] == (op == "Cos")
    assert np.nanmax(abs(got)) == 1


@each_set
@pytest.mark.parametrize("op", ["Exp", "Tanh"])
@np.errstate(all="ignore")
def test_exponentials_are_accurate_near_zero_and_at_any_size(op, isa):
    generator = np.random.default_rng(0)
    sizes = np.r_[generator.uniform(0, 10, 100_000), 2 ** generator.uniform(-120, 8, 100_000)]
    x = np.float32(np.r_[SPECIAL, sizes, -sizes])
    got = compute(op, isa, x)
    assert_within(4, got, getattr(np, op.lower())(np.float64(x)))
    assert op == "Exp" or np.nanmax(abs(got)) == 1


@each_set
@np.errstate(all="ignore")
def test_powers_are_accurate_up_to_overflow(isa):
    generator = np.random.default_rng(0)
    logs = generator.normal(size=100_000) * 10 ** generator.uniform(-6, 1.3, 100_000)
    x, y = np.float32(2**logs), np.float32(generator.uniform(-160, 140, logs.size) / logs)
    x[::3], y[::6] = -x[::3], y[::6].round()
    x, y = np.r_[x, SPECIAL.repeat(SPECIAL.size)], np.r_[y, np.tile(SPECIAL, SPECIAL.size)]
    assert_within(1, compute("Pow", isa, x, y), np.float64(x) ** np.float64(y))


@each_set
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5])
def test_whole_powers_are_exact(isa, exponent):
    x = np.arange(-27, 28)
    got = compute("Pow", isa, np.float32(x), np.float32([exponent]))
    np.testing.assert_array_equal(got, x**exponent)
