"""torchvision's Swin-T, with each block's moves in two passes. Attention is computed as before."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import swin_transformer as tv

import tensormove
from tensormove._timing import compare_steps, default_device


def compute_dtype(x: Tensor) -> torch.dtype | None:
    """What autocast would cast to, in a pass of its own, before the next linear layer."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def survivors(block: tv.SwinTransformerBlock, branch: Tensor, batch: int) -> Tensor | None:
    """Stochastic depth's factor for each sample."""
    drop = block.stochastic_depth
    return drop(branch.new_ones(batch)) if drop.training and drop.p > 0 else None


def split_heads(attn: tv.ShiftedWindowAttention, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    qkv = attn.qkv(windows.flatten(1, 2)).unflatten(-1, (3, attn.num_heads, -1))
    qkv = qkv.permute(2, 0, 3, 1, 4)
    return qkv[0], qkv[1], qkv[2]


def wrap_mask(x: Tensor, size: list[int], shift: list[int]) -> Tensor:
    """[windows, area, area]: keeps pixels that wrapped round apart from their new neighbours."""
    rows, columns = (
        torch.arange((extent + step - 1) // step * step, device=x.device) < amount
        for extent, step, amount in zip(x.shape[1:3], size, shift, strict=True)
    )
    regions = (2 * rows[:, None] + columns)[None, :, :, None]
    regions = tensormove.window_partition(regions, size, shift).flatten(1)
    return (regions[:, None] != regions[:, :, None]) * -100.0


class Block(nn.Module):
    def __init__(self, block: tv.SwinTransformerBlock) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        block, spatial, size = self.block, x.shape[1:3], self.block.attn.window_size
        # torchvision does not shift an axis that one window covers.
        shift = [block.attn.shift_size[i] if spatial[i] > size[i] else 0 for i in (0, 1)]

        # Pad, roll, cut and cast in one pass.
        windows = tensormove.window_partition(block.norm1(x), size, shift, dtype=compute_dtype(x))
        windows = self.attend(windows, wrap_mask(x, size, shift) if any(shift) else None)
        # Join, roll back, crop, drop samples and add the skip connection in another.
        scale = survivors(block, windows, x.shape[0])
        x = tensormove.window_merge(windows, spatial, shift, residual=x, scale=scale, size=size)

        return x + block.stochastic_depth(block.mlp(block.norm2(x)))

    def attend(self, windows: Tensor, mask: Tensor | None) -> Tensor:
        attn = self.block.attn
        q, k, v = split_heads(attn, windows)
        scores = (q * q.shape[-1] ** -0.5) @ k.mT + attn.get_relative_position_bias()
        if mask is not None:
            mask = mask[:, None].to(scores.dtype)
            scores = (scores.unflatten(0, (-1, mask.shape[0])) + mask).flatten(0, 1)
        weights = F.dropout(scores.softmax(-1), attn.attention_dropout, self.training)
        tokens = attn.proj((weights @ v).transpose(1, 2).flatten(2))
        return F.dropout(tokens, attn.dropout, self.training)


class PatchMerging(nn.Module):
    """A 2x2 window holds a patch row by row, and torchvision lists it column by column.

    Reordering the weights to match is far cheaper than reordering the image, and odd sizes get
    their padding in the same pass.
    """

    def __init__(self, layer: tv.PatchMerging) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        norm = self.layer.norm
        gain, bias, reduction = (
            weight.unflatten(-1, (2, 2, -1)).transpose(-3, -2).flatten(-3)
            for weight in (norm.weight, norm.bias, self.layer.reduction.weight)
        )
        batch, height, width, channels = x.shape
        patches = tensormove.window_partition(x, 2)
        patches = patches.view(batch, (height + 1) // 2, (width + 1) // 2, 4 * channels)
        return F.linear(F.layer_norm(patches, gain.shape, gain, bias, norm.eps), reduction)


def convert(module: nn.Module) -> nn.Module:
    """Wraps the blocks and the patch merging of a Swin (version 1). Load any weights first."""
    for name, child in module.named_children():
        if type(child) is tv.SwinTransformerBlock:
            setattr(module, name, Block(child))
        elif type(child) is tv.PatchMerging:
            setattr(module, name, PatchMerging(child))
        else:
            convert(child)
    return module


if __name__ == "__main__":
    device = default_device()
    images = torch.randn(128 if device == "cuda" else 4, 3, 224, 224, device=device)
    compare_steps("Swin-T", tv.swin_t(), convert(tv.swin_t()), images)
