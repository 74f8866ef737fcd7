"""Steps that the reference ops share: indexing for any dtype, arithmetic and result layouts."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

Ints = int | Sequence[int]

# PyTorch indexes these dtypes on every device. The others move as integers of the same size.
_INDEXABLE = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)
_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def per_axis(values: Any, count: int = 1) -> list[Any]:
    """Lists `values`, repeating a single one `count` times.

    NumPy integers become Python's, whose arithmetic cannot overflow.
    """
    is_list = isinstance(values, Sequence) or (
        not isinstance(values, Tensor) and getattr(values, "ndim", 0) > 0
    )
    entries = [
        entry if isinstance(entry, (int, torch.SymInt, Tensor)) else operator.index(entry)
        for entry in (values if is_list else [values])
    ]
    return entries * count if len(entries) == 1 else entries


def modulus(size: int) -> int:
    """A divisor for positions on an axis of this size, safe when the axis is empty."""
    return cast(int, torch.sym_max(size, 1))


def wrap(index: Tensor, period: int) -> Tensor:
    """`index % period` for an index that is not negative.

    Unlike `%`, this exports to ONNX with a symbolic period and compiles without a sign check.
    """
    return index.fmod(period)


def ceil_div(size: int, divisor: int) -> int:
    return (size + divisor - 1) // divisor


def positions(size: int, dim: int, ndim: int, device: torch.device) -> Tensor:
    """0, 1, ..., size - 1 along axis `dim` of a tensor whose other axes have size 1."""
    return torch.arange(size, device=device).view([size if d == dim else 1 for d in range(ndim)])


def on_bits(move: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Applies a pure move to tensors of one dtype, even if PyTorch cannot index that dtype."""
    dtype = tensors[0].dtype
    if dtype in _INDEXABLE:
        return move(*tensors)
    integer = _INTEGER_OF_SIZE[dtype.itemsize]
    return move(*(t.resolve_conj().resolve_neg().view(integer) for t in tensors)).view(dtype)


def where(valid: Tensor, values: Tensor, fill_value: complex = 0) -> Tensor:
    fill = torch.full((), fill_value, dtype=values.dtype, device=values.device)
    return on_bits(lambda kept, other: torch.where(valid, kept, other), values, fill)


def compute_dtype(*dtypes: torch.dtype) -> torch.dtype:
    return torch.float64 if torch.float64 in dtypes else torch.float32


def scale_and_add(
    data: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`((data * scale) + bias) + residual`, rounded once to `dtype` or the promoted dtype."""
    if dtype is None:
        dtype = data.dtype if residual is None else torch.promote_types(data.dtype, residual.dtype)
    if scale is None and bias is None and residual is None:
        return data.to(dtype)
    wide = compute_dtype(data.dtype, dtype)
    result = data.to(wide)
    if scale is not None:
        result = result * scale.to(wide)
    for term in (bias, residual):
        if term is not None:
            result = result + term.to(wide)
    return result.to(dtype)


def laid_out_like(model: Tensor, values: Tensor) -> Tensor:
    return torch.empty_like(model, dtype=values.dtype).copy_(values)


def laid_out_as(memory_format: torch.memory_format, values: Tensor) -> Tensor:
    return torch.empty_like(values, memory_format=memory_format).copy_(values)


def contiguous(values: Tensor) -> Tensor:
    return laid_out_as(torch.contiguous_format, values)


def image_format(image: Tensor) -> torch.memory_format:
    """The format that PyTorch's own image ops give their result for this input.

    It is channels_last if strides grow from channels over the spatial axes to the batch, gaps
    allowed. Strides that fit both formats count as contiguous.
    """
    if image.ndim not in (4, 5) or image.stride(1) == 0:
        return torch.contiguous_format
    span = 0
    for dim in (1, *range(image.ndim - 1, 1, -1), 0):
        if image.shape[dim] == 0 or image.stride(dim) < span:
            return torch.contiguous_format
        if dim == 0 and span == image.stride(1):
            return torch.contiguous_format
        span = image.stride(dim) * image.shape[dim]
    return torch.channels_last if image.ndim == 4 else torch.channels_last_3d
