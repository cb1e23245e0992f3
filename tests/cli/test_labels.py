"""Label files as people save them."""

import json

import numpy as np
import pytest

from harness.command import echo_model, failure, save_array, ulna, ulna_json

NAMES = ["cat", "café, au lait", "sea lion"]
BY_NUMBER = {2: "sea lion", 0: "cat", 1: "café, au lait"}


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
        "[0] cat\n[1] café, au lait\n[2] sea lion\n",
        "sea lion,2\ncafé, au lait,1\ncat,0\n",
        'animal;code\n"sea lion";"3"\n"cat";"1"\n"café, au lait";"2"\n',
        "sea lion: 2\ncat: 0\ncafé, au lait: 1\n",
        "cat 0\nsea lion 2\ncafé, au lait 1\n",
        'index,mid,display_name\n0,/m/1,cat\n2,/m/3,sea lion\n1,/m/2,"café, au lait"\n',
        'Animals,,\n\nName,Count,ID\ncat,2,0\n"café, au lait",0,1\nsea lion,1,2\n,,\n',
        "wnid\tname\nn01\tcat\nn02\tcafé, au lait\nn03\tsea lion\n",
        ',0\n0,cat\n1,"café, au lait"\n2,sea lion\n',
        'label\ncat\n"café, au lait"\nsea lion\n',
        "# made by train.py\ncat\ncafé, au lait\nsea lion\n",
        'cat,"café, au lait",sea lion\n',
        "path: ../pets\nnc: 3\nnames:\n  0: cat\n  1: café, au lait\n  2: sea lion\n",
        f"train: it's/here\nnc: 3\nnames: {NAMES}\nval: there\n",
        'names:\r\n- cat\r\n- "café, au lait" # a drink\r\n# big\r\n- sea lion\r\nnc: 3\r\n',
        "nc: 3\nnames: # pets\n  - cat\n  - café, au lait\n  - 'sea lion'\ntrain:\n  - here\n",
        'nc: 3\nnames: [cat, "café, au lait", sea\n  lion] # pets\nval: [there]\n',
        repr(NAMES),
        f"# pets\nLABELS = {NAMES}\n",
        f"```json\n{json.dumps(BY_NUMBER)}\n```\n",
        'name,id\nsea lion,2.0\n"café, au lait",1.0\ncat,0.0\n',
        repr(BY_NUMBER),
        "[\n  'cat',\n  'café, au lait',\n  'sea lion',\n]\n",
        json.dumps(NAMES),
        "\ufeff" + json.dumps(NAMES, indent=1, ensure_ascii=False),
        json.dumps(BY_NUMBER),
        json.dumps({number + 1: name for number, name in BY_NUMBER.items()}, indent=1),
        json.dumps({name: number for number, name in BY_NUMBER.items()}),
        json.dumps({number: [f"n0{number}", name] for number, name in BY_NUMBER.items()}),
        json.dumps({"eps": 1e-12, "id2label": BY_NUMBER, "tied": True}, indent=2),
        json.dumps({"categories": [{"id": n + 1, "name": name} for n, name in BY_NUMBER.items()]}),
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
        (b"1 star\n2 stars\n3 stars\n", ["3 stars", "1 star", "2 stars"]),
        (b"2 stars\n1 star\n0 stars\n", ["0 stars", "2 stars", "1 star"]),
        (b"1 person\n2 people\n3 people\n", ["3 people", "1 person", "2 people"]),
        (b"0 1 star\n1 2 stars\n2 3 stars\n", ["3 stars", "1 star", "2 stars"]),
        (b"1 star,2\n2 stars,1\n3 stars,0\n", ["1 star", "3 stars", "2 stars"]),
        (b"1 cat\n2 dog\n3 hen\n", ["hen", "cat", "dog"]),
        (b"Class 2\nClass 0\nClass 1\n", ["Class 1", "Class 2", "Class 0"]),
        (b"0 Class 1\n1 Class 2\n2 Class 3\n", ["Class 3", "Class 1", "Class 2"]),
        (b"Apollo 3\nGemini 1\nLuna 2\n", ["Luna 2", "Apollo 3", "Gemini 1"]),
        (b"0.5 l\n1.5 l\n2.5 l\n", ["2.5 l", "0.5 l", "1.5 l"]),
        (b"30,2\n10,0\n20,1\n", ["30", "10", "20"]),
        (b'{"0": 2, "1": 0, "2": 1}', ["0", "1", "2"]),
        (b"[PAD]\n#\n''\n", ["''", "[PAD]", "#"]),
        (rb"""['it\'s', "a \"b\"", 'c "d",]']""", ['c "d",]', "it's", 'a "b"']),
        (b"id,word\n0,cat\n3,hen\n2,dog\n4,owl\n5,elk\n", ["dog", "cat", None]),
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


def test_a_comma_after_the_last_name_of_a_yaml_list_adds_no_label(tmp_path):
    assert "warning" not in ulna(*words_for(tmp_path, b"names: [a, b,\n  c,\n]\n")).stderr


def test_a_threshold_alone_asks_for_the_classes(tmp_path):
    words = words_for(tmp_path, b"")[:-2]
    top = ulna_json(*words, "--threshold", 0.15)["outputs"][0]["top"]
    assert [entry["index"] for entry in top] == [2, 0]


def test_a_count_that_does_not_match_is_pointed_out(tmp_path):
    assert "names 2 classes and output 'y' has 3" in ulna(*words_for(tmp_path, b"a\nb\n")).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "no labels"),
        ("cat\n".encode("utf-16"), "UTF-8"),
        (b'[\n"cat",\n"dog', "as JSON: line 3"),
        (b'{"0": "cat", "0": "dog"}', "duplicate"),
        (b'{"cat": 0, "dog": 0}', "the same number"),
        (b'{"model_type": "bert"}', "needs a list of names"),
    ],
)
def test_unusable_files_are_refused(tmp_path, content, message):
    assert message in failure(*words_for(tmp_path, content))
