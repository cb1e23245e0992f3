"""With keep_mapped, packed weights are used where they lie in the file."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import helper

import ulna
from harness.build import BUILD
from harness.command import save_model

# Says how many KiB of its own memory loading and running took, and stays until its input ends.
USER = """
import re, sys, numpy, ulna
def own(): return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = own()
model = ulna.load(sys.argv[1], threads=1, keep_mapped=True)
assert (model.run(numpy.ones((1, 2048)))[0] == 2048.5).all()
print(own() - before, flush=True)
sys.stdin.read()
"""


def mapped_kib(process, path, field):
    maps = Path(f"/proc/{process.pid}/smaps").read_text()
    sizes = re.findall(
        rf"{re.escape(str(path))}\n.*?^{field}:\s*(\d+)", maps, re.DOTALL | re.MULTILINE
    )
    return sum(map(int, sizes))


def test_two_processes_share_the_pages_of_the_weights(tmp_path, monkeypatch):
    port = ("float32", [1, 2048])
    weights = np.full((2048, 2048), 1 + 2**-12, np.float32)  # which 16 bits cannot hold
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    saved, kib = tmp_path / "m.ulna", weights.nbytes / 1024
    ulna.load(
        save_model(tmp_path / "m.onnx", nodes, {"x": port}, {"y": port}, {"w": weights})
    ).save(saved)

    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    command, pipes = (
        [sys.executable, "-c", USER, saved],
        dict.fromkeys(["stdin", "stdout"], subprocess.PIPE),
    )
    with contextlib.ExitStack() as stack:
        users = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        assert max(int(user.stdout.readline()) for user in users) < kib / 4
        for user in users:
            resident = mapped_kib(user, saved, "Rss")
            assert resident >= kib
            assert mapped_kib(user, saved, "Pss") < 0.6 * resident  # each pays for half
