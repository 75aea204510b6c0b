"""Write one model file of every kind, for later versions to keep opening.

Run it once for each new format version. Files that exist are never replaced.
"""

from samples import MODELS, ROOT, fitted

from batten.store.archive import VERSION

if __name__ == "__main__":
    folder = ROOT / "tests" / "saved" / str(VERSION)
    folder.mkdir(exist_ok=True)
    for name in MODELS:
        if not (folder / f"{name}.batten").exists():
            fitted(name).save(folder / f"{name}.batten")
