"""Runs every test and benchmark of the GPU path, and prints their results as one Markdown table.

It needs no network. The table goes to stdout, and all that the tests and benchmarks print goes to stderr.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import torch
from measure import FIGURE_LINE

from vclcli.support.machine import available_cpu_count
from vclcli.support.version import __version__

ROOT = Path(__file__).parents[1]
FAILED = "FAILED"
MAX_TEST_PROCESSES = 12
GPU_BYTES_PER_TEST_PROCESS = 4 * 10**9


class Row(NamedTuple):
    """A row of the table. The verdict is `met`, `MISSED` or `FAILED`, or empty where there is no target."""

    source: str
    measure: str
    result: str
    target: str = ""
    verdict: str = ""


def describe_machine(data: Path | None) -> list[Row]:
    """Returns the rows that say what ran on what."""
    import faiss

    gpu = torch.cuda.get_device_properties(0)
    facts = {
        "GPU": f"{torch.cuda.device_count()} x {gpu.name}, {gpu.total_memory / 2**30:.0f} GiB",
        "Host": f"{platform.system()} {platform.machine()}, {available_cpu_count()} cores",
        "Software": f"vcl {__version__}, Python {platform.python_version()}, torch {torch.__version__}, "
        f"FAISS {faiss.__version__}, PyAV {version('av')}",
        "Videos": "ucf10" if data else "generated",
    }
    return [Row("machine", name, value) for name, value in facts.items()]


def run_python(*arguments: object) -> tuple[int, list[str]]:
    """Runs Python in the checkout, passes its output on to stderr, and returns its exit code and lines."""
    command = [sys.executable, "-u", *map(str, arguments)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    lines = []
    with subprocess.Popen(command, cwd=ROOT, env=offline, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", file=sys.stderr, flush=True)
            lines.append(line.rstrip())
    return process.returncode, lines


def run_tests(work: Path) -> list[Row]:
    """Runs `tests/gpu`, and returns a row of counts, and a row for each test that failed."""
    results = work / "tests.xml"
    flags = ["--quiet", "--tb=short", f"--junit-xml={results}"]
    if find_spec("xdist"):
        room = torch.cuda.mem_get_info()[0] // GPU_BYTES_PER_TEST_PROCESS
        processes = max(1, min(available_cpu_count(), room, MAX_TEST_PROCESSES))
        flags += [f"--numprocesses={processes}", "--dist=worksteal"]
    code, _ = run_python("-m", "pytest", "tests/gpu", *flags)
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    failed = [case for case in cases if any(child.tag in ("failure", "error") for child in case)]
    num_skipped = sum(case.find("skipped") is not None for case in cases)
    num_passed = len(cases) - len(failed) - num_skipped
    verdict = "met" if code == 0 and num_passed > 0 else FAILED
    counts = f"{num_passed}, {len(failed)}, {num_skipped}"
    rows = [Row("tests/gpu", "Passed, failed, skipped", counts, "none fails", verdict)]
    return rows + [Row("tests/gpu", case.attrib["name"], "", verdict=FAILED) for case in failed]


def run_benchmark(name: str, *arguments: object) -> list[Row]:
    """Runs a benchmark on the GPU, and returns a row for each of its figures."""
    script = f"{name}.py"
    code, lines = run_python(ROOT / "benchmarks" / script, *arguments, "--device=cuda")
    rows = []
    for figure in filter(None, map(FIGURE_LINE.fullmatch, lines)):
        verdict = figure["verdict"] if figure["target"] else ""
        rows.append(Row(script, figure["name"], figure["value"], figure["target"] or "", verdict))
    if not rows or (code != 0 and not any(row.verdict == "MISSED" for row in rows)):
        rows.append(Row(script, "It did not finish", f"exit code {code}", verdict=FAILED))
    return rows


def format_table(rows: list[Row]) -> str:
    """Returns a Markdown table whose columns also line up as plain text."""
    header = [field.capitalize() for field in Row._fields]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def main() -> bool:
    """Prints the table, and returns whether every test passed and every target was met."""
    parser = argparse.ArgumentParser(prog="scripts/gpu", description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="The folder that holds ucf10/. Without it, videos are generated."
    )
    data = parser.parse_args().data
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA GPU on this machine.")
    start = time.monotonic()
    rows = describe_machine(data)
    with tempfile.TemporaryDirectory(prefix="vcl-gpu-") as work:
        videos = [*([data.absolute()] if data else []), f"--work={work}"]
        rows += run_tests(Path(work))
        rows += run_benchmark("gpu_training", *videos)
        rows += run_benchmark("searching")
        rows += run_benchmark("querying", *videos)
        rows += run_benchmark("starting", *videos, "--entries")
        rows += run_benchmark("large_batches")
    rows.append(Row("scripts/gpu", "Minutes in all", f"{(time.monotonic() - start) / 60:.1f}"))
    print(format_table(rows))
    return all(row.verdict in ("", "met") for row in rows)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
