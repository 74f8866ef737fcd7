"""Tokens to images, and back."""

import torch
from torch import Tensor

from ._common import Ints, contiguous, laid_out_as, laid_out_like, per_axis, scale_and_add


def seqlen2spatial(
    input: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    size: Ints | None = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    """Tokens [N, H * W, C] to an image [N, C, H, W], plus `bias` and `residual`."""
    image_residual = residual if residual is not None and residual.ndim > 3 else None
    spatial = per_axis(size, 2) if image_residual is None else image_residual.shape[2:]

    def as_image(tokens: Tensor) -> Tensor:
        return tokens.transpose(1, 2).unflatten(2, spatial)

    if bias is not None:
        bias = bias[(..., *[None] * len(spatial))]
    if residual is not None and image_residual is None:
        residual = as_image(residual)
    result = scale_and_add(as_image(input), bias=bias, residual=residual)

    if memory_format is not None and memory_format != torch.preserve_format:
        return laid_out_as(memory_format, result)
    if image_residual is not None:
        return laid_out_like(image_residual, result)
    if residual is None:
        return contiguous(result)
    return laid_out_as(torch.channels_last if result.ndim == 4 else torch.channels_last_3d, result)


def spatial2seqlen(input: Tensor) -> Tensor:
    """[N, C, *spatial] to contiguous [N, L, C]."""
    return contiguous(input.flatten(2).transpose(1, 2))
