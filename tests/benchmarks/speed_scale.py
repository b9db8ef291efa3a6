"""How a run's time and memory grow with its slides and its workers: ``python tests/benchmarks/speed_scale.py``."""

import shutil
import subprocess
import sys

from distributed import LocalCluster
from speed import FOLDER, HERE, measure, shown


def study(count):
    """A sheet of `count` links to slides of 2,800² px, ten to a batch, the first of each a control."""
    folder = FOLDER / f"study of {count}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index in range(count):
        (folder / f"{index}.tif").symlink_to(FOLDER / "tiny" / ("b.tif" if index >= 10 else "a.tif"))
    rows = [f"{index}.tif,{index // 10},{int(index % 10 == 0)}" for index in range(count)]
    (folder / "sheet.csv").write_text("\n".join(["slide,batch,control", *rows]))
    return folder


def main():
    for name, side in (("tiny", "2800"), ("mid", "16384")):
        if not (FOLDER / name / "sheet.csv").exists():
            subprocess.run([sys.executable, HERE / "speed_inputs.py", FOLDER / name, side], check=True)
    command = [sys.executable, "-m", "isostain", "run", "sheet.csv", "--target", "0", "-o", "out"]
    print("| slides | runs on | time, peak memory of the command |\n| --- | --- | --- |")
    for count in (20, 200):
        print(f"| {count} | threads | {shown(*measure(command, study(count))[1:])} |", flush=True)
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            address = cluster.scheduler_address
            found = measure([*command, "--scheduler", address], study(20))
            large = measure([*command[:5], "--target", "A", "-o", "out", "--scheduler", address], FOLDER / "mid")
        print(f"| 20 | {workers} single-threaded workers | {shown(*found[1:])} |")
        print(f"| 2 of 16,384² px | {workers} single-threaded workers | {shown(*large[1:])} |", flush=True)
    large = measure([*command[:5], "--target", "A", "-o", "out"], FOLDER / "mid")
    print(f"| 2 of 16,384² px | threads | {shown(*large[1:])} |")


if __name__ == "__main__":
    main()
