"""Weights in external buffers, whose bytes only a C program can give."""

import numpy as np
import pytest
from formats.tflite.writer import Graph, table

from harness.build import BUILD
from harness.command import ROOT
from harness.engine import Model, UlnaError
from harness.shell import run

# Saves the model in its first argument as its second, or prints why it cannot be read.
PROGRAM = r"""
#include <string.h>
#include <ulna/ulna.h>
static ulna_bytes find(void *user, const char *name) {
    static const float values[] = {1, 2, 3, 4};
    return strcmp(name, user) ? (ulna_bytes){0} : (ulna_bytes){values, sizeof values};
}
int main(int count, char **words) {
    const ulna_read_options options = {.find_external_data = find, .user = "weights"};
    ulna_runtime *runtime;
    ulna_network *network;
    ulna_error error;
    if (ulna_runtime_create(NULL, &runtime, &error) ||
        ulna_network_read_file(runtime, words[1], &options, &network, &error) ||
        ulna_network_save(network, words[2], &error)) {
        puts(error.message);
    }
}
"""
X = np.float32([10, 20])


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("external")
    (folder / "main.c").write_text(PROGRAM)
    linking = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lulna"]
    run("cc", f"-I{ROOT}/include", "main.c", *linking, cwd=folder)

    def complaint_and_result(group=1, offset=4, length=8, **fields):
        g = Graph()
        g.output(g.op("ADD", g.input(X), g.tensor("float32", [2], external_buffer=0x80000007)))
        names = ["other", "weights"]
        g.model.externalBufferGroups = [table("ExternalBufferGroup", name=name) for name in names]
        place = {"group": group, "offset": offset, "length": length}
        g.model.externalBuffers = [table("ExternalBuffer", id=0x80000007, **place, **fields)]
        (folder / "model").write_bytes(g.bytes())
        return run(folder / "a.out", "model", "saved", cwd=folder), folder / "saved"

    return complaint_and_result


def test_a_buffer_is_a_part_of_its_group(convert):
    complaint, saved = convert()
    assert not complaint
    assert Model(saved).run([X])[0].tolist() == [12, 23]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"offset": 12}, "not within the 16 bytes of 'weights'"),
        ({"offset": 2**64 - 4}, "not within the 16 bytes of 'weights'"),
        ({"length": 4}, "has only 4 bytes"),
        ({"group": 2}, "damaged"),
    ],
)
def test_a_buffer_out_of_bounds_is_an_error(convert, fields, words):
    assert words in convert(**fields)[0]


@pytest.mark.parametrize("fields", [{"group": 0}, {"packing": "tiles"}])
def test_a_buffer_that_is_not_given_or_is_packed_is_refused(convert, fields):
    with pytest.raises(UlnaError, match="has its data in another file"):
        Model(convert(**fields)[1])
