"""The kernels keep clear of OpenCL C's reserved names, which only some compilers check.

The spy bans the likeliest in every program that a test compiles, generated or pasted together.
This covers them all, in code for any device.
"""

import re

from harness.command import ROOT

BACKEND = ROOT / "src/backends/opencl"
SCALAR = "(u?(char|short|int|long)|float|double|half)"
RESERVED = re.compile(
    rf"""quad\d* | complex | imaginary | bool\d+ | (float|double)\d+x\d+
    | {SCALAR}(?!(2|3|4|8|16)$)\d+  # a vector of any other width
    | double\d*  # which a device need not have
    | uniform | pipe | generic | constant | private | read_only | write_only | read_write
    | (image\w+|sampler|event|queue|ndrange|clk_event|reserve_id)_t
    | (?!__(asm|attribute)__$)__\w* | (?!_Pragma$)_[A-Z]\w*""",
    re.VERBOSE,
)
STRING = r'"(?:\\.|[^"\\])*"'


def reserved_in(code):
    return {word for word in re.findall(r"\b[A-Za-z_]\w*", code) if RESERVED.fullmatch(word)}


def test_the_check_knows_reserved_names_from_others():
    bad = {"quad", "quad4", "bool4", "float4x4", "uint5", "float32", "pipe", "image2d_t", "__x"}
    assert reserved_in(" ".join([*bad, "float4", "half16", "quadrant", "bool", "__asm__"])) == bad


def test_no_kernel_uses_a_reserved_name():
    paths = list((BACKEND / "kernels").iterdir())
    assert len(paths) > 20
    for path in paths:
        assert not reserved_in(re.sub(rf"//.*|{STRING}", "", path.read_text())), path.name


def test_no_generated_code_uses_a_reserved_name():
    """That is the formulas, and every string given to a function that adds to a program."""
    code = re.findall(STRING, (BACKEND / "fusion/formulas.c").read_text())
    for path in BACKEND.rglob("*.c"):
        for call in re.findall(
            r"ulna_opencl_(?:write|define\w*)\(.*?\);\n", path.read_text(), re.S
        ):
            code += re.findall(STRING, call)
    assert len(code) > 100
    assert not reserved_in(" ".join(code).replace("\\n", " "))
