"""The ops as modules. None has parameters or buffers, so swapping one in keeps a state dict."""

import operator

import torch
from torch import Tensor

from ._functions import pixel_shuffle, pixel_unshuffle, temporal_shift, tin_shift

__all__ = ["PixelShuffle", "PixelUnshuffle", "TINShift", "TemporalShift"]


class _Configured(torch.nn.Module):
    """Keeps its settings as Python ints, which TorchScript can hold and NumPy's are not."""

    def __init__(self, *settings: int) -> None:
        super().__init__()
        for name, value in zip(self.__constants__, settings, strict=True):
            setattr(self, name, operator.index(value))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self.__constants__)


class TINShift(torch.nn.Module):
    """`tensormove.tin_shift`, in place of `mmcv.ops.TINShift`."""

    def forward(self, input: Tensor, shift: Tensor) -> Tensor:
        return tin_shift(input, shift)


class TemporalShift(_Configured):
    """`tensormove.temporal_shift`. It copies, so it is safe inside a residual branch."""

    __constants__ = ["segments", "fold_div"]
    segments: int
    fold_div: int

    def __init__(self, segments: int, fold_div: int = 8) -> None:
        super().__init__(segments, fold_div)

    def forward(self, input: Tensor) -> Tensor:
        return temporal_shift(input, self.segments, self.fold_div)


class PixelShuffle(_Configured):
    """`tensormove.pixel_shuffle`, in place of `torch.nn.PixelShuffle`."""

    __constants__ = ["upscale_factor"]
    upscale_factor: int

    def __init__(self, upscale_factor: int) -> None:
        super().__init__(upscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(_Configured):
    """`tensormove.pixel_unshuffle`, in place of `torch.nn.PixelUnshuffle`."""

    __constants__ = ["downscale_factor"]
    downscale_factor: int

    def __init__(self, downscale_factor: int) -> None:
        super().__init__(downscale_factor)

    def forward(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)
