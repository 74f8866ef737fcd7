"""The ops where the C kernels cannot run: on other devices, and on fake and meta tensors."""

import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import _private
from ._records import Arguments, Record, first, symbols, tensors


@cache
def _warn_of_missing_cuda_kernels() -> None:
    warnings.warn(
        "tensormove was built without its CUDA kernels, so CUDA tensors use the slower PyTorch "
        "reference. To get them, install the CUDA toolkit, put nvcc on PATH (or set CUDA_HOME) and "
        "install tensormove again, without TENSORMOVE_CUDA=0 and with "
        "`--force-reinstall --no-deps --no-cache-dir`.",
        stacklevel=2,
    )


def _run_reference(record: Record, arguments: Arguments) -> Tensor | None:
    record.check(arguments)
    if first(arguments).is_cuda:
        _warn_of_missing_cuda_kernels()
    return record.run_plain(arguments)


def _fake_result(record: Record, arguments: Arguments) -> Any:
    if not symbols(arguments) and not any(map(_private.has_symbolic_sizes, tensors(arguments))):
        return record.check(arguments)
    record.check_example(arguments)
    if record.inplace:
        return None
    if record.keeps_shape:
        return torch.empty_like(first(arguments))
    if record.plain is not None:
        return record.run_plain(arguments)
    return _interlace_gradients(**arguments)


def _interlace_gradients(
    input: Tensor, offset: Tensor, weight: Tensor | None, **_: Any
) -> tuple[Tensor, Tensor, Tensor]:
    of_weight = offset.new_empty(0) if weight is None else weight.new_empty(weight.shape)
    return torch.empty_like(input), offset.new_empty(offset.shape), of_weight


def register(library: torch.library.Library, record: Record) -> None:
    def kernel(*args: Any, **kwargs: Any) -> Tensor | None:
        return _run_reference(record, record.bind(args, kwargs))

    def fake(*args: Any, **kwargs: Any) -> Any:
        return _fake_result(record, record.bind(args, kwargs))

    if record.plain is not None:
        # Lazy devices have no views below autograd, so there the reference must run above it.
        for key in ("CompositeExplicitAutograd", "AutogradLazy", "AutogradXLA"):
            library.impl(record.op, kernel, key)
    torch.library.register_fake(record.op, fake, lib=library, allow_override=True)
