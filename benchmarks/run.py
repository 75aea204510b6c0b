"""Time batten beside its peers, check that the answers agree, and print ratios and peak memory.

    python benchmarks/run.py [GROUP ...] [-k TEXT]

Each side runs in a process of its own, on the same data, and reports its best warm time. R is
tried with its own threads, with BLAS threads and with neither, and its best is kept.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cases import CASES as MAIN
from jobs import PEER_PYTHON, Case, Peer
from rscript import environment, find_rscript, read_table, run_r, write_table
from simulate import table
from surface import CASES as SURFACE
from timing import COMPARED, best_time, report

CASES = MAIN + SURFACE
_PYTHON_TIMER = """
from pathlib import Path
from rscript import read_table
from timing import report
d = read_table(Path("{folder}"))
{setup}
report(lambda: {code})
"""
_R_TIMER = """
d <- read_table("{folder}"); threads <- {threads}
invisible(suppressMessages({{ {setup} }}))
job <- function() suppressWarnings({{ {code} }})
times <- c()
while (length(times) < 20 && sum(times) < 1.5) {{
  started <- Sys.time(); answer <- job()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}}
cat("\\n", min(times), peak_megabytes(), format(head(as.numeric(answer), {count}), digits = 12))
"""


def time_batten(case: Case, folder: Path) -> list[float]:
    command = [sys.executable, __file__, "--work", str(CASES.index(case)), str(folder)]
    return json.loads(subprocess.check_output(command, env=environment()))


def time_peer(peer: Peer, folder: Path, quick: bool) -> list[float]:
    if peer.python:
        code = _PYTHON_TIMER.format(folder=folder, setup=peer.setup, code=peer.code)
        options: dict[str, Any] = {"cwd": Path(__file__).parent, "env": environment()}
        output = subprocess.check_output([PEER_PYTHON, "-W", "ignore", "-c", code], **options)
        return json.loads(output.splitlines()[-1])
    cores = len(os.sched_getaffinity(0))
    settings = [(1, cores), (1, 1), *([(cores, 1)] if "threads" in peer.code else [])]
    runs = []
    for threads, blas in settings[-1:] if quick else settings:
        values = {"folder": folder, "threads": threads, "count": COMPARED}
        code = _R_TIMER.format(setup=peer.setup, code=peer.code, **values)
        runs.append([float(word) for word in run_r(code, blas).splitlines()[-1].split()])
    return min(runs)


def _gap(answer: list[float], other: list[float]) -> float:
    difference = np.subtract(answer[: len(other)], other)
    return np.sqrt(np.mean(difference**2)) / (np.std(other) or abs(other[0]))


def compare(case: Case, quick: bool) -> bool:
    """Print the case's rows of the table, and say whether the answers agree."""
    agree = True
    with tempfile.TemporaryDirectory() as name:
        write_table(table(case.rows, case.columns), Path(name))
        seconds, peak, *answer = time_batten(case, Path(name))
        own = f"| {case.name} | {case.rows:,} | {seconds:.3g} | {peak:.0f} |"
        peers = [peer for peer in case.peers if peer.is_installed()]
        if not peers:
            print(own + " | | | | |", flush=True)
        for peer in peers:
            r_seconds, r_peak, *r_answer = time_peer(peer, Path(name), quick)
            gap = _gap(answer, r_answer)
            agree &= bool(gap < peer.most_gap)
            figures = f"{r_seconds:.3g} | {r_peak:.0f} | **{r_seconds / seconds:.1f}** | {gap:.0e}"
            print(
                f"{own} {peer.name} | {figures}{'' if gap < peer.most_gap else ' DIFFERS'} |",
                flush=True,
            )
    return agree


def compare_commands() -> None:
    """`batten fit` on Wage as a whole process, beside the same job by Rscript."""
    wage = Path(__file__).parents[1] / "tests/reference/data/Wage.csv"
    formula = "wage ~ s(age) + year + education"

    def process(*command: str, **settings: str) -> float:
        options: dict[str, Any] = {"env": environment(**settings), "capture_output": True}
        return best_time(lambda: subprocess.run(command, check=True, **options), budget=6)

    seconds = process(str(Path(sys.executable).with_name("batten")), "fit", formula, str(wage))
    row = f"| `batten fit`, whole process | 3,000 | {seconds:.3g} | |"
    if rscript := find_rscript():
        code = f"summary(mgcv::gam({formula}, data = read.csv('{wage}'), method = 'REML'))"
        r_seconds = process(rscript, "-e", code, OPENBLAS_NUM_THREADS="1")
        row += f" Rscript | {r_seconds:.3g} | | **{r_seconds / seconds:.1f}** | |"
    print(row, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", help=", ".join(dict.fromkeys(c.group for c in CASES)))
    parser.add_argument("-k", default="", help="only cases whose name contains this text")
    parser.add_argument("--quick", action="store_true", help="try one thread setting for R")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        report(CASES[int(options.work[0])].job(read_table(Path(options.work[1]))))
        return 0
    if not find_rscript():
        print("R is absent, so it is left out. docs/benchmarks.md says how to install it.\n")
    print("| Job | Rows | batten, s | MB | Peer | Peer, s | MB | Ratio | Gap |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    groups = options.groups or [case.group for case in CASES]
    chosen = [case for case in CASES if case.group in groups and options.k in case.name]
    agreements = [compare(case, options.quick) for case in chosen]
    if "core" in groups and options.k in "batten fit":
        compare_commands()
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
