"""The guides' snippets and the picture examples, run as they are written."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image

from harness import data
from harness.build import BUILD
from harness.command import DIGITS, ROOT
from harness.shell import run


def snippets(guide, language):
    """Each block of code, with the output that the guide shows straight after it."""
    text = (ROOT / "docs" / guide).read_text()
    found = re.findall(rf"```{language}\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("guide", ["python.md", "migrating.md", "onnxruntime.md"])
def test_python_snippets_print_what_the_guide_shows(guide, capsys, monkeypatch):
    monkeypatch.chdir(DIGITS)
    names = {}
    for code, shown in snippets(guide, "python"):
        exec(code, names)
        assert capsys.readouterr().out == shown


def test_c_snippets_print_what_the_guide_shows(tmp_path):
    """The first is a program. The others are functions, which it calls in place of `classify`."""
    (program, first_shown), *functions = snippets("c.md", "c")
    variants = [(program, first_shown)]
    for code, shown in functions:
        name = re.search(r"ulna_status (\w+)\(", code)[1]
        changed = program.replace("int main", code + "int main")
        variants.append((changed.replace("|| classify(", f"|| {name}("), shown))
    for code, shown in variants:
        (tmp_path / "main.c").write_text(code)
        flags = ["-std=c11", "-Wall", "-Werror", "-Wno-unused-function", f"-I{ROOT}/include"]
        run("cc", *flags, "main.c", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lulna", cwd=tmp_path)
        assert run(tmp_path / "a.out", cwd=DIGITS) == shown


def test_the_command_lines_snippets_succeed(tmp_path):
    """The digits model stands in for the reader's own."""
    links = {
        "build": BUILD,
        "examples": ROOT / "examples",
        "model.tflite": DIGITS / "digits.onnx",
        "npu.so": BUILD / "examples/accelerator/npu.so",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    np.save(tmp_path / "x.npy", np.ones((1, 1, 8, 8), np.float32))
    run("build/ulna", "run", "model.tflite", "-i", "x.npy", "-o", "expected", cwd=tmp_path)
    lines = re.findall(r"^build/ulna .*", (ROOT / "docs/command-line.md").read_text(), re.MULTILINE)
    assert len(lines) >= 5
    for line in lines:
        assert run("sh", "-c", line, cwd=tmp_path), line


def test_the_table_has_all_of_arm_nns_layers_and_names_real_calls():
    text = (ROOT / "docs/arm-nn.md").read_text()
    assert len(set(re.findall(r"^\| (\w+) \| .*`ulna_", text, re.MULTILINE))) == 72
    headers = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    text += (ROOT / "docs/migrating.md").read_text() + (ROOT / "docs/c.md").read_text()
    assert set(re.findall(r"`(ulna_\w+|ULNA_\w+)", text)) <= set(re.findall(r"\w+", headers))


@pytest.mark.parametrize(
    ("script", "model", "labels", "expected"),
    [
        (
            "detect_objects.py",
            "ssd_mobilenet_v1_coco_uint8.tflite",
            "coco_labels_90.txt",
            "person 0",
        ),
        (
            "segment_picture.py",
            "deeplab_v3_mnv2_dm05_uint8.tflite",
            "pascal_voc_labels.txt",
            "person ",
        ),
    ],
)
def test_the_picture_examples_find_the_person(tmp_path, capsys, script, model, labels, expected):
    photo, result = data.sample("grace_hopper.bmp"), tmp_path / "result.png"
    runpy.run_path(ROOT / "examples" / script)["main"](
        data.model(model), data.sample(labels), photo, result
    )
    assert expected in capsys.readouterr().out
    assert not np.array_equal(Image.open(result), Image.open(photo).convert("RGB"))
