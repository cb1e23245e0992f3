"""Writes measure.py's results into docs/speed.md, between its markers, and draws docs/speed.svg."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
BEGIN, END = "<!-- results -->", "<!-- end of results -->"
Row = dict[str, Any]


def fastest_peer(row: Row) -> str:
    peers = {name: r["time"] for name, r in row["engines"].items() if name != "ulna"}
    return str(min(peers, key=lambda name: peers[name]))


def ratio(row: Row) -> float:
    return float(row["engines"][fastest_peer(row)]["time"] / row["engines"]["ulna"]["time"])


def table(heading: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *lines])


def latency(rows: list[Row], peak: float) -> str:
    engines = list(dict.fromkeys(name for row in rows for name in row["engines"]))
    lines = []
    for row in rows:
        times = row["engines"]
        cells = [f"{times[name]['time'] * 1e3:.3g}" if name in times else "" for name in engines]
        share = row["macs"] / times["ulna"]["time"] / (peak * row["threads"])
        cells += [f"**{ratio(row):.2f}**", f"{share:.0%}" if share else ""]
        lines.append([row["model"], *cells])
    mean = statistics.geometric_mean(map(ratio, rows))
    lines.append(["Geometric mean", *[""] * len(engines), f"**{mean:.2f}**", ""])
    return table(["Milliseconds", *engines, "Ratio", "Of peak"], lines)


def start_up(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        pair = [row["engines"][n] for n in ("ulna", "litert", "onnxruntime") if n in row["engines"]]
        times = [f"{engine['first_result'] * 1e3:.1f}" for engine in pair]
        lines.append([row["model"], *times, *(f"{e['peak_bytes'] / 2**20:.1f}" for e in pair)])
    return table(["One thread", "Ulna, ms", "Peer, ms", "Ulna, MiB", "Peer, MiB"], lines)


def draw(by_threads: dict[int, list[Row]]) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ulna", "font.size": 9})
    figure = Figure(figsize=(8, 6.5), layout="tight")
    axes = figure.subplots()
    height = 0.8 / len(by_threads)
    for place, (threads, rows) in enumerate(by_threads.items()):
        positions = [i - 0.4 + (place + 0.5) * height for i in range(len(rows))]
        axes.barh(positions, list(map(ratio, rows)), height, label=f"{threads} thread(s)")
        axes.set_yticks(range(len(rows)), [row["model"] for row in rows])
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("The fastest peer's time over Ulna's: above 1, Ulna is faster")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    by_threads: dict[int, list[Row]] = {}
    for row in results["rows"]:
        by_threads.setdefault(row["threads"], []).append(row)
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    peak = results["peak_macs"]
    parts = [f"{results['cpu']}, with a float32 peak of {peak / 1e9:.0f} G multiply-adds a second"]
    parts[0] += f" on one core.\nPeers: {versions}.\n"
    for threads, rows in by_threads.items():
        parts += [f"### {threads} thread{'s' * (threads > 1)}\n", latency(rows, peak)]
    parts += ["### First result and peak memory\n", start_up(next(iter(by_threads.values())))]
    text = "\n".join(parts)
    page = (DOCS / "speed.md").read_text()
    before, after = page.partition(BEGIN)[0], page.partition(END)[2]
    (DOCS / "speed.md").write_text(f"{before}{BEGIN}\n{text}{END}{after}")
    draw(by_threads)
    print(text)


if __name__ == "__main__":
    main()
