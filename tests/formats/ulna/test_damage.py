"""Damage to a large file, of which loading reads only what it needs."""

import struct

import numpy as np
import pytest
from onnx import helper

import ulna
from harness import command

SIZE = 1024
ROWS = np.arange(64)
BIAS = np.full(SIZE, 77, np.float32)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A table that is used as it is, weights that are packed, and the right result."""
    folder, random = tmp_path_factory.mktemp("damage"), np.random.default_rng(0)
    table, weights = (random.integers(1, 4, (n, SIZE)).astype(np.float32) for n in (64, SIZE))
    nodes = [
        helper.make_node("Gather", ["table", "rows"], ["x"]),
        helper.make_node("MatMul", ["x", "weights"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["y"]),
    ]
    ports = {"rows": ("int64", [64])}, {"y": ("float32", [64, SIZE])}
    constants = {"table": table, "weights": weights, "bias": BIAS}
    source = command.save_model(folder / "m.onnx", nodes, *ports, constants)
    ulna.load(source).save(folder / "m.ulna")
    return (folder / "m.ulna").read_bytes(), table @ weights + BIAS


@pytest.fixture
def damage(compiled, tmp_path):
    """Writes the file with 64 zeros in one of its parts."""
    content = bytearray(compiled[0])
    data, table = struct.unpack_from("<QQ", content, 32)
    places = {"graph": 112, "table": data + 64, "weights": data + (1 << 20), "rows": table}
    places["bias"] = content.index(BIAS.tobytes())
    places["packed"] = table - (1 << 20)

    def write(part):
        content[places[part] : places[part] + 64] = bytes(64)
        (tmp_path / "damaged.ulna").write_bytes(content)
        return tmp_path / "damaged.ulna"

    return write


@pytest.mark.parametrize("part", ["graph", "table", "bias", "packed", "rows"])
def test_damage_to_what_the_model_uses_is_refused(damage, part):
    path = damage(part)
    for source in path, path.read_bytes():
        with pytest.raises(ulna.Error, match=r"damaged.*checksum") as caught:
            ulna.load(source)
        assert caught.value.status == "invalid_model"


def test_weights_that_are_also_packed_are_checked_when_they_are_needed(compiled, damage, tmp_path):
    path = damage("weights")
    for options in {}, {"data_folder": tmp_path}:  # in one step, and in two
        model = ulna.load(path, **options)
        np.testing.assert_array_equal(model.run(ROWS)[0], compiled[1])
    other_packing = {"options": {"cpu.fast_math": True}}
    for options in (
        other_packing,
        {**other_packing, "keep_mapped": True},
        {"backends": "ref"},
        {"precision": "bf16"},
    ):
        with pytest.raises(ulna.Error, match="damaged"):
            ulna.load(path, **options)
    for portable in False, True:
        with pytest.raises(ulna.Error, match="damaged"):
            model.save(tmp_path / "again.ulna", portable=portable)


def test_keep_mapped_checks_the_graph_and_not_the_weights(damage):
    command.ulna("explain", damage("packed"), "--keep-mapped")
    assert "damaged" in command.failure("explain", damage("packed"))
    assert "damaged" in command.failure("explain", damage("graph"), "--keep-mapped")


def test_a_model_holds_neither_the_file_nor_its_weights_twice(compiled, tmp_path):
    path = tmp_path / "whole.ulna"
    path.write_bytes(compiled[0])
    model = ulna.load(path, limits={"max_model_bytes": 1.5 * 4 * SIZE * SIZE})
    with open("/proc/self/maps") as maps:
        assert str(path) not in maps.read()
    np.testing.assert_array_equal(model.run(ROWS)[0], compiled[1])
