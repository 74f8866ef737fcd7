"""One small call of every op, and how to tell whether a call's result is right."""

from typing import Any

import torch
from torch import Tensor

from tensormove import reference

_ARITHMETIC = ("temporal_interlace", "window_merge", "seqlen2spatial")


def small_calls(device: str) -> dict[str, tuple[Any, ...]]:
    """Positional arguments for each public op."""
    image = torch.rand(4, 8, 4, 4, device=device)
    tokens = torch.rand(4, 16, 8, device=device)
    frames = torch.tensor([[1, -1]] * 4, device=device)
    return {
        "roll": (image, 1, 2),
        "fftshift": (image, 2),
        "ifftshift": (image, 2),
        "shift": (image, 1, 2),
        "group_shift": (image, [-1, 0, 1], 2),
        "tin_shift": (image, frames),
        "temporal_interlace": (image, frames * 0.75),
        "temporal_shift": (image, 2),
        "batch_to_space": (image, 2),
        "space_to_batch": (image, 2),
        "depth_to_space": (image, 2),
        "space_to_depth": (image, 2),
        "pixel_shuffle": (image, 2),
        "pixel_unshuffle": (image, 2),
        "window_partition": (image, 4, 1),
        "window_merge": (image, [16, 8], 1),
        "seqlen2spatial": (tokens, torch.rand(8, device=device), image),
        "spatial2seqlen": (image,),
        "roll_": (image.clone(), 1, 2),
        "shift_": (image.clone(), 1, 2),
        "shift_append_": (image.clone(), torch.rand(4, 8, 1, 4, device=device), 2),
        "temporal_shift_": (image.clone(), 2),
    }


def expected(op: str, *args: Any, **kwargs: Any) -> Tensor:
    """What `op` should return, from plain PyTorch. It changes no argument."""
    return getattr(reference, op.removesuffix("_"))(*args, **kwargs)


def agrees(op: str, result: Tensor, wanted: Tensor) -> bool:
    """Pure moves must be equal. Sums may differ by their order and their last rounding."""
    if result.shape != wanted.shape or result.dtype != wanted.dtype:
        return False
    if torch.equal(result, wanted):
        return True
    if op not in _ARITHMETIC or not wanted.is_floating_point():
        return False
    tolerance = max(2 * torch.finfo(wanted.dtype).eps, 1e-3)
    largest = wanted.detach().nan_to_num(posinf=0, neginf=0).abs().max().item()
    return torch.allclose(result, wanted, rtol=tolerance, atol=tolerance * largest)
