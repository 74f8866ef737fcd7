"""Shifted windows.

Both ops compute every source index and read once. The usual pad, roll and reshape would make a
tracer guard on whether each axis needs padding and on how many windows it has.
"""

import math

import torch
from torch import Tensor

from ._common import (
    Ints,
    ceil_div,
    contiguous,
    modulus,
    on_bits,
    per_axis,
    positions,
    scale_and_add,
    where,
    wrap,
)


def window_partition(
    input: Tensor,
    size: Ints,
    shift: Ints = 0,
    roll_first: bool = False,
    dtype: torch.dtype | None = None,
    *,
    scale: Tensor | None = None,
) -> Tensor:
    """Pads [B, *spatial, C], rolls it by `-shift` and cuts it into [B * count, *size, C]."""
    batch, *spatial, _ = input.shape
    axes, device = len(spatial), input.device
    size, shift = per_axis(size, axes), per_axis(shift, axes)
    counts = [ceil_div(extent, side) for extent, side in zip(spatial, size, strict=True)]
    data = scale_and_add(input, _per_sample(scale, input), dtype=dtype)

    window = positions(batch * math.prod(counts), 0, axes + 1, device)
    sources, inside = [], []
    for k, extent in enumerate(spatial):
        coordinate = wrap(window // modulus(math.prod(counts[k + 1 :])), modulus(counts[k]))
        position = coordinate * size[k] + positions(size[k], k + 1, axes + 1, device)
        period = modulus(extent if roll_first else counts[k] * size[k])
        source = wrap(position + shift[k] % period, period)
        if not (isinstance(extent, int) and extent % size[k] == 0):
            inside.append((position if roll_first else source) < extent)
            source = source.clamp(max=extent - 1)
        sources.append(source)

    sample = window // modulus(math.prod(counts))
    result = on_bits(lambda x: x[(sample, *sources)], data)
    for valid in inside:
        result = where(valid[..., None], result)
    return contiguous(result)


def window_merge(
    windows: Tensor,
    spatial: Ints,
    shift: Ints = 0,
    roll_first: bool = False,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    size: Ints | None = None,
) -> Tensor:
    """Undoes `window_partition`, and returns `residual + scale[b] * merged`."""
    spatial = per_axis(spatial, windows.ndim - 2)
    axes, device = len(spatial), windows.device
    size = per_axis(windows.shape[1:-1] if size is None else size, axes)
    shift = per_axis(shift, axes)
    counts = [ceil_div(extent, side) for extent, side in zip(spatial, size, strict=True)]
    batch = windows.shape[0] // modulus(math.prod(counts))
    if residual is not None:
        batch = residual.shape[0]
    if windows.ndim < axes + 2:
        windows = windows.unflatten(1, size)

    window = positions(batch, 0, axes + 1, device)
    offsets = []
    for k, extent in enumerate(spatial):
        period = modulus(extent if roll_first else counts[k] * size[k])
        position = positions(extent, k + 1, axes + 1, device)
        position = wrap(position + (period - shift[k] % period), period)
        window = window * counts[k] + position // size[k]
        offsets.append(wrap(position, size[k]))

    merged = on_bits(lambda x: x[(window, *offsets)], windows)
    return contiguous(scale_and_add(merged, _per_sample(scale, merged), residual=residual))


def _per_sample(scale: Tensor | None, image: Tensor) -> Tensor | None:
    return None if scale is None else scale.reshape(scale.numel(), *[1] * (image.ndim - 1))
