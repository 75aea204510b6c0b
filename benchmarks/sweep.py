"""Time random models beside `bam(discrete = TRUE)`, or lme4 where an R user would run that.

    python benchmarks/sweep.py [CASE ...] [--seed 0] [--keep FILE]

Each case draws a family, terms, their sizes and 2,000 to 300,000 rows. batten is at its defaults,
and its time includes `glance()` and `smooths()`. R's is the fit alone. Error is the root mean
square distance of the fitted means from the true ones.
"""

import argparse

import numpy as np
from contests import HEADER, Contest, add_options, compete
from effects import R_FAMILIES, Simulation

CASES = 50
JUDGED_FROM = 10_000  # rows; below this, fixed costs decide the ratio
_FAMILY_SHARES = (0.36, 0.26, 0.14, 0.06, 0.06, 0.04, 0.04, 0.04)  # in the order of R_FAMILIES
_MIXED_SHARE = 0.3
# The sizes at which R takes up to about half a minute.
_MOST_ROWS = 300_000
_MOST_GLMER_ROWS = 25_000
_MOST_BAM_COEFFICIENTS = 900


def _log_uniform(random: np.random.Generator, low: float, high: float) -> int:
    return round(low * (high / low) ** random.random())


def _add_bam_term(model: Simulation) -> None:
    random = model.random

    def one_of(*values: object) -> object:
        return values[random.integers(len(values))]

    def smooths(count: int) -> None:
        basis = one_of("tp", "tp", "cr", "ps")
        for _ in range(count):
            model.smooth(basis)

    one_of(
        lambda: smooths(random.integers(1, 5)),
        lambda: smooths(random.integers(1, 5)),
        lambda: smooths(_log_uniform(random, 6, 30)),
        lambda: model.smooth(one_of("tp", "cr", "ps"), one_of(20, 40, 100)),
        lambda: model.by_factor(_log_uniform(random, 2, 20)),
        model.by_number,
        lambda: model.tensor(*one_of((5, 5), (8, 8), (15, 10), (5, 5, 5), (8, 6, 4))),
        model.interaction,
        lambda: model.surface(*one_of((None, 2), (60, 2), (150, 2), (None, 3))),
        lambda: model.factor(_log_uniform(random, 3, 200)),
        lambda: model.intercepts(_log_uniform(random, 10, 400)),
        lambda: model.slopes(_log_uniform(random, 10, 150)),
        lambda: model.nested(_log_uniform(random, 5, 50), random.integers(2, 8)),
        lambda: model.factor_smooth(_log_uniform(random, 8, 60), one_of(None, 5, 6)),
    )()


def _additive(random: np.random.Generator) -> Contest:
    family = str(random.choice(list(R_FAMILIES), p=_FAMILY_SHARES))
    rows = _log_uniform(random, 2_000, _MOST_ROWS)
    while True:
        model = Simulation(rows, random, random.uniform(0, 0.6))
        model.smooth()
        for _ in range(random.integers(1, 4)):
            _add_bam_term(model)
        if model.coefficients <= min(_MOST_BAM_COEFFICIENTS, rows / 10):
            return model.contest(family, "bam")


def _mixed(random: np.random.Generator) -> Contest:
    """Each grouping after the first is crossed with it, and smaller."""
    family = str(random.choice(["gaussian", "binomial", "poisson"], p=[0.6, 0.25, 0.15]))
    is_linear = family == "gaussian"
    rows = _log_uniform(random, *((4_000, _MOST_ROWS) if is_linear else (4_000, _MOST_GLMER_ROWS)))
    model = Simulation(rows, random, random.uniform(0, 0.6))
    for _ in range(random.integers(4 if is_linear else 2)):
        model.smooth(k=None if is_linear else 6)
    model.linear()
    if is_linear and random.random() < 0.5:
        model.factor(_log_uniform(random, 2, 12))
    bars = random.random() < 0.7
    levels = rows // _log_uniform(random, 8, 150)
    match random.integers(3):
        case 0:
            model.intercepts(levels, bars)
        case 1:
            model.slopes(levels, bars)
        case 2:
            within = int(random.integers(2, 7))
            model.nested(levels // within, within, bars)
    for _ in range(random.choice([0, 1, 1, 2] if is_linear else [0, 1])):
        model.intercepts(_log_uniform(random, 10, min(levels, 1_000)), bars)
    return model.contest(family, "lme4")


def draw_case(seed: int, number: int) -> Contest:
    random = np.random.default_rng([seed, number])
    return _mixed(random) if random.random() < _MIXED_SHARE else _additive(random)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_options(parser, cap=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(HEADER)
    ratios: dict[int, float] = {}
    errors = []
    for number in options.cases or range(1, CASES + 1):
        contest = draw_case(options.seed, number)
        for own, other in compete(number, contest, options):
            if len(contest.data) >= JUDGED_FROM and (own.failure or np.isfinite(other.seconds)):
                ratios[number] = 0.0 if own.failure else other.seconds / own.seconds
                errors.append(own.error / other.error)
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        unanswered = [number for number, ratio in ratios.items() if ratio == 0]
        print(
            f"\nOf {len(ratios)} cases from {JUDGED_FROM:,} rows, the median ratio is "
            f"{np.median(list(ratios.values())):.1f}, and the worst {ratios[worst]:.2f} "
            f"(case {worst}). Unanswered by batten, and counted as 0: {unanswered or 'none'}."
            f"\nbatten's error over R's: median {np.nanmedian(errors):.2f}, "
            f"worst {np.nanmax(errors):.2f}."
        )


if __name__ == "__main__":
    main()
