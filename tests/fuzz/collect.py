"""A pytest plug-in: the tests of the formats only write their models, which become seeds.

Nothing is run or compared, so it needs no build, and the tests' outcomes mean nothing.
"""

import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest
from fuzz.seeds import keep


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, help="the folder for the models")


def pytest_configure(config):
    folder = config.getoption("seeds")

    def keep_and_skip(source, **options):
        if isinstance(source, bytes):
            keep(folder, source)
        pytest.skip()

    def check_tflite(graph, *arguments, **options):
        keep(folder, graph.bytes())

    def check_onnx(proto, *feeds, **tolerances):
        keep(folder, proto.SerializeToString())
        return mock.MagicMock()

    sys.modules["ulna"] = mock.MagicMock(load=keep_and_skip)
    importlib.import_module("formats.tflite.litert").check = check_tflite
    importlib.import_module("formats.onnx.graphs").check = check_onnx
