"""Shifts along time."""

import torch
from torch import Tensor

from ._common import compute_dtype, laid_out_like, on_bits, positions, where, wrap
from .shifts import shift_axis


def _grouped(clips: Tensor, groups: int) -> Tensor:
    """[N, T, C, ...] as [N, T, G, C / G, ...]."""
    return clips.unflatten(2, (groups, clips.shape[2] // groups))


def _tin_shift(input: Tensor, shift: Tensor, reverse: bool) -> Tensor:
    shifted = shift_axis(_grouped(input, shift.shape[1]), shift[:, None], 1, reverse)
    return laid_out_like(input, shifted.flatten(2, 3))


def tin_shift(input: Tensor, shift: Tensor) -> Tensor:
    """`y[n, t, c] = x[n, t - shift[n, group of c], c]`, or 0 where that frame does not exist."""
    return _tin_shift(input, shift, reverse=False)


def tin_shift_backward(grad: Tensor, shift: Tensor) -> Tensor:
    """The gradient of `tin_shift`, which shifts the other way."""
    return _tin_shift(grad, shift, reverse=True)


def temporal_interlace(
    input: Tensor, offset: Tensor, weight: Tensor | None = None, channels: int | None = None
) -> Tensor:
    """Shifts groups of the first `channels` channels by fractional offsets, and weights them."""
    wide = compute_dtype(input.dtype)
    data = _grouped(input[:, :, :channels], offset.shape[1]).to(wide)
    trailing = (..., *[None] * (data.ndim - 3))

    offset = offset[:, None].to(compute_dtype(input.dtype, offset.dtype))
    floor = offset.detach().floor()
    # A non-finite offset makes the fraction NaN, and with it the group, whichever frames are read.
    fraction = (offset - floor).to(wide)[trailing]
    beyond = input.shape[1] + 1
    whole = torch.where(floor.isnan(), 0.0, floor).clamp(-beyond, beyond).long()

    near, far = (shift_axis(data, k, 1, reverse=False) for k in (whole, whole + 1))
    result = (1 - fraction) * near + fraction * far
    if weight is not None:
        result = weight.to(wide)[trailing] * result
    result = result.flatten(2, 3).to(input.dtype)
    if channels is not None:
        result = torch.cat([result, input[:, :, channels:]], 2)
    return laid_out_like(input, result)


def temporal_shift(
    input: Tensor, segments: int, fold_div: int = 8, *, reverse: bool = False
) -> Tensor:
    """TSM: the first fold of channels reads the next frame, and the second the previous one."""
    count, fold = input.shape[0], input.shape[1] // fold_div
    frame = positions(count, 0, 2, input.device)
    channel = positions(input.shape[1], 1, 2, input.device)
    first = -1 if reverse else 1
    step = torch.where(channel < fold, first, torch.where(channel < 2 * fold, -first, 0))
    time = wrap(frame, segments) + step
    values = on_bits(lambda x: x[(frame + step).clamp(0, count - 1), channel], input)
    valid = (time >= 0) & (time < segments)
    return laid_out_like(input, where(valid[(..., *[None] * (input.ndim - 2))], values))
