"""Blocks of the spatial axes, moved to or from the batch or the channels.

Each op splits axes, permutes them and merges them again, with the channels last.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ._common import Ints, contiguous, image_format, laid_out_as, on_bits, per_axis

Margins = Sequence[Sequence[int]]


def _channels_to_end(input: Tensor, channels_first: bool) -> Tensor:
    return input.movedim(1, -1) if channels_first else input


def _channels_back(result: Tensor, input: Tensor, channels_first: bool) -> Tensor:
    if channels_first:
        return laid_out_as(image_format(input), result.movedim(-1, 1))
    return contiguous(result)


def _batch_block(block: Ints, ndim: int) -> list[int]:
    # A list of one entry names one spatial axis, while a bare int covers them all.
    is_list = isinstance(block, Sequence) or getattr(block, "ndim", 0) > 0
    return per_axis(block, 1 if is_list else ndim - 2)


def _interleave(tiles: Tensor, count: int) -> Tensor:
    """[*block, N, *spatial, ...] to [N, *(spatial * block), ...], for `count` spatial axes."""
    block, spatial = tiles.shape[:count], tiles.shape[count + 1 : 2 * count + 1]
    pairs = [axis for k in range(count) for axis in (count + 1 + k, k)]
    sizes = [size * step for size, step in zip(spatial, block, strict=True)]
    ordered = tiles.permute(count, *pairs, *range(2 * count + 1, tiles.ndim))
    return ordered.reshape(tiles.shape[count], *sizes, *tiles.shape[2 * count + 1 :])


def _deinterleave(image: Tensor, block: Sequence[int]) -> Tensor:
    """Undoes `_interleave`."""
    count = len(block)
    pairs = [n for k, step in enumerate(block) for n in (image.shape[1 + k] // step, step)]
    split = image.reshape(image.shape[0], *pairs, *image.shape[1 + count :])
    end = 2 * count + 1
    return split.permute(*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.ndim))


def batch_to_space(
    input: Tensor, block: Ints, crops: Margins | None = None, channels_first: bool = False
) -> Tensor:
    """Interleaves batch entries into blocks of the spatial axes, then crops."""
    block = _batch_block(block, input.ndim)
    tiles = _channels_to_end(input, channels_first)
    tiles = tiles.unflatten(0, (*block, input.shape[0] // math.prod(block)))
    result = _interleave(tiles, len(block))
    for dim, (before, after) in enumerate([] if crops is None else crops, start=1):
        result = result.narrow(dim, before, result.shape[dim] - before - after)
    return _channels_back(result, input, channels_first)


def space_to_batch(
    input: Tensor, block: Ints, paddings: Margins | None = None, channels_first: bool = False
) -> Tensor:
    """Pads the spatial axes with zeros, then deals their blocks out to the batch."""
    block = _batch_block(block, input.ndim)
    image = _channels_to_end(input, channels_first)
    if paddings is not None:
        pairs = [*paddings, *[(0, 0)] * (input.ndim - 1 - len(paddings))]
        last_axis_first = [margin for pair in reversed(pairs) for margin in pair]
        image = on_bits(lambda x: torch.nn.functional.pad(x, last_axis_first), image)
    return _channels_back(_deinterleave(image, block).flatten(0, len(block)), input, channels_first)


def depth_to_space(
    input: Tensor, block: Ints, channels_first: bool = False, order: str = "dcr"
) -> Tensor:
    """Moves channels into blocks of the spatial axes, as ONNX's DepthToSpace does."""
    block = per_axis(block, input.ndim - 2)
    image = _channels_to_end(input, channels_first)
    channels = image.shape[-1] // math.prod(block)
    if order == "dcr":
        split = image.unflatten(-1, (*block, channels))
    else:
        split = image.unflatten(-1, (channels, *block)).movedim(input.ndim - 1, -1)
    tiles = split.movedim(_block_axes(len(block)), tuple(range(len(block))))
    return _channels_back(_interleave(tiles, len(block)), input, channels_first)


def space_to_depth(
    input: Tensor, block: Ints, channels_first: bool = False, order: str = "dcr"
) -> Tensor:
    """Undoes `depth_to_space`."""
    block = per_axis(block, input.ndim - 2)
    tiles = _deinterleave(_channels_to_end(input, channels_first), block)
    split = tiles.movedim(tuple(range(len(block))), _block_axes(len(block)))
    if order == "crd":
        split = split.movedim(-1, input.ndim - 1)
    return _channels_back(split.flatten(input.ndim - 1), input, channels_first)


def _block_axes(count: int) -> tuple[int, ...]:
    """Where the block lies in [N, *spatial, *block, C]."""
    return tuple(range(count + 1, 2 * count + 1))


def _pixel_format(input: Tensor) -> torch.memory_format:
    return image_format(input) if input.ndim == 4 else torch.contiguous_format


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """[..., C * r * r, H, W] to [..., C, H * r, W * r]."""
    *batch, channels, height, width = input.shape
    r = upscale_factor
    split = input.reshape(*batch, channels // (r * r), r, r, height, width)
    ordered = split.movedim((-4, -3), (-3, -1)).flatten(-4, -3).flatten(-2)
    return laid_out_as(_pixel_format(input), ordered)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Undoes `pixel_shuffle`."""
    *batch, channels, height, width = input.shape
    r = downscale_factor
    split = input.reshape(*batch, channels, height // r, r, width // r, r)
    return laid_out_as(_pixel_format(input), split.movedim((-3, -1), (-4, -3)).flatten(-5, -3))
