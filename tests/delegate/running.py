"""LiteRT with the delegate, and what the delegate's log says that it did."""

import re

from ai_edge_litert.interpreter import load_delegate
from formats.tflite.litert import LiteRT

import ulna

STRICT = {"disable-tflite-runtime-fallback": True}


def load(options=None):
    return load_delegate(ulna.delegate_path(), options)


def delegated(model, options=None):
    """As in most programs, XNNPACK is offered what the delegate leaves."""
    return LiteRT(model, "xnnpack", delegate=load({"logging-severity": "debug", **(options or {})}))


class Log:
    """What has been written to standard error since it was last read."""

    def __init__(self, capfd):
        self.text = capfd.readouterr().err
        self.left = re.findall(r"node \d+ \((\S+)\) is left to LiteRT", self.text)
        self.partitions = sum(map(int, re.findall(r"in (\d+) partition", self.text)))
        self.compilations = re.findall(r"nodes for (\w+) shapes", self.text)
        self.layers = re.findall(r"debug: (\w+) '.*' runs on (\w+)", self.text)
        self.copies = re.findall(r"'(.*)' is copied", self.text)
        self.warnings = re.findall(r"ulna: warning: (.*)", self.text)
