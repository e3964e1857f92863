"""Times the ways that a DICOM series comes in, beside dcm2niix and DCMTK's storescp.

    python3 benchmarks/dicom.py convert SERIES_DIR      in each transfer syntax
    python3 benchmarks/dicom.py receive SERIES_DIR      by C-STORE and STOW-RS, and from the last slice to the result

Each figure is the median wall time of --runs runs. It needs target/release/sulcus, DCMTK, GDCM, dcm2niix and curl.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

SULCUS = Path(__file__).resolve().parent.parent / "target/release/sulcus"
ENCODERS = {
    "explicit": "dcmconv +te",
    "implicit": "dcmconv +ti",
    "big-endian": "dcmconv +tb",
    "deflated": "dcmconv +td",
    "rle": "dcmcrle",
    "jpeg-lossless": "dcmcjpeg +e1",
    "jpeg-ls": "dcmcjpls",
    "jpeg-2000": "gdcmconv --j2k",
}
Word = str | Path | int


def seconds(*command: Word, environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def converting(runs: int, work: Path, *command: Word) -> str:
    """The command ends with the option that names an output folder, and its input."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=work) as out:
            try:
                times.append(seconds(*command[:-1], out, command[-1]))
            except subprocess.CalledProcessError:
                return "fails"
    return f"{statistics.median(times):.3f}"


def convert(files: list[Path], runs: int, work: Path) -> None:
    print(f"{'seconds':15}{'sulcus .nii.gz':>16}{'dcm2niix .nii':>16}{'dcm2niix .nii.gz':>18}")
    for name, encoder in ENCODERS.items():
        folder = work / name
        if not folder.exists():
            folder.mkdir()
            for file in files:
                seconds(*encoder.split(), file, folder / file.name)
        ours = converting(runs, work, SULCUS, "convert", "--out", folder)
        plain, packed = (converting(runs, work, "dcm2niix", "-b", "n", "-1", "-z", z, "-o", folder) for z in "ni")
        print(f"{name:15}{ours:>16}{plain:>16}{packed:>18}", flush=True)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(work: Path, port: int, *command: Word, environment: dict[str, str] | None = None) -> Iterator[Path]:
    """Runs a server in a new folder."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        words, quiet = [str(word) for word in command], subprocess.DEVNULL
        with subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet, env=environment) as server:
            try:
                wait_until(lambda: listens(port))
                time.sleep(0.5)
                yield Path(folder)
            finally:
                server.terminate()


def receive(files: list[Path], runs: int, work: Path) -> None:
    body = work / "body"
    parts = (b"--part\r\nContent-Type: application/dicom\r\n\r\n" + file.read_bytes() + b"\r\n" for file in files)
    body.write_bytes(b"".join(parts) + b"--part--\r\n")
    times: dict[str, list[float]] = {}

    def note(name: str, value: float) -> None:
        times.setdefault(name, []).append(value)

    for _ in range(runs):
        for label, extra in {"as it comes": {}, "TCP_NODELAY=1": {"TCP_NODELAY": "1"}}.items():
            port, environment = free_port(), {**os.environ, **extra}
            send: list[Word] = ["storescu", "-R", "127.0.0.1", port, *files]
            with serving(work, port, "storescp", port, environment=environment):
                note(f"C-STORE to storescp, DCMTK {label}", seconds(*send, environment=environment))
            with serving(
                work, port, SULCUS, "serve", "--http", "127.0.0.1:0", "--dicom", f"127.0.0.1:{port}"
            ) as folder:
                note(f"C-STORE to sulcus, DCMTK {label}", seconds(*send, environment=environment))
                sent = time.perf_counter()
                wait_until(lambda: list(folder.glob("results/[!.]*/result.json")))
                waited = time.perf_counter() - sent
                result = json.loads(next(folder.glob("results/[!.]*/result.json")).read_text())
                note("Last slice to result, less processing", waited - result["seconds"]["total"])
        port = free_port()
        with serving(work, port, SULCUS, "serve", "--http", f"127.0.0.1:{port}") as folder:
            token = (folder / "state/token").read_text().strip()
            media_type = 'Content-Type: multipart/related; type="application/dicom"; boundary=part'
            headers = ["-H", media_type, "-H", f"Authorization: Bearer {token}"]
            url = f"http://127.0.0.1:{port}/dicomweb/studies"
            note("STOW-RS to sulcus", seconds("curl", "-f", "--noproxy", "*", "-X", "POST", "-T", body, *headers, url))
    for name, values in times.items():
        print(f"{name:45}{statistics.median(values):8.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["convert", "receive"])
    parser.add_argument("series", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--work", type=Path, help="keep the transcoded series here for the next run")
    args = parser.parse_args()
    files = sorted(path.resolve() for path in args.series.rglob("*") if path.is_file())
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.work or Path(temporary)).resolve()
        work.mkdir(exist_ok=True)
        (convert if args.what == "convert" else receive)(files, args.runs, work)


if __name__ == "__main__":
    main()
