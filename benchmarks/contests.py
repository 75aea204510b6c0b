"""A model whose truth is known, fitted by batten and by its peers under a cap on time."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd
from jobs import PEER_PYTHON, Peer
from rscript import PRELUDE, environment, find_rscript, write_table

_MOST_BYTES = 12 * 2**30  # of address space, so that a runaway fit fails alone
_REPEAT_SECONDS = 1.5
_MOST_RUNS = 20
# Each script prints a line after each run, so the cap loses only the run that it interrupts.
# Python runs at least twice, because its first run loads or compiles the kernels.
_PYTHON_SCRIPT = """
import time
from pathlib import Path
from rscript import read_table
from timing import peak_megabytes
d = read_table(Path("{folder}")); truth = d.pop("truth").to_numpy()
{setup}
times = []
while len(times) < 2 or (len(times) < {runs} and sum(times[1:]) < {seconds}):
    started = time.{clock}(); answer = {code}
    times.append(time.{clock}() - started)
    error = ((answer - truth) ** 2).mean() ** 0.5
    print("\\nrun", times[-1], peak_megabytes(), error, flush=True)
"""
_R_SCRIPT = """
d <- read_table("{folder}"); truth <- d$truth; d$truth <- NULL; threads <- {threads}
invisible(suppressMessages({{ {setup} }}))
process_time <- function() sum(proc.time()[1:2]); perf_counter <- function() as.numeric(Sys.time())
times <- c()
while (length(times) < {runs} && sum(times) < {seconds}) {{
  started <- {clock}(); answer <- suppressMessages(suppressWarnings({{ {code} }}))
  times <- c(times, {clock}() - started)
  cat("\\nrun", tail(times, 1), peak_megabytes(), sqrt(mean((answer - truth)^2)), "\\n")
  flush(stdout())
}}
"""
_NO_GROWTH = "import batten as bt, functools; bt.gam = functools.partial(bt.gam, grow=False)"
HEADER = """\
| | Model | Rows | batten, s | MB | Error | Peer | Peer, s | MB | Error | Ratio |
|--:|---|--:|--:|--:|--:|---|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Contest:
    """`data` has the true mean in the column `truth`, which neither side is shown."""

    name: str
    data: pd.DataFrame
    own: Peer
    peers: tuple[Peer, ...]


@dataclass(frozen=True)
class Outcome:
    """The best time, the first run's peak memory and its RMSE, or else why there are none."""

    seconds: float = float("nan")
    megabytes: float = float("nan")
    error: float = float("nan")
    failure: str = ""

    def cells(self) -> str:
        if self.failure:
            return f"{self.failure} | |"
        return f"{self.seconds:.3g} | {self.megabytes:.0f} | {self.error:.3g}"


def batten_fit(verb: str, formula: str, **options: object) -> Peer:
    """At the defaults, with `glance()`, and with `smooths()` for a `gam`."""
    tables = "m.glance(), m.smooths()" if verb == "gam" else "m.glance()"
    code = f"(m := bt.{verb}({formula!r}, d, **{options!r}), {tables}, m.fitted)[-1]"
    return Peer("batten", code, "import batten as bt", python=True)


def _limit(cpu_seconds: int) -> None:
    """The limit on CPU time ends a fit that has outlived this script."""
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))


def _run(side: Peer, folder: str, cap: float, cpu: bool) -> Outcome:
    """One process. A side that is stopped by the cap counts as having taken that long."""
    threads = 1 if cpu else len(os.sched_getaffinity(0))
    code = (_PYTHON_SCRIPT if side.python else _R_SCRIPT).format(
        folder=folder,
        setup=side.setup,
        code=side.code,
        threads=threads,
        clock="process_time" if cpu else "perf_counter",
        runs=_MOST_RUNS,
        seconds=_REPEAT_SECONDS,
    )
    python = sys.executable if side.name == "batten" else str(PEER_PYTHON)
    command = [python, "-W", "ignore", "-"] if side.python else [find_rscript(), "-"]
    settings = {"OPENBLAS_NUM_THREADS": "1"} if cpu or not side.python else {}
    if cpu:
        settings |= {"BATTEN_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command,
            input=(code if side.python else PRELUDE + code).encode(),
            capture_output=True,
            timeout=cap,
            cwd=Path(__file__).parent,
            env=environment(**settings),
            preexec_fn=lambda: _limit(round(2 * cap * threads) + 1),
        )
        output = done.stdout
        messages = done.stderr.decode().replace("Execution halted", "").strip().splitlines()
        reason = messages[-1].strip()[:120] if messages else f"exit {done.returncode}"
        unfinished = Outcome(failure="failed: " + reason.replace("|", "/"))
    except subprocess.TimeoutExpired as stopped:
        output = stopped.stdout or b""
        unfinished = Outcome(seconds=cap, failure=f"over {cap:g}")
    lines = [line.split()[1:] for line in output.decode().splitlines() if line.startswith("run ")]
    if not lines:
        return unfinished
    return Outcome(min(float(line[0]) for line in lines), *map(float, lines[0][1:]))


def add_options(parser: argparse.ArgumentParser, cap: float) -> None:
    parser.add_argument("cases", nargs="*", type=int, help="their numbers; by default, all")
    parser.add_argument("--cap", type=float, default=cap, help="seconds for each process")
    parser.add_argument("--keep", type=Path, help="a file that keeps the peers' times for reuse")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, on both sides")
    parser.add_argument("--no-growth", action="store_true", help="keep the sizes of bam's bases")
    parser.add_argument("--write", type=Path, help="fit nothing; write each case's data and code")


def _peer_outcome(
    peer: Peer, contest: Contest, folder: str, options: argparse.Namespace
) -> Outcome:
    """From the file of kept times, if this code has finished on these data before."""
    if not options.keep:
        return _run(peer, folder, options.cap, options.cpu)
    checksum = zlib.crc32(peer.code.encode() + contest.data["y"].to_numpy().tobytes())
    key = f"{peer.name} {checksum} {'cpu' if options.cpu else 'wall'}"
    kept = json.loads(options.keep.read_text()) if options.keep.exists() else {}
    if key in kept and not (kept[key]["failure"] and kept[key]["seconds"] < options.cap):
        return Outcome(**kept[key])
    outcome = _run(peer, folder, options.cap, options.cpu)
    options.keep.write_text(json.dumps(kept | {key: asdict(outcome)}))
    return outcome


def compete(
    number: int, contest: Contest, options: argparse.Namespace
) -> Iterator[tuple[Outcome, Outcome]]:
    """Print a row for each peer that is installed, and yield batten's outcome with the peer's."""
    if options.write:
        options.write.mkdir(parents=True, exist_ok=True)
        contest.data.to_parquet(options.write / f"{number}.parquet")
        (options.write / f"{number}.txt").write_text(
            "\n".join(side.code for side in (contest.own, *contest.peers)) + "\n"
        )
        return
    name = contest.name.replace("|", "\\|")
    side = replace(contest.own, setup=_NO_GROWTH) if options.no_growth else contest.own
    with tempfile.TemporaryDirectory() as folder:
        write_table(contest.data, Path(folder))
        own = _run(side, folder, options.cap, options.cpu)
        start = f"| {number} | {name} | {len(contest.data):,} | {own.cells()} |"
        peers = [peer for peer in contest.peers if peer.is_installed()]
        if not peers:
            print(f"{start} | | | | |", flush=True)
        for peer in peers:
            other = _peer_outcome(peer, contest, folder, options)
            print(f"{start} {peer.name} | {other.cells()} | {_ratio(own, other)} |", flush=True)
            yield own, other


def _ratio(own: Outcome, other: Outcome) -> str:
    """A bound, where one side met the cap."""
    ratio = other.seconds / own.seconds
    if ratio != ratio or (own.failure and other.failure):
        return ""
    bound = "< " if own.failure else "> " if other.failure else ""
    return f"**{bound}{ratio:.{1 if ratio >= 1 else 2}f}**"
