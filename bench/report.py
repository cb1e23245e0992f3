"""Writes measure.py's results into docs/speed.md, between its markers, and draws docs/speed.svg.

    python bench/report.py RESULTS.json...

A part in a later file replaces that part of an earlier one.
"""

import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
BEGIN, END = "<!-- results -->", "<!-- end of results -->"
Row = dict[str, Any]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.1f}"


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def ratio(row: Row) -> float:
    times = row["times"]
    return float(min(times[name] for name in times if name != "ulna") / times["ulna"])


def by_threads(rows: list[Row]) -> dict[int, list[Row]]:
    counts = dict.fromkeys(row["threads"] for row in rows)
    return {count: [row for row in rows if row["threads"] == count] for count in counts}


def table(lines: list[dict[str, str]]) -> str:
    """Its columns are the first line's keys."""
    heading = list(lines[0])
    rule = ["---", *["---:"] * (len(heading) - 1)]
    body = ([line.get(key, "") for key in heading] for line in lines)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *body])


def latency_table(peak: float, threads: int, rows: list[Row]) -> str:
    corner = f"{threads_text(threads)}, ms"
    engines = dict.fromkeys(name for row in rows for name in row["times"])
    lines = []
    for row in rows:
        times = row["times"]
        line = {corner: row["model"]}
        line |= {name: milliseconds(times[name]) if name in times else "" for name in engines}
        line["Ratio"] = f"**{ratio(row):.2f}**"
        if "macs" in row:
            line["Of peak"] = f"{row['macs'] / times['ulna'] / (peak * threads):.0%}"
        lines.append(line)
    mean = statistics.geometric_mean(map(ratio, rows))
    return table([*lines, {corner: "Geometric mean", "Ratio": f"**{mean:.2f}**"}])


def latency_tables(peak: float, rows: list[Row]) -> str:
    return "\n".join(latency_table(peak, *group) for group in by_threads(rows).items())


def start_up(row: Row) -> dict[str, str]:
    return {
        "Ulna, ms": milliseconds(row["ulna"]["first_result"]),
        "Peer, ms": milliseconds(row["peer"]["first_result"]),
        "Ulna, MiB": mebibytes(row["ulna"]["peak_bytes"]),
        "Peer, MiB": mebibytes(row["peer"]["peak_bytes"]),
    }


def scaling(row: Row) -> dict[str, str]:
    times = row["times"]
    return {
        "One 224 x 224 picture, ms": milliseconds(times["one"]),
        "Batch 10, times as long": f"{times['batch'] / times['one']:.1f}",
        "708 x 708, times as long": f"{times['pixels'] / times['one']:.1f}",
    }


def changing_shapes(row: Row) -> dict[str, str]:
    return {
        **{f"{name}, ms": milliseconds(seconds) for name, seconds in row["times"].items()},
        "Ratio": f"**{ratio(row):.2f}**",
        "Planning": f"{row['planning']:.1%}",
    }


def winograd(row: Row) -> dict[str, str]:
    return {
        **{f"{name.title()}, ms": milliseconds(seconds) for name, seconds in row["times"].items()},
        **{f"{name.title()}, MiB": mebibytes(count) for name, count in row["bytes"].items()},
    }


def model_table(cells: Callable[[Row], dict[str, str]], rows: list[Row]) -> str:
    return table([{"Model": r["model"], "Threads": str(r["threads"]), **cells(r)} for r in rows])


def describe(results: dict[str, Any]) -> str:
    peak = results["peak_macs"]
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    opening = (
        f"{results['cpu']}, with a float32 peak of {peak / 1e9:.0f} G multiply-adds a second on one"
        f" core.\nPeers: {versions}.\n"
        f"Stripped, `libulna.so` takes {results['library_bytes'] / 1e6:.2f} MB.\n"
    )
    sections = {
        "suite": ("The suite", partial(latency_tables, peak)),
        "others": ("Other architectures", partial(latency_tables, peak)),
        "avx2": ("The suite with every engine held to AVX2", partial(latency_tables, peak)),
        "start": ("First result and peak memory", partial(model_table, start_up)),
        "scaling": ("Ten times the work", partial(model_table, scaling)),
        "shapes": ("A new batch and length on every call", partial(model_table, changing_shapes)),
        "winograd": ("With and without `cpu.winograd`", partial(model_table, winograd)),
    }
    texts = (
        f"### {title}\n\n{show(results[part])}"
        for part, (title, show) in sections.items()
        if part in results
    )
    return "\n".join([opening, *texts])


def draw(suite: list[Row]) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ulna", "font.size": 9})
    figure = Figure(figsize=(8, 6.5), layout="tight")
    axes = figure.subplots()
    models = list(dict.fromkeys(row["model"] for row in suite))
    groups = by_threads(suite)
    height = 0.8 / len(groups)
    for place, (threads, rows) in enumerate(groups.items()):
        positions = [models.index(row["model"]) - 0.4 + (place + 0.5) * height for row in rows]
        axes.barh(positions, list(map(ratio, rows)), height, label=threads_text(threads))
    axes.set_yticks(range(len(models)), models)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("The fastest peer's time over Ulna's: above 1, Ulna is faster")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    results: dict[str, Any] = {}
    for path in sys.argv[1:]:
        results |= json.loads(Path(path).read_text())
    text = describe(results)
    page = (DOCS / "speed.md").read_text()
    before, after = page.partition(BEGIN)[0], page.partition(END)[2]
    (DOCS / "speed.md").write_text(f"{before}{BEGIN}\n{text}{END}{after}")
    draw(results["suite"])
    print(text)


if __name__ == "__main__":
    main()
