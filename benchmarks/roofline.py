"""How near one pass over a million rows comes to the machine's limits.

python benchmarks/roofline.py
"""

import numpy as np
from jobs import smooths
from simulate import table
from timing import best_time

import batten as bt
from batten.data.threads import computing
from batten.engine.model_matrix import ModelMatrix

ROWS = 10**6
NON_ZEROS = 18  # in a row: four for each smooth, the intercept and the factor


def main() -> None:
    data = table(ROWS, ["y", "g", "x0", "x1", "x2", "x3"])
    model = bt.gam(smooths("y"), data, grow=False)
    with computing():
        taken = best_time(
            ModelMatrix(model._fit.linear.design, model._fit.fitted().training.rows).prior_gram
        )
    large, square = np.ones(10**8), np.ones((2000, 2000))
    bytes_a_second = large.nbytes / best_time(lambda: large @ large)
    flops = 2 * len(square) ** 3 / best_time(lambda: square @ square.copy())
    print(f"A pass for X'WX: {1e3 * taken:.1f} ms")
    reading = 36 * ROWS / bytes_a_second
    print(f"Its columns, at {bytes_a_second / 1e9:.0f} GB/s: {1e3 * reading:.1f} ms")
    for name, width in (("non-zero", NON_ZEROS), ("dense", model._fit.linear.design.size)):
        least = ROWS * width * (width + 1) / flops
        print(f"Its {name} products, at {flops / 1e9:.0f} GFLOPS: {1e3 * least:.1f} ms")


if __name__ == "__main__":
    main()
