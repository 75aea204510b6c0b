"""A timed job in batten, and the same job in its peers."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from rscript import find_rscript

import batten as bt

PEER_PYTHON = Path(os.environ.get("PEER_PYTHON", Path.home() / ".cache/batten-peers/bin/python"))


@dataclass(frozen=True)
class Peer:
    """An expression, in R or Python, for the answer on the data `d`. `setup` is not timed.

    `most_gap` is the root mean square difference allowed, as a share of the answer's spread.
    """

    name: str
    code: str
    setup: str = ""
    python: bool = False
    most_gap: float = 0.1

    def is_installed(self) -> bool:
        """A Python peer's `setup` begins with its import."""
        if not self.python:
            return find_rscript() is not None
        command = [PEER_PYTHON, "-c", self.setup.partition(";")[0]]
        return PEER_PYTHON.exists() and not subprocess.run(command, capture_output=True).returncode


@dataclass(frozen=True)
class Case:
    """`job(data)` does any set-up, and returns the function to time, which returns the answer."""

    group: str
    name: str
    rows: int
    formula: str
    job: Callable[[pd.DataFrame], Callable[[], Any]]
    peers: tuple[Peer, ...]

    @property
    def columns(self) -> list[str]:
        pattern = r"\b(?:x\d+|g|w|id\d+|y\d*|binary|count|skewed|tied|"
        pattern += r"overdispersed|claims|spreading|grade|choice)\b"
        return list(dict.fromkeys(re.findall(pattern, self.formula)))


def smooths(response: str, basis: str = "cr") -> str:
    return f"{response} ~ g + " + " + ".join(f's(x{i}, bs = "{basis}")' for i in range(4))


def bam(formula: str, family: str = "gaussian") -> Peer:
    call = f"mgcv::bam({formula}, {family}, d, discrete = TRUE, nthreads = threads)"
    return Peer("bam(discrete)", f"fitted({call})", "library(mgcv)")


def gam(formula: str, family: str = "gaussian") -> Peer:
    call = f"mgcv::gam({formula}, {family}, d, method = 'REML')"
    return Peer("gam(REML)", f"fitted({call})", "library(mgcv)")


def fitting(verb: Callable[..., Any], formula: Any, **options: Any) -> Callable[..., Any]:
    """From the data frame to fitted values and `glance()`. Bases keep the peers' size."""
    if verb is bt.gam:
        options = {"grow": False} | options

    def run(data: pd.DataFrame) -> Any:
        model = verb(formula, data, **options)
        model.glance()
        return model.fitted

    return lambda data: lambda: run(data)


def additive(
    group: str,
    name: str,
    rows: int,
    formula: str,
    *peers: Callable[..., Peer],
    family: str = "gaussian",
    **options: Any,
) -> Case:
    job = fitting(bt.gam, formula, family=family, **options)
    return Case(group, name, rows, formula, job, tuple(peer(formula, family) for peer in peers))
