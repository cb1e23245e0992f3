"""Every ONNX operator alone, in each common type, beside ONNX Runtime.

Prints microseconds for a call from Python, ONNX Runtime's time over Ulna's, and the layers that
Ulna leaves to `ref`; then the rows where Ulna is slower. Fails if outputs differ.
"""

import argparse
import math
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from operator_cases import FAMILIES
from operator_cases.case import Case

OPERATOR_LIST = Path(__file__).parents[1] / "docs" / "operators.md"
SPIN_MICROSECONDS = 300  # Ulna's default, which ONNX Runtime is given too
# ONNX Runtime has no kernel for the first four, and Ulna makes no maps.
NOT_IN_BOTH = {"Expm1", "GeGLU", "Log1p", "SwiGLU", "ai.onnx.ml:ZipMap"}
TOLERANCES = {"float16": 5e-3, "float32": 1e-4, "float64": 1e-6}


class RowError(Exception):
    """Ulna failed, or its outputs are not ONNX Runtime's."""


@dataclass(frozen=True)
class Method:
    """How calls are timed. A row where Ulna is slower gets as many rounds again."""

    clock: Callable[[], float]
    rounds: int
    seconds: float  # of an engine's turn in a round
    typical: Callable[[list[float]], float]  # of the calls in a turn


CAREFUL = Method(time.perf_counter, 4, 0.005, statistics.median)
QUICK = Method(time.process_time, 2, 0.002, min)


@dataclass(frozen=True)
class Row:
    label: str
    ours: float
    theirs: float
    on_ref: list[str]

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        times = f"{self.ours * 1e6:.0f} | {self.theirs * 1e6:.0f} | {self.ratio:.2f}"
        return f"| {self.label} | {times} | {', '.join(self.on_ref)} |"


def print_heading(title: str) -> None:
    print(f"\n| {title} | Ulna, µs | ONNX Runtime, µs | Ratio | On `ref` |")
    print("| --- | ---: | ---: | ---: | --- |")


def check(case: Case, found: Sequence[Any], expected: Sequence[Any]) -> None:
    """Floats are held to a relative L2 distance. Rounded integers may be one step apart."""
    is_rounded = re.search("QLinear|Quantize|QGemm|Resize", case.op)
    for ours, theirs in zip(found, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise RowError(f"gives {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}")
        if case.tolerance == math.inf or np.array_equal(ours, theirs):
            continue
        wide = theirs.astype(np.float64)
        if theirs.dtype.kind == "f":
            distance = np.linalg.norm(ours - wide) / np.linalg.norm(wide)
            tolerance = case.tolerance or TOLERANCES[theirs.dtype.name]
        else:
            distance, tolerance = np.abs(ours - wide).max(), 1 if is_rounded else 0
        if not distance <= tolerance:
            raise RowError(f"is {distance:.3g} away from ONNX Runtime")


def take_turn(run: Callable[[], object], method: Method, threads: int) -> float:
    if threads > 1:
        time.sleep(4 * SPIN_MICROSECONDS * 1e-6)  # the other engine's threads fall asleep
    times: list[float] = []
    while len(times) < 2 or sum(times) < method.seconds:
        start = method.clock()
        run()
        times.append(method.clock() - start)
    return method.typical(times)


def open_peer(source: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.spin_duration_us", str(SPIN_MICROSECONDS))
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def measure(case: Case, row_type: str, threads: int, method: Method) -> Row:
    import ulna

    source, feed = case.build(row_type)
    try:
        peer = open_peer(source, threads)
        expected = peer.run(None, feed)
    except Exception as error:  # its errors have no base class of their own
        raise RowError(f"fails in ONNX Runtime: {error}") from error
    try:
        model = ulna.load(source, threads=threads)
        check(case, model.run(*feed.values()), expected)
    except ulna.Error as error:
        raise RowError(f"fails: {error}") from error
    ours = theirs = math.inf
    for number in range(2 * method.rounds):
        if number == method.rounds and ours < theirs:
            break
        ours = min(ours, take_turn(lambda: model.run(*feed.values()), method, threads))
        theirs = min(theirs, take_turn(lambda: peer.run(None, feed), method, threads))
    on_ref = {layer.op for layer in model.explain().layers if layer.backend == "ref"}
    return Row(case.label(row_type), ours, theirs, sorted(on_ref))


def summarize(rows: list[Row]) -> None:
    slower = sorted((row for row in rows if row.ratio < 1), key=lambda row: row.ratio)
    twice = [row for row in slower if row.ratio < 0.5]
    for title, some in [("Over twice as long", twice), ("Slower", slower[len(twice) :])]:
        if some:
            print_heading(title)
            print(*some, sep="\n")
    mean = statistics.geometric_mean(row.ratio for row in rows)
    print(
        f"\nOf {len(rows)} rows, {len(slower)} are slower and {len(twice)} take over twice as long."
    )
    print(f"The geometric mean of the ratios is {mean:.2f}.")


def sweep(chosen: list[tuple[Case, str]], threads: int, method: Method) -> bool:
    """Whether every row ran, and was right."""
    rows = []
    print_heading(f"{threads} thread{'s' * (threads > 1)}")
    for case, row_type in chosen:
        try:
            rows.append(measure(case, row_type, threads, method))
            print(rows[-1], flush=True)
        except RowError as error:
            print(f"{case.label(row_type)} {error}", file=sys.stderr, flush=True)
    if rows:
        summarize(rows)
    return len(rows) == len(chosen)


def without_a_case() -> list[str]:
    listed = OPERATOR_LIST.read_text().partition("## ONNX")[2]
    covered = {op for cases in FAMILIES.values() for case in cases for op in case.operators()}
    return sorted(set(re.findall(r"`([\w.:]+)`", listed)) - covered - NOT_IN_BOTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--only", default="", help="a regular expression for the rows' labels")
    parser.add_argument(
        "--quick", action="store_true", help="a few calls by CPU time, for a busy machine: 1 thread"
    )
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.build / "python"))
    warnings.simplefilter("ignore", RuntimeWarning)  # the table says what is left to ref
    onnxruntime.set_default_logger_severity(4)
    onnxruntime.disable_telemetry_events()

    chosen = [
        (case, row_type)
        for family in arguments.families
        for case in FAMILIES[family]
        for row_type in case.types
        if re.search(arguments.only, case.label(row_type))
    ]
    if not chosen:
        parser.error(f"no row's label matches {arguments.only}")
    method, counts = (QUICK, [1]) if arguments.quick else (CAREFUL, arguments.threads)
    passed = [sweep(chosen, threads, method) for threads in counts]
    print(f"\nOperators without a case: {', '.join(without_a_case()) or 'none'}.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
