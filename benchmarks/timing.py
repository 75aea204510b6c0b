"""Timing a job in this process."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

COMPARED = 2_000  # values of each answer


def seconds(job: Callable[[], Any]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def best_time(job: Callable[[], Any], budget: float = 1.5) -> float:
    """The least of as many runs as fit in the budget, from 1 to 20."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < budget:
        times.append(seconds(job))
    return min(times)


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def report(job: Callable[[], Any]) -> None:
    """Print the job's warm time, peak memory and answer, as JSON."""
    answers = []
    first = seconds(lambda: answers.extend(np.ravel(job(), order="F")[:COMPARED].tolist()))
    print(json.dumps([first if first > 10 else best_time(job), peak_megabytes(), *answers]))
