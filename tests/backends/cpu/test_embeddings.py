"""Embedding tables that are packed: in 16 bits, or once for a product that is tied to them."""

import ml_dtypes
import numpy as np
import pytest
from formats.onnx.graphs import node, random, value

import ulna
from formats.onnx import graphs

WORDS, WIDTH = 1101, 256
TOKENS = np.array([[0, 1100, -1, 17, 1088, 15, 16, 531]])


def load(nodes, constants, outputs, **options):
    proto = graphs.model(nodes, [value("tokens", np.int64, [1, "length"])], outputs, constants)
    return proto, ulna.load(proto.SerializeToString(), **options)


def kernels(model):
    return [layer.kernel.partition(".")[0] for layer in model.explain().layers]


def and_saved(model, folder):
    model.save(folder / "saved.ulna")
    return model, ulna.load(folder / "saved.ulna")


def exact_in(dtype):
    return random(WORDS, WIDTH).astype(dtype).astype(np.float32)


def tied_floats(table, last=()):
    nodes = [node("Gather", "table tokens", "rows"), node("Transpose", "table", "weights")]
    nodes += [node("MatMul", "rows weights", "sums" if last else "y"), *last]
    return nodes, {"table": table}, "rows y"


def tied_blocks(bits, block_size, has_zero_points, level):
    """As onnxruntime-genai's builder writes it."""
    blocks = WIDTH // block_size
    constants = {
        "codes": random(WORDS, blocks, block_size * bits // 8, dtype=np.uint8),
        "scales": random(WORDS, blocks) / 2**bits,
        "shape": [WORDS, -1],
    }
    encoding = "scales"
    if has_zero_points:
        constants["zeros"] = random(WORDS, blocks * bits // 8, dtype=np.uint8)
        encoding += " zeros"
    both = {"bits": bits, "block_size": block_size}
    sizes = {"K": WIDTH, "N": WORDS, "accuracy_level": level}
    nodes = [
        node("Reshape", "codes shape", "table"),
        node("com.microsoft:GatherBlockQuantized", f"table tokens {encoding}", "rows", **both),
        node("com.microsoft:MatMulNBits", f"rows codes {encoding}", **both, **sizes),
    ]
    return nodes, constants, "rows y"


def assert_as_onnx_runtime(model, proto, distance=1e-5):
    rows, logits = graphs.oracle(proto.SerializeToString()).run(None, {"tokens": TOKENS})
    found = model.run(TOKENS)
    np.testing.assert_array_equal(found[0], rows)
    assert graphs.distance(found[1], logits) < distance


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("bits", "block_size", "has_zero_points"),
    [(4, 32, False), (4, 16, True), (8, 32, True), (8, 16, False)],
)
def test_a_tied_table_of_blocks_is_packed_once(bits, block_size, has_zero_points, level, tmp_path):
    nodes, constants, outputs = tied_blocks(bits, block_size, has_zero_points, level)
    proto, loaded = load(nodes, constants, outputs)
    size = sum(np.asarray(constant).nbytes for constant in constants.values())
    for model in and_saved(loaded, tmp_path):
        assert "gather_tied" in kernels(model)
        assert model.explain().weight_bytes < 1.15 * size
        # The rows are whole steps, so many lie half-way between two of 8 bits.
        assert_as_onnx_runtime(model, proto, 1e-2 if level else 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("isa", ["auto", "portable"])
def test_a_tied_table_of_floats_is_packed_once(dtype, isa):
    table = exact_in(dtype)
    proto, model = load(*tied_floats(table), options={"cpu.isa": isa})
    assert "gather_tied" in kernels(model)
    assert model.explain().weight_bytes < 1.15 * table.nbytes
    assert_as_onnx_runtime(model, proto)


@pytest.mark.parametrize("changed", [None, (0, 0), (-1, -1), (7, WORDS - 20)])
def test_a_transposed_copy_is_tied_only_if_it_is_the_same_throughout(changed):
    nodes, constants, outputs = tied_floats(exact_in(np.float32))
    constants["weights"] = constants["table"].T.copy()
    if changed:
        constants["weights"][changed] += 1
    proto, model = load([nodes[0], nodes[2]], constants, outputs)
    assert ("gather_tied" in kernels(model)) == (not changed)
    assert_as_onnx_runtime(model, proto)


def test_a_product_with_an_epilogue_has_weights_of_its_own():
    proto, model = load(*tied_floats(exact_in(np.float32), [node("Tanh", "sums")]))
    assert "gather" in kernels(model)
    assert_as_onnx_runtime(model, proto)


def test_scales_that_a_product_has_packed_are_kept_for_a_table_that_has_not():
    nodes, constants, outputs = tied_blocks(4, 32, True, 0)
    nodes[-1].output[0] = "sums"
    proto, model = load([*nodes, node("Tanh", "sums")], constants, outputs)
    assert "gather_scaled" in kernels(model)
    assert_as_onnx_runtime(model, proto)


def test_the_same_codes_with_other_scales_are_not_tied():
    nodes, constants, outputs = tied_blocks(4, 32, False, 0)
    nodes[1].input[2] = "others"
    proto, model = load(nodes, constants | {"others": constants["scales"] + 1}, outputs)
    assert "gather_scaled" in kernels(model)
    assert_as_onnx_runtime(model, proto)


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_table_takes_16_bits_only_if_those_hold_all_of_it(dtype, is_exact, tmp_path):
    table = exact_in(dtype)
    table[-1, -1] = 1 if is_exact else 1 + 2**-20
    _, loaded = load([node("Gather", "table tokens")], {"table": table}, "y")
    is_slow = dtype == np.float16 and loaded.explain().layers[0].kernel.endswith("portable")
    for model in and_saved(loaded, tmp_path):
        assert (model.explain().weight_bytes < 0.6 * table.nbytes) == (is_exact and not is_slow)
        np.testing.assert_array_equal(model.run(TOKENS)[0], table[TOKENS])


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_token_outside_the_table_is_an_error(is_tied):
    nodes, constants, outputs = tied_floats(exact_in(ml_dtypes.bfloat16))
    _, model = load(nodes, constants, outputs) if is_tied else load(nodes[:1], constants, "rows")
    with pytest.raises(ulna.Error, match=str(WORDS)):
        model.run(np.array([[3, WORDS]]))
