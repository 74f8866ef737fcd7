"""The Temporal Shift Module on torchvision's ResNet-50."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torchvision.models import resnet50
from torchvision.models.resnet import Bottleneck

import tensormove
from tensormove._timing import compare_steps, default_device

SEGMENTS = 8


class SlicedShift(nn.Module):
    """The usual way: a zeroed tensor and three slice assignments."""

    def __init__(self, segments: int) -> None:
        super().__init__()
        self.segments = segments

    def forward(self, x: Tensor) -> Tensor:
        clips, fold = x.unflatten(0, (-1, self.segments)), x.shape[1] // 8
        out = torch.zeros_like(clips)
        out[:, :-1, :fold] = clips[:, 1:, :fold]
        out[:, 1:, fold : 2 * fold] = clips[:, :-1, fold : 2 * fold]
        out[:, :, 2 * fold :] = clips[:, :, 2 * fold :]
        return out.flatten(0, 1)


def add_shifts(resnet: nn.Module, shift: Callable[[int], nn.Module]) -> nn.Module:
    """Starts each residual branch with a shift. It must copy: the skip reads the same input."""
    for block in list(resnet.modules()):
        if isinstance(block, Bottleneck):
            # TSM's checkpoints call the convolution `conv1.net`.
            block.conv1 = nn.Sequential(OrderedDict(shift=shift(SEGMENTS), net=block.conv1))
    return resnet


if __name__ == "__main__":
    device = default_device()
    frames = torch.randn(128 if device == "cuda" else SEGMENTS, 3, 224, 224, device=device)
    compare_steps(
        "TSM ResNet-50",
        add_shifts(resnet50().to(memory_format=torch.channels_last), SlicedShift),
        add_shifts(resnet50().to(memory_format=torch.channels_last), tensormove.nn.TemporalShift),
        frames.contiguous(memory_format=torch.channels_last),
    )
