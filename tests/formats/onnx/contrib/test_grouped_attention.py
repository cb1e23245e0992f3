"""ONNX Runtime's GroupQueryAttention."""

import dataclasses

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, build, compare, heavy_layers, noise

from formats.onnx import graphs

OP = "GroupQueryAttention"
HEADS, SHARED, DEPTH = 4, 2, 16
COUNTS = {"num_heads": HEADS, "kv_num_heads": SHARED}
OUTPUTS = "y keys values"
OPTIONAL = "cos sin positions bias sinks key_scale value_scale query_norm key_norm counts"
TABLES = {"cos": noise(5, 12, DEPTH // 2), "sin": noise(6, 12, DEPTH // 2)}


@dataclasses.dataclass
class Step:
    """`new` tokens, on a past of that many `rows`, bring the sequences to those lengths."""

    new: int
    rows: int | None
    lengths: list

    def inputs(self, **optional):
        batch = len(self.lengths)
        shapes = [(batch, self.new, heads * DEPTH) for heads in (HEADS, SHARED, SHARED)]
        shapes += [None if self.rows is None else (batch, SHARED, self.rows, DEPTH)] * 2
        inputs = [shape and Fed(noise(seed, *shape)) for seed, shape in enumerate(shapes)]
        inputs += [Fed(np.int32(self.lengths) - 1), Fed(max(self.lengths), np.int32)]
        return inputs + [optional.get(name) for name in OPTIONAL.split()]

    def defined(self, outputs):
        """Neither the results for padding nor the unused rows of a cache are specified."""
        return [
            output[item, :length] if output.ndim == 3 else output[item, :, :length]
            for output in outputs
            for item, length in enumerate(self.lengths)
        ]

    def compare(self, inputs, outputs=OUTPUTS, **attributes):
        return compare(OP, inputs, outputs, defined=self.defined, **COUNTS, **attributes)


STEPS = {
    "prompt with no past": Step(4, None, [4, 4]),
    "prompt": Step(4, 0, [4]),
    "padded prompts": Step(4, 0, [2, 4]),
    "prompts into a buffer": Step(4, 9, [4, 3]),
    "token": Step(1, 5, [6, 6]),
    "tokens of uneven sequences": Step(1, 5, [3, 6]),
    "tokens into a buffer": Step(1, 9, [6, 2]),
    "later prompt": Step(3, 4, [7]),
    "later prompt into a buffer": Step(3, 9, [7]),
}
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=list(STEPS))


@each_step
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"scale": 0.4, "softcap": 1.5, "local_window_size": -1},
        {"local_window_size": 2},
        {"causal": 0},
        {"smooth_softmax": 1},
    ],
)
def test_each_kind_of_step(step, attributes):
    assert heavy_layers(step.compare(step.inputs(), **attributes)) == ["attention"]


@each_step
@pytest.mark.parametrize("interleaved", [0, 1])
def test_one_packed_input_with_rotary_embedding(step, interleaved):
    inputs = step.inputs(**TABLES)
    inputs[:3] = [Fed(np.concatenate([x.array for x in inputs[:3]], -1)), None, None]
    step.compare(inputs, do_rotary=1, rotary_interleaved=interleaved)


@each_step
def test_given_positions(step):
    positions = np.random.default_rng(0).integers(0, 8, (len(step.lengths), step.new))
    step.compare(step.inputs(**TABLES, positions=Fed(positions)), do_rotary=1)


@each_step
@pytest.mark.parametrize("window", [-1, 3])
def test_bias_and_sinks(step, window):
    bias = Fed(noise(7, len(step.lengths), 1, step.new, max(step.lengths)))
    for optional in ({"bias": bias}, {"sinks": noise(8, HEADS)}):
        step.compare(step.inputs(**optional), local_window_size=window)
    step.compare(step.inputs(bias=bias, sinks=noise(8, HEADS)), local_window_size=window)


@pytest.mark.parametrize("name", ["prompt", "token", "later prompt"])
@pytest.mark.parametrize("mode", [1, 2])
@pytest.mark.parametrize("sinks", [None, noise(8, HEADS)])
def test_scores(name, mode, sinks):
    inputs = STEPS[name].inputs(sinks=sinks)
    options = {"qk_output": mode, "local_window_size": 3, "softcap": 2.0}
    compare(OP, inputs, f"{OUTPUTS} scores", **COUNTS, **options)


def test_a_layer_that_shares_anothers_cache_has_no_keys_of_its_own():
    step = Step(2, 6, [6])
    inputs = step.inputs(**TABLES)
    inputs[1:3] = [Fed(x.array[:, :0]) for x in inputs[1:3]]
    step.compare(inputs, do_rotary=1)


def test_chunks_that_are_padded_to_one_length():
    counts, step = [3, 1, 0], Step(3, 9, [5, 1, 4])
    inputs = step.inputs(**TABLES, counts=Fed(counts, np.int32))
    inputs[6] = Fed(9, np.int32)

    def defined(outputs):
        return [outputs[0][i, :n] for i, n in enumerate(counts)] + step.defined(outputs[1:])

    compare(OP, inputs, OUTPUTS, defined=defined, do_rotary=1, **COUNTS)


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(
    ("new", "lengths"), [(2, [2]), (8, [8, 8]), (1, [5, 6, 7, 8, 9, 10]), (4, [7]), (7, [11])]
)
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_cache_that_holds_only_the_window(capacity, new, lengths, has_bias):
    window, step = 3, Step(new, capacity, lengths)
    at_once = capacity - window + 1
    kept = [n - at_once * max(0, -((capacity - n) // at_once)) for n in lengths]

    def defined(outputs):
        return step.defined(outputs[:1]) + Step(new, capacity, kept).defined(outputs[1:])

    bias = Fed(noise(7, 1, HEADS, new, max(lengths))) if has_bias else None
    options = {"do_rotary": 1, "local_window_size": window, "sliding_window_cache": 1}
    compare(OP, step.inputs(**TABLES, bias=bias), OUTPUTS, defined=defined, **COUNTS, **options)


@pytest.mark.parametrize("name", ["prompt", "tokens of uneven sequences", "tokens into a buffer"])
@pytest.mark.parametrize("scheme", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_cache(name, scheme, bits):
    step = STEPS[name]
    shape = (1,) if scheme == "PER_TENSOR" else (1, SHARED, 1, DEPTH)
    scale = (3 + np.abs(noise(7, *shape))) / 2**bits
    inputs = step.inputs(key_scale=scale, value_scale=2 * scale)
    sizes = (len(step.lengths), SHARED, step.rows, DEPTH * bits // 8)
    past = graphs.random(*sizes, dtype=np.int8 if bits == 8 else np.uint8)
    inputs[3:5] = [Fed(past), Fed(~past)]
    step.compare(inputs, k_quant_type=scheme, v_quant_type=scheme, kv_cache_bit_width=bits)


def test_float16():
    step = STEPS["later prompt"]
    inputs = step.inputs(**{name: table.astype(np.float16) for name, table in TABLES.items()})
    inputs[:5] = [Fed(x.array, np.float16) for x in inputs[:5]]
    step.compare(inputs, do_rotary=1, rtol=2e-3, atol=4e-3)


def test_one_session_decodes_after_a_prompt():
    proto, feed = build(
        OP, Step(4, 0, [4, 4]).inputs(**TABLES), OUTPUTS, True, do_rotary=1, **COUNTS
    )
    loaded, peer = graphs.load(proto), graphs.oracle(proto.SerializeToString())
    for length in range(5, 9):
        outputs = loaded.run(feed)
        graphs.assert_same(outputs, peer.run(None, feed))
        _, feed = build(OP, Step(1, length - 1, [length] * 2).inputs())
        feed |= {"x3": outputs[1], "x4": outputs[2]}


def test_a_length_that_claims_more_than_the_past_holds_fails_the_run():
    assert_refused("INVALID_DATA", OP, Step(1, 2, [6]).inputs(), OUTPUTS, **COUNTS)


def test_refusals_name_their_cause():
    step, norm = STEPS["token"], noise(0, DEPTH)
    assert_refused("q_norm_weight", OP, step.inputs(query_norm=norm, key_norm=norm), **COUNTS)
    assert_refused("cos_cache", OP, step.inputs(), do_rotary=1, **COUNTS)
    assert_refused("kv_num_heads", OP, step.inputs(), num_heads=HEADS)
    assert_refused("seqlens_k", OP, step.inputs()[:3], **COUNTS)
    assert_refused("local_window_size", OP, step.inputs(), sliding_window_cache=1, **COUNTS)
    assert_refused("k_scale", OP, step.inputs(), k_quant_type="PER_TENSOR", **COUNTS)


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_open_cache_has_the_typical_depth_of_its_keys(is_packed):
    inputs = Step(1, 3, [4]).inputs()
    if is_packed:
        inputs[:3] = [Fed(np.concatenate([x.array for x in inputs[:3]], 2)), None, None]
    proto, _ = build(OP, inputs, OUTPUTS, **COUNTS)
    pasts = [port for port in proto.graph.input if port.name in ("x3", "x4")]
    for port in pasts:
        port.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    ports = [port for port in graphs.load(proto).inputs if port.name in ("x3", "x4")]
    assert [(port.shape[3], port.typical_shape[3]) for port in ports] == [(-1, DEPTH)] * 2
