"""Loads annotation pickles without running anything that they name.

Even NumPy's own constructors are not called with a file's arguments: an object dtype would turn its bytes into
pointers. Stand-ins take their place and accept only numbers and text.
"""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSU]\d{1,4}", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _array(data: bytes | str, kind: _Dtype, shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    raw = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text.
    return np.frombuffer(raw, kind.dtype).reshape(shape, order=order)


class _Array:
    """Filled in after it is made, as NumPy's are. `np.asarray` gives the values."""

    def __init__(self, *_: object) -> None:
        self._values = np.zeros(0)

    def __setstate__(self, state: tuple) -> None:
        shape, kind, fortran, data = state[-4:]
        self._values = _array(data, kind, shape, "F" if fortran else "C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # New functions each time: a pickle can set attributes on whatever it is handed.
        allowed = {
            "numpy.dtype": lambda *arguments: _Dtype(*arguments),
            "numpy.ndarray": lambda: None,
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda kind, data: _array(data, kind, ()).item(),
            "numpy.core.numeric._frombuffer": lambda *arguments: _array(*arguments),
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "collections.OrderedDict": lambda *items: OrderedDict(*items),
        }
        key = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if key not in allowed:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only plain data and arrays are loaded")
        return allowed[key]


def load_pickle(file: Path) -> Any:
    with file.open("rb") as opened:
        try:
            return _Unpickler(opened, encoding="latin1").load()
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise TatsError(f"{file} cannot be loaded: {error}. Download it again, or give a CSV of boxes.") from error
