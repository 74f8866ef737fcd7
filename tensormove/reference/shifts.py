"""Rolls and shifts, one axis at a time: compute each position's source, and read it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._common import Ints, ceil_div, laid_out_like, modulus, on_bits, per_axis, where, wrap

Shifts = int | Tensor | Sequence[int | Tensor]


def _leading(table: Tensor, input: Tensor) -> Tensor:
    """Lines a table of shifts up with the input's leading axes."""
    table = table.to(input.device, torch.int64)
    return table.reshape(*table.shape, *[1] * (input.ndim - table.ndim))


def _sources(input: Tensor, amount: int | Tensor, dim: int, reverse: bool) -> Tensor:
    """Where each position reads from. `amount` is at most the axis's size, so nothing overflows."""
    index = torch.arange(input.shape[dim], device=input.device)
    if isinstance(amount, Tensor):
        index = _along(index, dim, input)
    return index + amount if reverse else index - amount


def _along(index: Tensor, dim: int, input: Tensor) -> Tensor:
    return index.view([index.shape[0] if d == dim % input.ndim else 1 for d in range(input.ndim)])


def _read(input: Tensor, dim: int, index: Tensor) -> Tensor:
    if index.ndim == 1:
        return on_bits(lambda x: x.index_select(dim, index), input)
    return on_bits(lambda x: x.gather(dim, index.expand(x.shape)), input)


def roll_axis(input: Tensor, amount: int | Tensor, dim: int, reverse: bool) -> Tensor:
    period = modulus(input.shape[dim])
    if isinstance(amount, Tensor):
        amount = _leading(amount, input) % torch.full((), period, device=input.device)
    else:
        amount = amount % period
    return _read(input, dim, wrap(_sources(input, amount, dim, reverse) + period, period))


def shift_axis(
    input: Tensor, amount: int | Tensor, dim: int, reverse: bool, fill_value: complex = 0
) -> Tensor:
    size = input.shape[dim]
    if isinstance(amount, Tensor):
        amount = _leading(amount, input).clamp(-size, size)
    else:
        amount = torch.sym_max(torch.sym_min(amount, size), -size)
    source = _sources(input, amount, dim, reverse)
    valid = (source >= 0) & (source < size)
    if valid.ndim == 1:
        valid = _along(valid, dim, input)
    return where(valid, _read(input, dim, source.clamp(0, size - 1)), fill_value)


def roll(
    input: Tensor, shifts: Shifts, dims: Ints | None = None, *, reverse: bool = False
) -> Tensor:
    """`y[i] = x[(i - shift) mod n]` on each of `dims`, or on the flattened tensor."""
    axes = [] if dims is None else per_axis(dims)
    if not axes:
        (amount,) = per_axis(shifts)
        if isinstance(amount, Tensor):
            amount = amount.reshape(())
        return laid_out_like(
            input, roll_axis(input.flatten(), amount, 0, reverse).view(input.shape)
        )
    result = input
    for amount, dim in zip(per_axis(shifts, len(axes)), axes, strict=True):
        result = roll_axis(result, amount, dim, reverse)
    return laid_out_like(input, result)


def _roll_by_half(input: Tensor, dim: Ints | None, reverse: bool) -> Tensor:
    result = input
    for axis in ([] if dim is None else per_axis(dim)) or range(input.ndim):
        result = roll_axis(result, input.shape[axis] // 2, axis, reverse)
    return laid_out_like(input, result)


def fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Rolls each axis of `dim` (default: all) by half its size, rounded down."""
    return _roll_by_half(input, dim, reverse=False)


def ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _roll_by_half(input, dim, reverse=True)


def _shift_axes(
    input: Tensor, shifts: Shifts, dims: Ints, reverse: bool, fill_value: complex = 0
) -> Tensor:
    axes = per_axis(dims)
    for amount, dim in zip(per_axis(shifts, len(axes)), axes, strict=True):
        input = shift_axis(input, amount, dim, reverse, fill_value)
    return input


def shift(
    input: Tensor, shifts: Shifts, dims: Ints, fill_value: complex = 0, *, reverse: bool = False
) -> Tensor:
    """`y[i] = x[i - shift]` on each of `dims`, or `fill_value` where that does not exist."""
    return laid_out_like(input, _shift_axes(input, shifts, dims, reverse, fill_value))


def group_shift(
    input: Tensor,
    shifts: Sequence[Ints],
    dims: Ints,
    group_dim: int = 1,
    sizes: Ints | None = None,
    *,
    reverse: bool = False,
) -> Tensor:
    """Shifts consecutive groups of `group_dim`, each by its own entry of `shifts`."""
    if sizes is None:
        sizes = ceil_div(input.shape[group_dim], len(shifts))
    channels = input.movedim(group_dim, 0)
    groups, start = [], 0
    for amounts, size in zip(shifts, per_axis(sizes, len(shifts)), strict=True):
        group = channels[start : start + size].movedim(0, group_dim)
        groups.append(_shift_axes(group, amounts, dims, reverse))
        start = start + size
    groups.append(channels[start:].movedim(0, group_dim))
    return laid_out_like(input, on_bits(lambda *parts: torch.cat(parts, group_dim), *groups))
