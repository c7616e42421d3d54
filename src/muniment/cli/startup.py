"""What the command line does to finish sooner. A program that imports `muniment` gets none of it.

Each gain is in processor time on two cores, the best of five. With them all, a `why` in the demo town takes 0.21 s and
its first `build` 1.06 s. Measure again before adding one, and remove one that no longer pays.
"""

import gc
import os
import sys
from importlib import import_module


class _WithoutPandas:
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def prepare() -> None:
    """Call it before any heavy library is imported."""
    # pyarrow loads pandas wherever it is installed, and no command uses it. Gain: 0.23 s of `why`, 0.18 s of `build`.
    sys.meta_path.insert(0, _WithoutPandas())
    # pint loads Dask wherever it is installed. Gain: 0.07 s of `build`.
    if not any(word.startswith("--cluster") for word in sys.argv):
        sys.modules["dask"] = None  # type: ignore[assignment]
    # NumPy starts a thread for each core, and nothing here multiplies matrices. Gain: 0.02 s wherever it is loaded.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Settings are many objects and no garbage. Gain: none in the town, 0.11 s of 0.66 s to load 3,000 sources.
    gc.set_threshold(100_000)
    # A thread that stores a file waits for the interpreter's lock after each step. Gain: 0.05 s of a large `build`.
    sys.setswitchinterval(0.0005)


def load_arrow_alone() -> None:
    """pyarrow loads NumPy if it can, and a command that touches no shape does without. Gain: 0.03 s of `why`."""
    if "numpy" not in sys.modules and "pyarrow" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import_module("pyarrow.compute")
            import_module("pyarrow.parquet")
        finally:
            del sys.modules["numpy"]


def prepare_to_exit() -> None:
    """Spare Python its last search for garbage. Gain: 0.02 s of `why`, 0.11 s of `build`."""
    gc.freeze()
