"""Times ONNX models in Sulcus and in ONNX Runtime, in turn, on the same cores and the same input.

    sulcus-train export --network inception-resnet-v2 --out paper.onnx
    sulcus-train export --network compact --width 96 --out compact.onnx
    python benchmarks/inference.py paper.onnx compact.onnx

Needs numpy and onnxruntime. Each side runs in a process of its own, once to warm up and then at least three times and
for a second. Exits with 1 if any output differs by more than 1e-3.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

TOLERANCE = 1e-3


@dataclass
class Measurement:
    seconds: float
    output: list[float]
    peak_mb: float


def run_peer(model: Path) -> None:
    """Prints what `sulcus plugin bench --json` does, for ONNX Runtime."""
    import numpy
    import onnxruntime  # type: ignore

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {
        port.name: numpy.full([size if isinstance(size, int) else 1 for size in port.shape], 0.5, numpy.float32)
        for port in session.get_inputs()
    }
    output = [float(value) for values in session.run(None, feed) for value in values.ravel()]
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    print(json.dumps({"median_seconds": statistics.median(times), "output": output}))


def measure(*command: str | Path) -> Measurement:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        text = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    result = json.loads(text)
    return Measurement(result["median_seconds"], result["output"], usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--sulcus", type=Path, default=Path(__file__).parent.parent / "target/release/sulcus")
    parser.add_argument("--peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        run_peer(args.models[0])
        return

    print("| Model | Sulcus | ONNX Runtime | Times as fast | Largest difference |\n|---|---|---|---|---|")
    agree = True
    for model in args.models:
        ours = measure(args.sulcus, "plugin", "bench", model, "--json")
        peer = measure(sys.executable, __file__, "--peer", model)
        differences = [abs(a - b) for a, b in zip(ours.output, peer.output, strict=True)]
        agree &= all(difference <= TOLERANCE for difference in differences)
        sides = " | ".join(f"{side.seconds:.4f} s, {side.peak_mb:.0f} MB" for side in (ours, peer))
        print(f"| {model.name} | {sides} | {peer.seconds / ours.seconds:.1f} | {max(differences):.0e} |", flush=True)
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()
