"""Label files as people save them."""

import numpy as np
import pytest

from harness.command import echo_model, failure, save_array, ulna, ulna_json


def words_for(folder, content, scores=(0.2, 0.1, 0.7)):
    (folder / "labels").write_bytes(content)
    model = echo_model(folder, "float32", [1, len(scores)])
    return "run", model, "-i", save_array(folder / "x.npy", scores), "--labels", folder / "labels"


def ranking(folder, *arguments):
    return [
        entry["label"] for entry in ulna_json(*words_for(folder, *arguments))["outputs"][0]["top"]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "cat\ncafé, au lait\nsea lion\n",
        "cat\ncafé, au lait\nsea lion",
        "cat\r\ncafé, au lait\r\nsea lion\r\n\r\n",
        "cat\rcafé, au lait\rsea lion\r",
        "\ufeffcat \n café, au lait\t\nsea lion\n",
        "\ncat\n\ncafé, au lait\n\nsea lion\n",
        "\ufeff0 cat\r\n1 café, au lait\r\n2 sea lion\r\n",
        "  0:cat\n  1:café, au lait\n  2:sea lion\n",
        "2\tsea lion\n0\tcat\n1\tcafé, au lait\n",
        "id,name\n0,cat,\n1,café, au lait,\n2,sea lion,\n",
        '"0","cat"\n"1","café, au lait"\n"2","sea lion"\n',
        "{0: 'cat',\n 1: 'café, au lait',\n 2: 'sea lion'}\n",
        "1. cat\n2. café, au lait\n3. sea lion\n",
    ],
)
def test_every_form_names_the_same_classes(tmp_path, text):
    assert ranking(tmp_path, text.encode()) == ["sea lion", "cat", "café, au lait"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"3 wheeler\nbus\n4x4\n", ["4x4", "3 wheeler", "bus"]),
        (b"7\n8\n9\n", ["9", "7", "8"]),
        (b"5 euro\n10 euro\n20 euro\n", ["20 euro", "5 euro", "10 euro"]),
        (b"0 cat\n2 dog\n", ["dog", "cat", None]),
        (b"cat\n\ndog\n", ["dog", "cat", None]),
    ],
)
def test_numbers_in_names_and_classes_without_names(tmp_path, content, expected):
    assert ranking(tmp_path, content) == expected


@pytest.mark.parametrize(("classes", "names", "expected"), [(1000, 1001, "n6"), (1001, 1000, "n4")])
def test_imagenet_labels_fit_with_or_without_a_background(tmp_path, classes, names, expected):
    content = "\n".join(f"n{i}" for i in range(names)).encode()
    assert ranking(tmp_path, content, np.eye(classes)[5])[0] == expected


def test_a_count_that_does_not_match_is_pointed_out(tmp_path):
    assert "names 2 classes and output 'y' has 3" in ulna(*words_for(tmp_path, b"a\nb\n")).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"\n \n", "no labels"), ("cat\n".encode("utf-16"), "UTF-8")],
)
def test_unusable_files_are_refused(tmp_path, content, message):
    assert message in failure(*words_for(tmp_path, content))
