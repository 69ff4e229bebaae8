"""Process-wide settings that reduce latency. The program applies them; the library never does."""

import gc
import os
import sys


def tune_process() -> None:
    # Imports and the compiler allocate millions of long-lived objects, so collections would free little.
    gc.set_threshold(200_000, 20, 1000)
    # There are no large matrix products, and a BLAS thread for each core costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Figures are written to files, and matplotlib fails to import if a notebook's backend is not installed.
    os.environ.pop("MPLBACKEND", None)


def tune_input_latency() -> None:
    """Keep the garbage collector and the compiler's thread from delaying a key press in the app."""
    gc.freeze()  # Otherwise the next collection traverses every imported object.
    gc.set_threshold(5_000, 4, 1000)
    sys.setswitchinterval(0.0002)
