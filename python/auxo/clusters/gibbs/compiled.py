"""How the sampler is compiled: numba's options, the on-disk cache, and loops unrolled for small matrices."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from auxo.cmdstan.toolchain import cache_folder

MAX_SEGMENTS = 9

# These flags let sums be vectorised. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}
INTERNAL: dict[str, Any] = {**OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def jit(function: Callable) -> Any:
    """Compile a function that only compiled code may call."""
    return numba.njit(**INTERNAL)(function)


def inline(function: Callable) -> Any:
    """Like `jit`, for the body of a hot loop."""
    return numba.njit(forceinline=True, **INTERNAL)(function)


def entry(function: Callable) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached in the user's cache folder."""
    # numba notices edits only in the function's own file, so the folder is keyed on every file that it calls.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    folder = cache_folder() / f"sampler-{hashlib.sha256(sources).hexdigest()[:16]}"
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # no folder is writable, so every run compiles
        return numba.njit(nogil=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]


def unrolled(function: Callable) -> Any:
    """Like `jit`, with a copy for each common value of the first argument, the number of segments.

    A constant size lets the compiler unroll the matrix loops and vectorise the loop over children.
    """
    body = inline(function)

    def dispatch(segments: int, *arguments: Any) -> None:
        if segments == 3:
            body(np.int64(3), *arguments)
        elif segments == 4:
            body(np.int64(4), *arguments)
        else:
            body(segments, *arguments)

    dispatch.__qualname__ = f"{function.__qualname__}_unrolled"
    return jit(dispatch)


def _stack_space(context: Any) -> tuple[Any, Callable]:
    """Stack space for one small matrix. Unlike an array, it can live in registers."""

    def allocate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(types.float64), size=MAX_SEGMENTS**2)

    return types.CPointer(types.float64)(), allocate


scratch: Any = intrinsic(_stack_space)
