"""What lies around the layers of an Arm NN file: order, ports, shapes, versions and damage."""

import ctypes
import json
import re
import subprocess

import numpy as np
import pytest
from formats.armnn.cases import CASES
from formats.armnn.cases.moving import views
from formats.armnn.writer import NHWC, Encoding, Graph

import ulna
from formats.armnn import schema
from harness.build import BUILD
from harness.engine import Model, UlnaError


def difference(old=False):
    """Layers 0 and 1 are inputs, 2 a constant, 3 and 4 arithmetic, and 5 the output."""
    graph = Graph(old=old)
    a, b, c = graph.input(2, 3), graph.input(2, 3), graph.constant(graph.noise(2, 3))
    y = graph.layer("Subtraction", a, b, gives=a.real - b.real)
    graph.layer("ElementwiseBinary", y, c, gives=y.real * c.real, operation=4)
    graph.finish()
    return graph


def check(graph, **options):
    model = Model(graph.bytes(), **options)
    graph.compare(model.run(graph.feeds))
    return model


def info(graph, layer):
    return graph.base(layer)["outputSlots"][0]["tensorInfo"]


# ---- Order and ports


def test_layers_and_slots_may_come_in_any_order():
    graph = difference()
    graph.base(3)["inputSlots"].reverse()
    graph.layers.reverse()
    check(graph)


def test_a_long_chain_that_is_listed_backwards():
    graph = Graph()
    x = graph.input(1)
    for _ in range(301):
        x = graph.layer("ElementwiseUnary", x, gives=-x.real, operation=4)
    graph.finish()["layers"].reverse()
    check(graph)


def test_ports_keep_the_order_of_the_lists_of_ids():
    graph = difference()
    graph.input_ids.reverse()
    graph.feeds.reverse()
    assert [port.name for port in check(graph).inputs] == ["input1", "input0"]


def test_the_oldest_files_list_ports_by_the_index_of_their_layers():
    graph = difference(old=True)
    del graph.root["featureVersions"]
    graph.root |= {"inputIds": [0, 1], "outputIds": [5]}
    graph.layers.reverse()
    check(graph)


def test_ports_with_one_name_or_none_can_be_told_apart():
    graph = difference()
    graph.base(0)["layerName"] = graph.base(1)["layerName"] = "x"
    del graph.base(5)["layerName"]
    model = check(graph)
    assert [port.name for port in model.inputs + model.outputs] == [
        "x",
        f"x_{graph.input_ids[1]}",
        "output_0",
    ]


class Port(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("id", ctypes.c_int32))


def test_in_c_a_port_has_its_binding_id(tmp_path):
    graph = difference()
    graph.table(1)["base"]["layerBindingId"] = graph.input_ids[1] = -1
    (tmp_path / "model").write_bytes(graph.bytes())
    library, no_size = ctypes.CDLL(str(BUILD / "libulna.so")), ctypes.c_size_t(0)
    runtime, network = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.ulna_runtime_create_sized(None, no_size, ctypes.byref(runtime), None) == 0
    arguments = runtime, bytes(tmp_path / "model"), None, no_size, ctypes.byref(network), None
    assert library.ulna_network_read_file_sized(*arguments) == 0
    for port_at, ids in [
        (library.ulna_network_input, graph.input_ids),
        (library.ulna_network_output, graph.output_ids),
    ]:
        port_at.restype = ctypes.POINTER(Port)
        assert [port_at(network, ctypes.c_size_t(i))[0].id for i in range(len(ids))] == ids
    library.ulna_network_free(network)
    library.ulna_runtime_free(runtime)


def test_an_input_and_a_constant_may_be_outputs():
    graph = Graph()
    graph.input(2)
    graph.constant(graph.noise(3))
    check(graph)


# ---- Tensors


def test_unspecified_sizes_and_ranks_are_open():
    graph = difference()
    info(graph, 0).update(dimensions=[0, 3], dimensionSpecificity=[False, True])
    for layer in 1, 3, 4:
        info(graph, layer).update(dimensions=[], dimensionality=0)
    assert [port.shape for port in check(graph).inputs] == [(-1, 3), None]


def test_a_scalar_result_gains_the_one_open_axis_that_converters_declare():
    graph = Graph()
    x = graph.input(2, 3)
    y = graph.layer("Mean", x, gives=[x.real.mean()], axis=[0, 1])
    y.info.update(dimensions=[0], dimensionSpecificity=[False])
    check(graph)


def test_dimensions_of_size_one_follow_the_declared_shape():
    graph = Graph()
    x = graph.input(2, 3)
    graph.layer("Abs", x, gives=abs(x.real).reshape(1, 2, 1, 3))
    check(graph)


def test_the_batch_can_be_changed():
    graph = Graph()
    x = graph.input(1, 4)
    y = graph.layer("Slice", x, gives=x.real[:, 1:], begin=(0, 1), size=(1, 3))
    graph.layer("Concat", y, x, gives=np.hstack([y.real, x.real]), **views([(0, 0), (0, 3)]))
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    (result,) = Model(graph.bytes(), shapes={"input0": (3, 4)}).run([rows])
    np.testing.assert_array_equal(result, np.hstack([rows[:, 1:], rows]))


def test_a_slot_can_override_the_shape_and_scale_of_its_input():
    graph = Graph("uint8")
    x = graph.input(6)
    seen = graph.tensor((x.stored.reshape(2, 3) - 7.0) * 0.5, Encoding("uint8", 0.5, 7))
    graph.layer("Dequantize", x, gives=seen.real, encoding=Encoding("float32"))
    graph.base(1)["inputSlots"][0].update(isOverridden=True, overriddenTensorInfo=seen.info)
    check(graph)


def test_a_layer_that_copies_bytes_does_not_rescale_them():
    graph = Graph("uint8")
    x = graph.input(2, 3)
    graph.layer(
        "Transpose", x, gives=x.stored.T * 2.0, encoding=Encoding("uint8", 2), dimMappings=(1, 0)
    )
    assert check(graph).outputs[0].scale == 2


@pytest.mark.parametrize(("type", "code"), [("uint8", 2), ("int16", 5)])
def test_deprecated_names_of_types(type, code):
    graph = CASES["dequantize"].graph(type)
    info(graph, 0)["dataType"] = code
    check(graph)


def test_a_scale_is_one_by_default():
    graph = Graph("uint8")
    x = graph.input(4, low=0, high=99, encoding=Encoding("uint8", 1, 5))
    del x.info["quantizationScale"]
    graph.layer("Dequantize", x, gives=x.real, encoding=Encoding("float32"))
    check(graph)


def test_a_scale_may_be_denormal():
    graph = Graph("float16")
    x = graph.feed(graph.tensor([-1, 0, 1]))
    y = graph.layer("Quantize", x, gives=x.real, encoding=Encoding("int8", 2.0**-140, 5))
    assert y.stored.tolist() == [-128, 5, 127]
    check(graph)


def test_a_constant_that_names_no_member_of_its_union():
    """As Arm NN 20.08 writes QAsymmS8."""
    graph = CASES["binary_layer-Addition"].graph("int8", old=True)
    graph.table(1)["input"]["data_type"] = 0
    check(graph)


# ---- Doors


def test_the_identifier_may_be_there():
    graph = difference()
    graph.compare(Model(schema.serialize(graph.root, b"ARMN")).run(graph.feeds))


def test_a_file_is_inspected_run_compiled_and_cached(tmp_path):
    graph = CASES[f"conv-{NHWC}-True"].graph("uint8", old=True)
    path, compiled = tmp_path / "model", tmp_path / "model.ulna"
    path.write_bytes(graph.bytes())

    def command(*arguments):
        return subprocess.check_output([BUILD / "ulna", *arguments], text=True)

    assert json.loads(command("inspect", path, "--json"))["format"] == "armnn"
    np.save(tmp_path / "x.npy", graph.feeds[0])
    assert graph.base(-1)["layerName"] in command("run", path, "-i", tmp_path / "x.npy")
    command("compile", path, "-o", compiled)
    graph.compare(Model(compiled).run(graph.feeds))
    for _ in range(2):
        graph.compare(Model(path, cache=tmp_path / "cache").run(graph.feeds))


def test_it_has_no_signatures():
    with pytest.raises(ulna.Error, match="an Arm NN file has no signatures"):
        ulna.load(difference().bytes(), signature="first")


# ---- Refusals


def refusal(graph, status, message):
    with pytest.raises(UlnaError, match=re.escape(message)) as caught:
        Model(graph.bytes())
    assert caught.value.status == status


def slot(graph, layer):
    return graph.base(layer)["inputSlots"][0]


NEWER = {
    "field 4 of its SerializedGraph": lambda g: g.root.update(future=1),
    "field 3 of its FeatureCompatibilityVersions": lambda g: g.versions.update(future=1),
    "its weightsLayoutScheme is 2": lambda g: g.versions.update(weightsLayoutScheme=2),
    "layer 3: field 5 of its LayerBase": lambda g: g.base(3).update(future=1),
    "field 4 of its InputSlot": lambda g: slot(g, 3).update(future=1),
    "field 9 of its TensorInfo": lambda g: info(g, 0).update(future=1),
    "dataType 11": lambda g: info(g, 3).update(dataType=11),
    "dimensionality 3": lambda g: info(g, 3).update(dimensionality=3),
    "it lists 9 axes": lambda g: info(g, 0).update(dimensions=[1] * 9),
    "field 3 of its ConstTensor": lambda g: g.table(2)["input"].update(future=1),
    "not in Arm NN 24.05's schema": lambda g: g.layers[3].update(layer_type=99),
    "operation 8 is not supported": lambda g: g.table(4)["descriptor"].update(operation=8),
}
BROKEN = {
    "an earlier layer also has the index 0": lambda g: g.base(3).update(index=0),
    "layer 3: it has no LayerBase": lambda g: g.table(3).clear(),
    "its input 0 is connected to no layer": lambda g: slot(g, 3).update(connection=(77, 0)),
    "(Subtraction): its input 0 is connected to no": lambda g: slot(g, 3).pop("connection"),
    "is output 1 of layer 0, which has 1": lambda g: slot(g, 3).update(connection=(0, 1)),
    "comes from layer 3, which depends on it": lambda g: slot(g, 3).update(connection=(4, 0)),
    "which is a port that is no listed input": lambda g: g.input_ids.pop(),
    "its 2 inputs are misnumbered": lambda g: slot(g, 3).update(index=1),
    "it cannot have 1 inputs": lambda g: g.base(3)["inputSlots"].pop(),
    "it cannot have 0 outputs": lambda g: g.base(3)["outputSlots"].pop(),
    "it lists the output 5, but has no such layer": lambda g: g.output_ids.append(5),
    "twice": lambda g: g.input_ids.append(g.input_ids[0]),
    "two inputs have the binding id": lambda g: g.table(1)["base"].update(
        layerBindingId=g.input_ids[0]
    ),
    "has no TensorInfo": lambda g: g.base(3)["outputSlots"][0].pop("tensorInfo"),
    "it gives [2,3], but the file declares [3,2]": lambda g: info(g, 3).update(dimensions=(3, 2)),
    "a constant of shape [2,4] has 6 elements": lambda g: info(g, 2).update(dimensions=(2, 4)),
    "a constant of float32 has ConstTensorData 1": lambda g: g.table(2)["input"].update(
        data_type=1
    ),
    "is too large": lambda g: info(g, 2).update(dimensions=[-1] * 3),
}


@pytest.mark.parametrize("message", NEWER | BROKEN)
def test_what_is_newer_or_broken_is_named(message):
    graph = difference()
    (NEWER | BROKEN)[message](graph)
    refusal(graph, "UNSUPPORTED" if message in NEWER else "INVALID_MODEL", message)


@pytest.mark.parametrize(
    ("name", "change", "status", "message"),
    [
        ("plain_tanh", {"activationFunction": 13}, "UNSUPPORTED", "activationFunction 13"),
        ("conv_by_default", {"dataLayout": 4}, "UNSUPPORTED", "dataLayout 4"),
        ("conv_by_default", {"biasEnabled": True}, "INVALID_MODEL", "it has no biases"),
        ("conv_by_default", {"strideX": 0}, "INVALID_MODEL", "its stride is 0"),
        ("conv-0-True", {"biasEnabled": False}, "INVALID_MODEL", "biasEnabled is off"),
        ("local_response_norm-False-0-3", {"normMethodType": 1}, "UNSUPPORTED", "LocalContrast"),
        ("scatter_nd-0-False", {"m_AxisEnabled": True}, "UNSUPPORTED", "m_AxisEnabled"),
        ("lstm-coupled", {"peepholeEnabled": True}, "INVALID_MODEL", "its peepholeEnabled"),
        ("stack-0", {"numInputs": 2}, "INVALID_MODEL", "numInputs"),
        ("concat_of_tiles", views([(1, 2), (1, 0), (0, 0)]), "INVALID_MODEL", "reaches outside"),
        ("resize-nearest-alignCorners", {"halfPixelCenters": 1}, "INVALID_MODEL", "cannot both"),
    ],
)
def test_options_that_cannot_be_honoured_are_named(name, change, status, message):
    graph = CASES[name].graph("float32")
    graph.table(graph.outputs[0].source[0])["descriptor"].update(change)
    refusal(graph, status, message)


def test_each_layer_refuses_a_field_after_its_last():
    graphs = {}
    for case in CASES.values():
        graph = case.graph(case.types[0])
        graphs.setdefault(graph.layers[graph.outputs[-1].source[0]]["layer_type"], graph)
    for graph in graphs.values():
        table = graph.table(graph.outputs[-1].source[0])
        for part, what in (table, "table"), (table.get("descriptor"), "descriptor"):
            if part is not None:
                part["future"] = 1
                refusal(graph, "UNSUPPORTED", f"of its {what} is newer")
                del part["future"]


def test_a_stand_in_is_kept_for_a_plug_in():
    graph = Graph()
    x = graph.input(2)
    graph.layer("StandIn", x, gives=(x.real, x.real), numInputs=1, numOutputs=2)
    refusal(graph, "UNSUPPORTED", "only the place of an operator that Arm NN lacked")


def test_a_file_that_is_cut_off_says_so():
    content = difference().bytes()
    for size in range(40, len(content) - 8, 7):
        with pytest.raises(UlnaError, match="the Arm NN file is cut off or damaged"):
            Model(content[:size])
