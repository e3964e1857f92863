#!/usr/bin/env python3
"""Times the whole of `sulcus run` on a DICOM folder beside the ANTs pipeline, and prints each stage.

    pip install antspyx deepbet nilearn
    benchmarks/vbm.py DICOM_FOLDER PEER_SCRIPT

Sulcus's time runs from the start of its process to the end: reading DICOM, three plugins and all of its files.
The peer is given a NIfTI file, and its own figure leaves out its imports and its template.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SULCUS = Path(__file__).resolve().parents[1] / "target/release/sulcus"
RUNS = 7


def resident_mb(pid: int) -> float:
    """The memory of a process and all its descendants, each shared page counted once."""
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        tasks = list(Path(f"/proc/{pid}/task").iterdir())
        children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    except OSError:
        return 0.0
    own_kb = sum(int(line.split()[1]) for line in rollup.splitlines() if line.startswith("Pss:"))
    return own_kb * 1024 / 1e6 + sum(resident_mb(child) for child in children)


def peak_mb(command: list[str], folder: Path) -> float:
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, resident_mb(process.pid))
            time.sleep(0.002)
    return peak


def timed(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def show(name: str, seconds: float, stages: dict[str, float]) -> None:
    print(f"{name}: {seconds:.2f} s")
    for stage, time_taken in stages.items():
        print(f"    {stage:12} {time_taken:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dicom", type=lambda path: Path(path).resolve())
    parser.add_argument("peer", type=lambda path: Path(path).resolve())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["SULCUS_STATE"] = str(folder / "state")
        run = [str(SULCUS), "run", str(args.dicom), "--out"]
        first = timed([*run, "first"], folder)
        ours = statistics.median(timed([*run, f"run{number}"], folder) for number in range(RUNS))
        record = json.loads(next(folder.glob("run0/*/result.json")).read_text())
        show(f"Sulcus, median of {RUNS}", ours, record["seconds"])
        print(f"    the first run, which compiles the plugins: {first:.2f} s")
        print(f"    peak memory of all its processes: {peak_mb([*run, 'watched'], folder):.0f} MB")

        timed([str(SULCUS), "convert", str(args.dicom), "--out", "nifti"], folder)
        scan = next(folder.glob("nifti/*.nii.gz"))
        output = subprocess.check_output([sys.executable, args.peer, scan, folder / "peer"], stderr=subprocess.DEVNULL)
        peer = json.loads(output.splitlines()[-1])
        show("ANTs", peer["seconds"], peer["stages"])
        print(f"Sulcus is {peer['seconds'] / ours:.1f} times as fast ({peer['seconds'] / first:.1f} on its first run).")


if __name__ == "__main__":
    main()
