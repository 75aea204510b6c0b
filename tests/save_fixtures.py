"""Write one model file of every kind, and its predictions, for later versions to keep opening.

Run it once for each new format version. Files that exist are never replaced.
"""

import numpy as np
from samples import MODELS, ROOT, fitted, small_table

from batten.store.archive import VERSION

if __name__ == "__main__":
    folder = ROOT / "tests" / "saved" / str(VERSION)
    folder.mkdir(exist_ok=True)
    for name in MODELS:
        if not (folder / f"{name}.batten").exists():
            fitted(name).save(folder / f"{name}.batten")
            np.savetxt(folder / f"{name}.txt", fitted(name).predict(small_table()[:20]))
