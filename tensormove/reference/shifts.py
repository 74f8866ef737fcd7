"""Rolls and shifts, one axis at a time: compute each position's source, and read it."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from ._common import (
    Ints,
    ceil_div,
    laid_out_like,
    modulus,
    on_bits,
    per_axis,
    positions,
    where,
    wrap,
)

Shifts = int | Tensor | Sequence[int | Tensor]


def _leading(table: Tensor, dim: int, input: Tensor) -> Tensor:
    """Lines a table of shifts up with the input's leading axes, as far as `dim` at least."""
    table = table.to(input.device, torch.int64)
    return table.reshape((*table.shape, *[1] * (dim + 1 - table.ndim)))


def _sources(input: Tensor, amount: int | Tensor, dim: int, reverse: bool) -> Tensor:
    """Where each position reads from. `amount` is at most the axis's size, so nothing overflows."""
    ndim = amount.ndim if isinstance(amount, Tensor) else dim + 1
    index = positions(input.shape[dim], dim, ndim, input.device)
    return index + amount if reverse else index - amount


def _read(input: Tensor, dim: int, index: Tensor, by_table: bool) -> Tensor:
    if not by_table:
        return on_bits(lambda x: x.index_select(dim, index.flatten()), input)
    # Not `gather`, which passes 16-bit floats through float32 and so changes their NaNs.
    indices = tuple(
        index if d == dim else positions(input.shape[d], d, index.ndim, input.device)
        for d in range(index.ndim)
    )
    return on_bits(lambda x: x[indices], input)


def roll_axis(input: Tensor, amount: int | Tensor, dim: int, reverse: bool) -> Tensor:
    if input.ndim == 0:
        return input
    dim, period = dim % input.ndim, modulus(input.shape[dim])
    if isinstance(amount, Tensor):
        amount = _leading(amount, dim, input) % torch.full((), period, device=input.device)
    else:
        amount = amount % period
    source = wrap(_sources(input, amount, dim, reverse) + period, period)
    return _read(input, dim, source, isinstance(amount, Tensor))


def shift_axis(
    input: Tensor, amount: int | Tensor, dim: int, reverse: bool, fill_value: complex = 0
) -> Tensor:
    if input.ndim == 0:  # as in PyTorch, a scalar counts as having one axis
        return shift_axis(input[None], amount, 0, reverse, fill_value)[0]
    dim, size = dim % input.ndim, input.shape[dim]
    if isinstance(amount, Tensor):
        amount = _leading(amount, dim, input).clamp(-size, size)
    else:
        amount = cast(int, torch.sym_max(torch.sym_min(amount, size), -size))
    source = _sources(input, amount, dim, reverse)
    values = _read(input, dim, source.clamp(0, size - 1), isinstance(amount, Tensor))
    valid = (source >= 0) & (source < size)
    return where(valid[(..., *[None] * (input.ndim - valid.ndim))], values, fill_value)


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
        result = roll_axis(result, (input.shape or [1])[axis] // 2, axis, reverse)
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


def shift_append(buffer: Tensor, new: Tensor, dim: int) -> Tensor:
    """What `shift_append_` leaves in `buffer`: the last entries of `cat([buffer, new], dim)`."""
    entries = (new if new.ndim == buffer.ndim else new.unsqueeze(dim)).to(buffer.dtype)
    joined = torch.cat([buffer, entries], dim)
    return laid_out_like(buffer, joined.narrow(dim, entries.shape[dim], buffer.shape[dim]))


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
