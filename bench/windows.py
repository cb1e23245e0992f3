"""Runs MobileNet v2 in 8 bits on Linux and under Wine, with each instruction set of this machine.

It fails if any output differs in a bit. The times are the least of alternating runs on one thread.
"""

import os
import subprocess
import sys
from pathlib import Path

MODEL = "models/mobilenet_v2_224_uint8.tflite"
PROGRAMS = {
    "Linux": ["build/bench/fingerprint"],
    "Windows": ["wine", "build/windows/fingerprint.exe"],
}
# Values of cpu.isa, and the flag that /proc/cpuinfo has for each.
FLAGS = {
    "portable": "sse2",
    "avx2": "avx2",
    "avxvnni": "avx_vnni",
    "avx512": "avx512vl",
    "avx512vnni": "avx512_vnni",
    "amx": "amx_int8",
}
TURNS = 5


def compare(model: Path, isa: str) -> set[str]:
    """Prints the times, and returns the hashes of the outputs."""
    hashes = set()
    fastest = dict.fromkeys(PROGRAMS, float("inf"))
    runs = "4" if isa == "portable" else "50"
    for _ in range(TURNS):
        for system, program in PROGRAMS.items():
            digest, time = subprocess.check_output([*program, model, isa, runs], text=True).split()
            hashes.add(digest)
            fastest[system] = min(fastest[system], float(time))
    linux, windows = fastest.values()
    print(f"{isa:<11} Linux {linux:7.2f} ms   Windows {windows:7.2f} ms   {windows / linux:.2f}x")
    return hashes


def main() -> int:
    if "ULNA_TEST_DATA" not in os.environ:
        print(f"The comparison with Linux is skipped: it needs {MODEL} in ULNA_TEST_DATA")
        return 0
    model = Path(os.environ["ULNA_TEST_DATA"], MODEL)
    present = Path("/proc/cpuinfo").read_text().split()
    hashes = set().union(*(compare(model, isa) for isa, flag in FLAGS.items() if flag in present))
    print("The outputs are identical" if len(hashes) == 1 else f"The outputs differ: {hashes}")
    return 0 if len(hashes) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
