"""The peers: each op as a careful user writes it in plain PyTorch, returning a fresh tensor.

`tensormove.reference` is written to be obviously right. These are written to be fast, and take
only the forms of arguments that the benchmarks use.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Ints = int | tuple[int, ...]
Pairs = Sequence[Sequence[int]]

fftshift = torch.fft.fftshift
ifftshift = torch.fft.ifftshift
pixel_shuffle = torch.pixel_shuffle
pixel_unshuffle = torch.pixel_unshuffle


def _each(value: Ints, count: int = 1) -> list[int]:
    return [value] * count if isinstance(value, int) else list(value)


def _fresh(view: Tensor) -> Tensor:
    return view.clone(memory_format=torch.contiguous_format)


def _pad(x: Tensor, pairs: Pairs, first_axis: int) -> Tensor:
    amounts = [0, 0] * (x.dim() - first_axis - len(pairs))
    amounts += [amount for pair in reversed(pairs) for amount in pair]
    return F.pad(x, amounts) if any(amounts) else x


def _sources(x: Tensor, shifts: Tensor, dim: int) -> Tensor:
    """Where each index along `dim` reads from, given one shift per sample."""
    places = torch.arange(x.shape[dim], device=x.device)
    return places.view(-1, *[1] * (x.dim() - 1 - dim % x.dim())) - shifts.view(
        -1, *[1] * (x.dim() - 1)
    )


def roll(x: Tensor, shifts: Ints | Tensor, dims: Ints = ()) -> Tensor:
    if not isinstance(shifts, Tensor):
        return torch.roll(x, shifts, dims)
    (dim,) = _each(dims)
    return x.gather(dim, (_sources(x, shifts, dim) % x.shape[dim]).expand_as(x))


def shift(x: Tensor, shifts: Ints | Tensor, dims: Ints) -> Tensor:
    if isinstance(shifts, Tensor):
        (dim,) = _each(dims)
        sources = _sources(x, shifts, dim)
        inside = sources.clamp(0, x.shape[dim] - 1)
        return x.gather(dim, inside.expand_as(x)).masked_fill_(inside != sources, 0)
    pairs = [(0, 0)] * x.dim()
    for amount, dim in zip(_each(shifts), _each(dims), strict=True):
        amount = max(-x.shape[dim], min(amount, x.shape[dim]))
        pairs[dim] = (amount, -amount)
    return _pad(x, pairs, 0) if any(before for before, _ in pairs) else x.clone()


def group_shift(x: Tensor, shifts: Sequence[Ints], dims: Ints, group_dim: int = 1) -> Tensor:
    out = torch.zeros_like(x)
    size = math.ceil(x.shape[group_dim] / len(shifts))
    for group, amounts in enumerate(shifts):
        to, source = [slice(None)] * x.dim(), [slice(None)] * x.dim()
        to[group_dim] = source[group_dim] = slice(group * size, (group + 1) * size)
        for amount, dim in zip(_each(amounts), _each(dims), strict=True):
            to[dim] = slice(max(amount, 0), amount if amount < 0 else None)
            source[dim] = slice(max(-amount, 0), -amount if amount > 0 else None)
        out[tuple(to)] = x[tuple(source)]
    return out


def tin_shift(x: Tensor, shifts: Tensor) -> Tensor:
    (clips, groups), frames = shifts.shape, x.shape[1]
    sources = torch.arange(frames, device=x.device)[:, None] - shifts[:, None]
    missing = ((sources < 0) | (sources >= frames)).view(-1, 1)
    rows = torch.arange(clips * frames * groups, device=x.device).view(clips, frames, groups)
    rows = (rows - shifts[:, None] * groups).flatten().clamp(0, rows.numel() - 1)
    moved = x.reshape(rows.numel(), -1).index_select(0, rows)
    return moved.masked_fill_(missing, 0).view(x.shape)


def temporal_interlace(
    x: Tensor, offset: Tensor, weight: Tensor, channels: int | None = None
) -> Tensor:
    head = x if channels is None else x[:, :, :channels]
    whole = offset.floor().long()
    late = (offset - whole)[:, None] * weight
    near, far = (tin_shift(head, whole + k).unflatten(2, (offset.shape[1], -1)) for k in (0, 1))
    shape = (*weight.shape, *[1] * (near.dim() - 3))
    mixed = near * (weight - late).view(shape).to(x.dtype)
    mixed = mixed.addcmul(far, late.view(shape).to(x.dtype)).flatten(2, 3)
    return mixed if channels is None else torch.cat([mixed, x[:, :, channels:]], 2)


def temporal_shift(x: Tensor, segments: int, fold_div: int = 8) -> Tensor:
    clips, fold = x.unflatten(0, (-1, segments)), x.shape[1] // fold_div
    if torch.compiler.is_compiling() and x.is_contiguous():  # compiles better than assignments
        early = _pad(clips[:, 1:, :fold], [(0, 1)], 1)
        late = _pad(clips[:, :-1, fold : 2 * fold], [(1, 0)], 1)
        return torch.cat([early, late, clips[:, :, 2 * fold :]], 2).flatten(0, 1)
    out = torch.zeros_like(clips)
    out[:, :-1, :fold] = clips[:, 1:, :fold]
    out[:, 1:, fold : 2 * fold] = clips[:, :-1, fold : 2 * fold]
    out[:, :, 2 * fold :] = clips[:, :, 2 * fold :]
    return out.flatten(0, 1)


def batch_to_space(
    x: Tensor, block: int, crops: Pairs | None = None, channels_first: bool = False
) -> Tensor:
    blocks = x.unflatten(0, (block, block, -1))
    if channels_first:
        image = _fresh(blocks.permute(2, 3, 4, 0, 5, 1)).flatten(4, 5).flatten(2, 3)
    else:
        image = _fresh(blocks.permute(2, 3, 0, 4, 1, 5)).flatten(3, 4).flatten(1, 2)
    for dim, (before, after) in enumerate(crops or (), 1 + channels_first):
        image = image.narrow(dim, before, image.shape[dim] - before - after)
    return image.contiguous()


def space_to_batch(
    x: Tensor, block: int, paddings: Pairs | None = None, channels_first: bool = False
) -> Tensor:
    height = 1 + channels_first
    x = _pad(x, paddings or (), height)
    blocks = x.unflatten(height + 1, (-1, block)).unflatten(height, (-1, block))
    return _fresh(blocks.movedim((height + 1, height + 3), (0, 1))).flatten(0, 2)


def depth_to_space(x: Tensor, block: int, channels_first: bool, order: str) -> Tensor:
    x = x if channels_first else x.movedim(-1, 1)
    if order == "dcr":
        blocks = x.unflatten(1, (block, block, -1)).permute(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.unflatten(1, (-1, block, block)).permute(0, 1, 4, 2, 5, 3)
    if channels_first:
        return _fresh(blocks).flatten(4, 5).flatten(2, 3)
    return _fresh(blocks.movedim(1, -1)).flatten(3, 4).flatten(1, 2)


def space_to_depth(x: Tensor, block: int, channels_first: bool, order: str) -> Tensor:
    x = x if channels_first else x.movedim(-1, 1)
    blocks = x.unflatten(3, (-1, block)).unflatten(2, (-1, block))
    depth = (3, 5, 1) if order == "dcr" else (1, 3, 5)
    if channels_first:
        return _fresh(blocks.permute(0, *depth, 2, 4)).flatten(1, 3)
    return _fresh(blocks.permute(0, 2, 4, *depth)).flatten(3, 5)


def window_partition(
    x: Tensor, size: int, shift: int = 0, dtype: torch.dtype | None = None
) -> Tensor:
    axes = range(1, x.dim() - 1)
    # Written as a ceiling, which the compiler simplifies far sooner than a remainder.
    x = _pad(x, [(0, (n + size - 1) // size * size - n) for n in x.shape[1:-1]], 1)
    if shift:
        x = torch.roll(x, _each(-shift, len(axes)), list(axes))
    for dim in reversed(axes):
        x = x.unflatten(dim, (-1, size))
    x = x.permute(0, *(2 * dim - 1 for dim in axes), *(2 * dim for dim in axes), -1)
    x = x.to(dtype or x.dtype, copy=True, memory_format=torch.contiguous_format)
    return x.flatten(0, len(axes))


def window_merge(
    windows: Tensor,
    spatial: Sequence[int],
    shift: int = 0,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
) -> Tensor:
    size, axes = windows.shape[1], range(1, len(spatial) + 1)
    counts = [(extent + size - 1) // size for extent in spatial]
    x = windows.unflatten(0, (-1, *counts))
    x = _fresh(x.permute(0, *(k for dim in axes for k in (dim, dim + len(axes))), -1))
    for dim in axes:
        x = x.flatten(dim, dim + 1)
    if shift:
        x = torch.roll(x, _each(shift, len(axes)), list(axes))
    x = x[(slice(None), *(slice(extent) for extent in spatial))]
    if residual is None:
        return x.contiguous()
    if scale is None:
        return residual + x
    return residual.addcmul(x, scale.view(-1, *[1] * (x.dim() - 1)))


def seqlen2spatial(
    x: Tensor, bias: Tensor | None = None, residual: Tensor | None = None, size: Sequence[int] = ()
) -> Tensor:
    if residual is None:
        return _fresh(x.transpose(1, 2)).unflatten(2, size)
    image = residual + x.transpose(1, 2).unflatten(2, residual.shape[2:])
    return image if bias is None else image.add_(bias[:, None, None])


def spatial2seqlen(x: Tensor) -> Tensor:
    return _fresh(x.movedim(1, -1)).flatten(1, -2)


def roll_(x: Tensor, shifts: Ints, dims: Ints = ()) -> Tensor:
    return x.copy_(torch.roll(x, shifts, dims))


def shift_(x: Tensor, shifts: Ints, dims: Ints) -> Tensor:
    return x.copy_(shift(x, shifts, dims))


def shift_append_(buffer: Tensor, new: Tensor, dim: int) -> Tensor:
    kept = buffer.narrow(dim, new.shape[dim], buffer.shape[dim] - new.shape[dim])
    return buffer.copy_(torch.cat([kept, new], dim))


def temporal_shift_(x: Tensor, segments: int, fold_div: int = 8) -> Tensor:
    clips, fold = x.unflatten(0, (-1, segments)), x.shape[1] // fold_div
    early, late = clips[:, :, :fold], clips[:, :, fold : 2 * fold]
    early[:, :-1] = early[:, 1:].clone()
    early[:, -1].zero_()
    late[:, 1:] = late[:, :-1].clone()
    late[:, 0].zero_()
    return x
