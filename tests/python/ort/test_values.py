"""OrtValue and IOBinding."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

X = np.array([[1, -2]], np.float32)


def bind(method, name, array, element_type=np.float32):
    method(name, "cpu", 0, element_type, array.shape, array.ctypes.data)


def test_a_value_shares_its_arrays_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 2], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 8)
    assert value.is_tensor() and value.data_ptr() == array.ctypes.data
    value.update_inplace(-X)
    for view in array, value.numpy(), np.asarray(value), ort.OrtValue.from_dlpack(array).numpy():
        assert_array_equal(view, -X, strict=True)
    with pytest.raises(RuntimeError):
        value.update_inplace(np.ones(3, np.float32))
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(array, "cuda")


def test_values_go_in_and_come_out(ort, negate):
    (z,) = negate.run_with_ort_values(["z"], {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert_array_equal(negate.run_with_ort_values(None, {"x": z})[0].numpy(), -abs(X), strict=True)


def test_bfloat16_goes_in_as_bits(ort, load):
    session = load("g (bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }")
    bits = np.array([0x3F80, 0xC000], np.uint16)
    x = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert session.run_with_ort_values(None, {"x": x})[0].numpy().tolist() == [1, -2]


def test_bound_memory_is_read_and_written_by_each_run(ort, negate):
    x, y, binding = X.copy(), np.zeros_like(X), negate.io_binding()
    z = ort.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32)
    bind(binding.bind_input, "x", x, TensorProto.FLOAT)
    binding.bind_ortvalue_output("z", z)
    bind(binding.bind_output, "y", y)
    for _ in range(2):
        x += 5
        negate.run_with_iobinding(binding)
        assert_array_equal([y, z.numpy()], [-x, abs(x)])
        assert_array_equal(binding.copy_outputs_to_cpu(), [abs(x), -x])


def test_an_output_that_a_run_made_is_overwritten_until_it_is_bound_again(negate):
    binding = negate.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    negate.run_with_iobinding(binding)
    (first,) = binding.get_outputs()
    binding.bind_cpu_input("x", 2 * X)
    negate.run_with_iobinding(binding)
    assert_array_equal(first.numpy(), -2 * X)
    binding.bind_cpu_input("x", np.ones((3, 2), np.float32))
    with pytest.raises(RuntimeError):
        negate.run_with_iobinding(binding)
    binding.bind_output("y")
    negate.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [3, 2]
    assert_array_equal(first.numpy(), -2 * X)


def test_an_output_may_share_an_inputs_memory(load):
    session = load("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }")
    x, binding = X.copy(), session.io_binding()
    bind(binding.bind_input, "x", x)
    bind(binding.bind_output, "y", x)
    session.run_with_iobinding(binding)
    assert_array_equal(x, -X)


def test_empty_tensors_can_be_bound(negate):
    binding, empty = negate.io_binding(), np.zeros((0, 2), np.float32)
    bind(binding.bind_input, "x", empty)
    bind(binding.bind_output, "y", empty)
    negate.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("y", [2, 2], "f4"), ("y", [1, 1], "f4"), ("y", [1, 2], "i4"), ("w", [1, 2], "f4")],
)
def test_an_output_that_does_not_fit_fails(ort, negate, name, shape, dtype):
    binding = negate.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output(name, ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype)))
    with pytest.raises(RuntimeError, match="Error in execution"):
        negate.run_with_iobinding(binding)


def test_a_binding_needs_its_own_session_inputs_and_an_output(load, negate):
    binding = negate.io_binding()
    with pytest.raises(ValueError, match="session that created it"):
        load("g (float x) => (float y) { y = Neg(x) }").run_with_iobinding(binding)
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("w", X)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError, match="At least one output"):
        negate.run_with_iobinding(binding)
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        negate.run_with_iobinding(binding)
