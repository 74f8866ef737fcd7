"""A Temporal Interlacing Network block: a ResNet bottleneck that learns how far to shift."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck

import tensormove
from tensormove import reference
from tensormove._timing import compare_steps, default_device

Sampler = Callable[[Tensor, Tensor, Tensor, int], Tensor]


class Interlace(nn.Module):
    """Moves a quarter of the channels through time, in four groups, by offsets it predicts."""

    def __init__(self, channels: int, segments: int, sample: Sampler) -> None:
        super().__init__()
        self.moved, self.segments, self.sample = channels // 4, segments, sample
        self.offsets = nn.Sequential(
            nn.Conv1d(self.moved, 1, 3, padding=1),
            nn.Flatten(),
            nn.Linear(segments, segments),
            nn.ReLU(),
            nn.Linear(segments, 2),
        )
        self.weights = nn.Conv1d(self.moved, 2, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        clips = x.unflatten(0, (-1, self.segments))
        summary = clips[:, :, : self.moved].mean((3, 4)).transpose(1, 2)
        offset = 4 * (self.offsets(summary).sigmoid() - 0.5)
        weight = 2 * self.weights(summary).sigmoid().transpose(1, 2)
        # The last two groups mirror the first two.
        offset, weight = torch.cat([offset, -offset], 1), weight.repeat(1, 1, 2)
        return self.sample(clips, offset, weight, self.moved).flatten(0, 1)


def tin_block(channels: int, segments: int, sample: Sampler) -> nn.Module:
    block = Bottleneck(channels, channels // 4)
    block.conv1 = nn.Sequential(Interlace(channels, segments, sample), block.conv1)
    return block


if __name__ == "__main__":
    device = default_device()
    compare_steps(
        "TIN block",
        tin_block(256, 8, reference.temporal_interlace),
        tin_block(256, 8, tensormove.temporal_interlace),
        torch.randn(128 if device == "cuda" else 8, 256, 56, 56, device=device, requires_grad=True),
    )
