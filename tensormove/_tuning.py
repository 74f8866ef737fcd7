"""Process-wide switches for tests and benchmarks. They change results only in how sums round."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from . import _library  # noqa: F401 (registers the functions below)

_native = torch.ops._tensormove_tuning

# In the order of tm_isa, and of the bits of tm_kernel.
_INSTRUCTION_SETS = (None, "baseline", "avx2", "avx512")
_KERNELS = (
    "runs",
    "slabs",
    "tiles",
    "hold",
    "slide",
    "interlace",
    "gather",
    "squares",
    "deal",
    "chains",
    "loops",
    "weave",
)

_settings = [(0, 0, 0, 0)]
_logs: list[set[str]] = []


def has_cuda() -> bool:
    """Whether the CUDA kernels were built."""
    return bool(_native.has_cuda())


def instruction_sets() -> list[str]:
    """The instruction sets that both this build and this processor have, best last."""
    return [name for name in _INSTRUCTION_SETS[: _native.best_isa() + 1] if name]


def _update_logs() -> None:
    bits = _native.take_kernels()
    for log in _logs:
        log.update(name for bit, name in enumerate(_KERNELS) if bits >> bit & 1)


@contextmanager
def tuned(
    isa: str | None = None, kernel: str | None = None, chunk_bytes: int = 0, scratch_bytes: int = 0
) -> Iterator[Callable[[], set[str]]]:
    """Applies a `tm_tuning`, and yields a function that names the kernels run so far."""
    kernel_bit = 0 if kernel is None else 1 << _KERNELS.index(kernel)
    _settings.append((_INSTRUCTION_SETS.index(isa), kernel_bit, chunk_bytes, scratch_bytes))
    log: set[str] = set()

    def ran() -> set[str]:
        _update_logs()
        return set(log)

    _update_logs()
    _logs.append(log)
    try:
        _native.configure(*_settings[-1])
        yield ran
    finally:
        _update_logs()
        _logs.pop()
        _settings.pop()
        _native.configure(*_settings[-1])
