"""The public functions.

All of them take any strides and dtype unless they say otherwise, return memory of their own, and
are differentiable to any order. They raise IndexError for a bad axis, TypeError for a bad dtype or
kind of argument and ValueError for bad sizes, before anything is written.
"""

from collections.abc import Sequence
from typing import Literal, SupportsIndex

import torch
from torch import Tensor

from ._dispatch import call, public

Int = SupportsIndex
Ints = Int | Sequence[Int]
Shifts = Int | Tensor | Sequence[Int | Tensor]
Margins = Sequence[Sequence[Int]]
Order = Literal["dcr", "crd"]


@public
def roll(
    input: Tensor, shifts: Shifts, dims: Ints | None = None, out: Tensor | None = None
) -> Tensor:
    """Rolls `input` along all of `dims` in one pass, like `torch.roll`, keeping its layout.

    `dims=None` rolls the flattened tensor, and shifts on a repeated axis add up. A shift may be an
    int32 or int64 tensor, read on the device, which lines up with the input's leading axes: shape
    `[B]` is one shift per sample. `out` must not overlap an input.
    """
    return call("roll", input, shifts, dims, out)


@public
def roll_(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """`roll` in place, by integer shifts, with at most 16 MiB of scratch. Returns `input`."""
    return call("roll_", input, shifts, dims)


@public
def fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Moves the zero frequency to the centre of each axis in `dim` (default: all)."""
    return call("fftshift", input, dim)


@public
def ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """Undoes `fftshift`, from which it differs on axes of odd size."""
    return call("ifftshift", input, dim)


@public
def shift(
    input: Tensor, shifts: Shifts, dims: Ints, fill_value: complex = 0, out: Tensor | None = None
) -> Tensor:
    """`y[i] = x[i - shift]` along each of `dims`, and `fill_value` where nothing arrives.

    Shifts and `out` are as in `roll`. An axis may not repeat.
    """
    return call("shift", input, shifts, dims, fill_value, out)


@public
def shift_(input: Tensor, shifts: Ints, dims: Ints, fill_value: complex = 0) -> Tensor:
    """`shift` in place, by integer shifts. Returns `input`."""
    return call("shift_", input, shifts, dims, fill_value)


@public
def shift_append_(buffer: Tensor, new: Tensor, dim: Int) -> Tensor:
    """Slides `buffer` towards index 0 of `dim` and writes `new` at its end. Returns `buffer`.

    The buffer then holds the last entries of `cat([buffer, new], dim)`. `new` may omit `dim` (one
    step) or be longer than the buffer. It is cast to the buffer's dtype and must not overlap it.
    """
    return call("shift_append_", buffer, new, dim)


@public
def group_shift(
    input: Tensor,
    shifts: Sequence[Ints],
    dims: Ints,
    group_dim: Int = 1,
    sizes: Ints | None = None,
) -> Tensor:
    """Splits `group_dim` into consecutive groups and shifts each by its entry of `shifts`.

    Zeros fill the gaps. With several `dims`, each entry has one int per axis. `sizes` gives the
    groups' lengths (default: `ceil(C / len(shifts))`), and channels after the last group stay put.
    """
    return call("group_shift", input, shifts, dims, group_dim, sizes)


@public
def tin_shift(input: Tensor, shift: Tensor) -> Tensor:
    """Shifts the channel groups of `[N, T, C, ...]` in time by the integers `shift` `[N, G]`.

    `y[n, t, c] = x[n, t - shift[n, c // (C / G)], c]`, and 0 where that frame does not exist.
    """
    return call("tin_shift", input, shift)


@public
def temporal_interlace(
    input: Tensor, offset: Tensor, weight: Tensor | None = None, channels: Int | None = None
) -> Tensor:
    """`tin_shift` of a float `[N, T, C, ...]` by the fractional `offset` `[N, G]`, weighted.

    It interpolates between the two nearest shifts and multiplies by `weight` `[N, T, G]`. The
    groups divide the first `channels` channels (default: all), and the others are copied.
    """
    return call("temporal_interlace", input, offset, weight, channels)


@public
def temporal_shift(input: Tensor, segments: Int, fold_div: Int = 8) -> Tensor:
    """The Temporal Shift Module on `[N * segments, C, ...]`.

    The first `C // fold_div` channels read the next frame, and as many again the previous one.
    Missing frames give 0, and the other channels are copied.
    """
    return call("temporal_shift", input, segments, fold_div)


@public
def temporal_shift_(input: Tensor, segments: Int, fold_div: Int = 8) -> Tensor:
    """`temporal_shift` in place, touching only the two folds. Returns `input`.

    Not for a residual branch, whose skip connection would see the shifted values.
    """
    return call("temporal_shift_", input, segments, fold_div)


@public
def batch_to_space(
    input: Tensor, block: Ints, crops: Margins | None = None, channels_first: bool = False
) -> Tensor:
    """Interleaves batch entries into blocks of the spatial axes and crops, as TensorFlow does.

    `block` has one entry per spatial axis; an int covers all axes but batch and channel. `crops`
    has a `(before, after)` pair for each.
    """
    return call("batch_to_space", input, block, crops, channels_first)


@public
def space_to_batch(
    input: Tensor, block: Ints, paddings: Margins | None = None, channels_first: bool = False
) -> Tensor:
    """Pads the spatial axes with zeros and deals their blocks out to the batch.

    `batch_to_space` with the same arguments undoes it.
    """
    return call("space_to_batch", input, block, paddings, channels_first)


@public
def depth_to_space(
    input: Tensor, block: Ints, channels_first: bool = False, order: Order = "dcr"
) -> Tensor:
    """Moves channels into blocks of the 1 to 3 spatial axes, in one of ONNX's two orders."""
    return call("depth_to_space", input, block, channels_first, order)


@public
def space_to_depth(
    input: Tensor, block: Ints, channels_first: bool = False, order: Order = "dcr"
) -> Tensor:
    """Undoes `depth_to_space`."""
    return call("space_to_depth", input, block, channels_first, order)


@public
def pixel_shuffle(input: Tensor, upscale_factor: Int) -> Tensor:
    """`[..., C * r * r, H, W]` to `[..., C, H * r, W * r]`, like `torch.pixel_shuffle`."""
    return call("pixel_shuffle", input, upscale_factor)


@public
def pixel_unshuffle(input: Tensor, downscale_factor: Int) -> Tensor:
    """Undoes `pixel_shuffle`."""
    return call("pixel_unshuffle", input, downscale_factor)


@public
def window_partition(
    input: Tensor,
    size: Ints,
    shift: Ints = 0,
    roll_first: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Cuts `[B, *spatial, C]` into shifted windows `[B * count, *size, C]`, cast to `dtype`.

    It pads each spatial axis with zeros to a multiple of `size`, then rolls by `-shift`;
    `roll_first` swaps those two steps, as timm does. Neither `size` nor `shift` is clamped.
    """
    return call("window_partition", input, size, shift, roll_first, dtype)


@public
def window_merge(
    windows: Tensor,
    spatial: Ints,
    shift: Ints = 0,
    roll_first: bool = False,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    size: Ints | None = None,
) -> Tensor:
    """Undoes `window_partition`, and returns `residual + scale[b] * merged` `[B, *spatial, C]`.

    Flat windows `[B * count, area, C]` need `size`. `scale` has B elements in any shape.
    """
    return call("window_merge", windows, spatial, shift, roll_first, residual, scale, size)


@public
def seqlen2spatial(
    input: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    size: Ints | None = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Turns tokens `[N, H * W, C]` into an image `[N, C, H, W]`, adding `bias` and `residual`.

    The residual is an image or tokens; unless it is an image, `size=(H, W)` is required. By
    default the result is laid out like the residual, and contiguous if there is none.
    """
    return call("seqlen2spatial", input, bias, residual, size, memory_format)


@public
def spatial2seqlen(input: Tensor) -> Tensor:
    """Turns `[N, C, *spatial]` into contiguous tokens `[N, L, C]`."""
    return call("spatial2seqlen", input)
