"""The output step of a diffusers transformer block: tokens to an image, plus the residual."""

import torch
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from torch import Tensor, nn

import tensormove
from tensormove._timing import compare_steps, default_device


class FusedTransformer(Transformer2DModel):
    """Takes the same configuration and weights. The result is laid out like the block's input."""

    def _get_output_for_continuous_inputs(
        self,
        hidden_states: Tensor,
        residual: Tensor,
        batch_size: int,
        height: int,
        width: int,
        inner_dim: int,
    ) -> Tensor:
        if self.use_linear_projection:
            return tensormove.seqlen2spatial(self.proj_out(hidden_states), residual=residual)
        # Here a convolution stands between the move and the add.
        image = tensormove.seqlen2spatial(hidden_states, size=(height, width))
        return self.proj_out(image) + residual


class Block(nn.Module):
    """A block of Stable Diffusion's UNet, from image to image."""

    def __init__(self, kind: type[nn.Module], heads: int = 5, linear: bool = True) -> None:
        super().__init__()
        self.transformer = kind(
            num_attention_heads=heads,
            attention_head_dim=64,
            in_channels=64 * heads,
            use_linear_projection=linear,
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.transformer(image).sample


if __name__ == "__main__":
    device = default_device()
    latents = torch.randn(64 if device == "cuda" else 2, 320, 32, 32, device=device)
    compare_steps("diffusers block", Block(Transformer2DModel), Block(FusedTransformer), latents)
