"""The ops as modules. None has parameters or buffers, so swapping one in keeps a state dict.

They hold their settings as Python ints, since TorchScript cannot hold NumPy's.
"""

import operator
from typing import Final

import torch
from torch import Tensor

from ._functions import pixel_shuffle, pixel_unshuffle, temporal_shift, tin_shift

__all__ = ["PixelShuffle", "PixelUnshuffle", "TINShift", "TemporalShift"]


class TINShift(torch.nn.Module):
    """`tensormove.tin_shift`, in place of `mmcv.ops.TINShift`."""

    def forward(self, input: Tensor, shift: Tensor) -> Tensor:
        return tin_shift(input, shift)


class TemporalShift(torch.nn.Module):
    """`tensormove.temporal_shift`. It copies, so it is safe inside a residual branch."""

    segments: Final[int]
    fold_div: Final[int]

    def __init__(self, segments: int, fold_div: int = 8) -> None:
        super().__init__()
        self.segments = operator.index(segments)
        self.fold_div = operator.index(fold_div)

    def forward(self, input: Tensor) -> Tensor:
        return temporal_shift(input, self.segments, self.fold_div)

    def extra_repr(self) -> str:
        return f"segments={self.segments}, fold_div={self.fold_div}"


class PixelShuffle(torch.nn.Module):
    """`tensormove.pixel_shuffle`, in place of `torch.nn.PixelShuffle`."""

    upscale_factor: Final[int]

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = operator.index(upscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)

    def extra_repr(self) -> str:
        return f"upscale_factor={self.upscale_factor}"


class PixelUnshuffle(torch.nn.Module):
    """`tensormove.pixel_unshuffle`, in place of `torch.nn.PixelUnshuffle`."""

    downscale_factor: Final[int]

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = operator.index(downscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)

    def extra_repr(self) -> str:
        return f"downscale_factor={self.downscale_factor}"
