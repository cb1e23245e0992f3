"""The delegate's declarations against the real headers.

`make test` downloads a wheel that has a copy of TensorFlow Lite's. ULNA_LITERT_SOURCE can name a
checkout of LiteRT instead, which also has the newest names.
"""

import os
import re
import zipfile
from pathlib import Path

import pytest

import ulna
from harness.command import ROOT
from harness.shell import run

OURS = [ROOT / "delegate/litert.h", ROOT / "delegate/litert_builtins.h"]
THEIRS = ["core/c/common.h", "core/c/builtin_op_data.h", "builtin_ops.h"]
# What the wheel's headers are too old for. Other tests try each of these on LiteRT itself.
NEWER = {
    *("LITERT_BFLOAT16", "LITERT_INT2", "LITERT_UINT4", "LITERT_BUILTIN_STABLEHLO_COMPOSITE"),
    *("LITERT_BLOCKWISE_QUANTIZATION", "litert_blockwise_quantization", "quant_spec"),
    *("LITERT_BLOCKWISE_QUANTIZATION_V2", "litert_blockwise_quantization_v2"),
}
# LiteRT reads these from the delegate, or the delegate steps through arrays of them.
WHOLE = [
    *("litert_tensor", "litert_registration", "litert_delegate", "litert_delegate_params"),
    *("litert_dimension_metadata", "litert_int_array", "litert_status"),
]


@pytest.fixture
def headers(tmp_path):
    """The folder to include from, and the path of the headers within it."""
    if source := os.environ.get("ULNA_LITERT_SOURCE"):
        return Path(source), "tflite"
    wheels = list((ROOT / "build/tflite-headers").glob("*.whl"))
    if not wheels:
        pytest.skip("`make ci-tools` downloads the headers")
    with zipfile.ZipFile(wheels[0]) as wheel:
        wanted = [name for name in wheel.namelist() if re.search(r"/tensorflow/lite/.*\.h$", name)]
        wheel.extractall(tmp_path, wanted)
    return next(tmp_path.rglob("tensorflow")).parent, "tensorflow/lite"


def plain(name):
    return name.replace("_", "").lower()


def members_of(body):
    body = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", body)  # pointers to functions
    return re.findall(r"(\w+)(\[\d*\])?\s*[,;]", body)


def structs_in(text):
    """The members of each, by its name."""
    text = re.sub(r"struct \{[^{}]*\} computed;", "", text)
    found = re.findall(r"struct\s*(\w*)\s*\{([^{}]*)\}\s*(\w*);", text)
    return {alias or tag: members_of(body) for tag, body, alias in found}


def conditions(ours, theirs):
    """Each name, with C that is true if it is right, or None if the headers lack it."""
    names = {plain(name): name for name in re.findall(r"\bk?TfLite\w+", theirs)}
    names["ktfliteoptionaltensor"] = "kTfLiteOptionalTensor"  # a macro
    for name in dict.fromkeys(re.findall(r"\bLITERT_\w+(?= =)", ours)):
        real = names.get(plain(name.replace("LITERT", "kTfLite")))
        yield name, real and f"(int){name} == (int){real}"
    for name in WHOLE:
        yield name, f"sizeof({name}) == sizeof({names[plain(name.replace('litert', 'TfLite'))]})"
    real_structs = structs_in(theirs)
    for name, members in structs_in(ours).items():
        real = names.get(plain(name.replace("litert", "TfLite")))
        if not real:
            yield name, None
            continue
        real_members = {plain(member): member for member, _ in real_structs[real]}
        for member, length in members:
            twin = real_members.get(plain(member))
            yield member, twin and f"offsetof({name}, {member}) == offsetof({real}, {twin})"
            if twin and length != "[]":
                yield member, f"sizeof((({name} *)0)->{member}) == sizeof((({real} *)0)->{twin})"


def test_every_declaration_matches(headers, tmp_path):
    folder, prefix = headers
    source = tmp_path / "layouts.c"
    includes = "".join(f'#include "{prefix}/{name}"\n' for name in THEIRS)
    source.write_text(includes)
    theirs = run("cc", "-E", "-P", f"-I{folder}", source)
    ours = re.sub("//.*", "", "".join(path.read_text() for path in OURS))
    found = list(conditions(ours, theirs))
    assert len(found) > 500
    assert {name for name, condition in found if not condition} <= NEWER
    includes += "".join(f'#include "{path}"\n' for path in OURS)
    source.write_text(includes + "".join(f'_Static_assert({c}, "{c}");\n' for _, c in found if c))
    run("cc", "-fsyntax-only", f"-I{folder}", source)


def test_it_exports_only_its_entry_points_and_needs_nothing_of_litert():
    symbols = run("nm", "-D", "--format=just-symbols", "--defined-only", ulna.delegate_path())
    assert symbols.split() == ["tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"]
    assert "TfLite" not in run("nm", "-D", "--undefined-only", ulna.delegate_path())
