"""Swaps two models for a number of cycles, and prints by how much the process has grown.

It is a process of its own, because the other tests' libraries start threads when they please.
"""

import os
import resource
import sys
from pathlib import Path

import numpy as np

import ulna

SETTLING = 20  # cycles


def holdings():
    """Resident bytes, mappings, descriptors and threads."""
    process = Path("/proc/self")
    pages = int((process / "statm").read_text().split()[1])
    counts = [len(os.listdir(process / name)) for name in ("fd", "task")]
    return pages * resource.getpagesize(), (process / "maps").read_text().count("\n"), *counts


if __name__ == "__main__":
    cycles, *paths = sys.argv[1:]
    for cycle in range(SETTLING + int(cycles)):
        model = ulna.load(paths[cycle % 2], threads=2)  # the one before it goes only now
        assert (model.run(np.ones((1, 256), np.float32))[0] == 256 * (1 + cycle % 2)).all()
        if cycle == SETTLING - 1:
            settled = holdings()
    print(*np.subtract(holdings(), settled))
