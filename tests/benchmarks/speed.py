"""Time every feature through the API, the command and the dock, beside its peers, with peak memory.

    xvfb-run -a python tests/benchmarks/speed.py [--sizes small large huge] [--peers PYTHON] [--only NAME ...]

Each figure comes from a process of its own (Linux or macOS). The slides are made once, by repeating the demo's two
TMAs, in the system's temporary folder; `large` and `huge` need about 2 GB there. `--peers` names the Python of an
environment that has the peers; those that it lacks are left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
SIDES = {"small": 4096, "large": 32_768, "huge": 48_600}
FOLDER = Path(tempfile.gettempdir(), "isostain-benchmark")
# Each feature with its command; a.tif is the target, b.tif the source and t.json the transform between them.
COMMANDS = {
    "import": None,
    "open": None,
    "outlines": None,
    "artefacts": None,
    "patch": None,
    "array": None,
    "view": None,
    "profile": "profile b.tif",
    "normalise": None,
    "even light": None,
    "export": "normalise b.tif --target a.json --controls -o out/b.ome.tif --quality 85",
    "qc": "qc b.tif --target a.tif --controls -o out/report.html",
    "cores": None,
    "area": "tma b.tif --transform t.json --no-focus -o out",
    "focus": "focus b.tif -o out",
    "cells": "cells b.tif --transform t.json --no-focus -o out/cells.csv",
    "her2": "her2 b.tif --transform t.json --no-focus -o out/her2.csv",
    "regions": "regions b.tif --transform t.json --region-model regions.model -o out/regions.csv",
    "texture": "texture b.tif --model texture.model --regions drawn.geojson -o out/texture.csv",
    "pages": None,
    "run": "run sheet.csv --target A -o out",
}
HUGE = ("open", "view", "profile", "export", "area")  # what must not grow with the slide


def measure(arguments, folder):
    """The figures that a process prints, its wall time and its peak memory in MB."""
    subprocess.run(["rm", "-rf", folder / "out"], check=True)
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        lines = output.read().splitlines()
    if status:
        print(*lines[-5:], sep="\n", file=sys.stderr)
    found = [json.loads(line.removeprefix("FIGURES ")) for line in lines if line.startswith("FIGURES ")]
    return (
        (found or [{}])[-1],
        None if status else seconds,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    )


def shown(seconds, peak=None):
    if seconds is None:
        return ""
    text = f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
    return text + (f", {peak:.0f} MB" if peak else "")


def row(name, size, folder, peers, api_only):
    api, _, peak = measure([sys.executable, HERE / "speed_api.py", name], folder)
    cells, ours = [name, size, shown(api.get("api"), peak)], api.pop("api", None)
    full = size != "huge" and not api_only
    command = COMMANDS[name] and full and measure([sys.executable, "-m", "isostain", *COMMANDS[name].split()], folder)
    cells.append(shown(*command[1:]) if command else "")
    dock, _, peak = measure([sys.executable, HERE / "speed_docks.py", name], folder) if full else ({}, 0, 0)
    cells.append(shown(dock.pop("dock", None), peak))
    others = api | (measure([peers, HERE / "speed_peers.py", name], folder)[0] if full else {})
    notes = [f"{peer} {shown(seconds)} ({seconds / ours:.3g}×)" for peer, seconds in others.items() if ours]
    return [*cells, "; ".join(notes + [f"{what} {shown(seconds)}" for what, seconds in dock.items()])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIDES, default=["small", "large"])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--api-only", action="store_true")
    options = parser.parse_args()
    print("| feature | slide | API | command | dock | beside it (× our API's time) |\n" + "| --- " * 6 + "|")
    for size in options.sizes:
        folder = FOLDER / size
        if not (folder / "sheet.csv").exists():
            subprocess.run([sys.executable, HERE / "speed_inputs.py", folder, str(SIDES[size])], check=True)
        for name in options.only:
            if (size != "huge" or name in HUGE) and (size == "small" or name not in ("import", "patch", "array")):
                print("|", " | ".join(row(name, size, folder, options.peers, options.api_only)), "|", flush=True)


if __name__ == "__main__":
    main()
