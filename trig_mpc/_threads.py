"""Keeping BLAS on one thread.

The matrices here are small. Waking a second thread for them doubles a call's time on an idle
machine and costs milliseconds on a busy one, and it would change the rounding.
"""

import threading
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Its BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneThread:
    """A context that may be nested and shared between threads. It costs about 5 µs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._limits: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._limits = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._limits:
                    library.set_num_threads(1)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                for library, count in self._limits:
                    library.set_num_threads(count)


one_thread = _OneThread()
