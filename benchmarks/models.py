"""Training-step times of whole models, with plain PyTorch moves and with tensormove."""

import math
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._dynamo.exc import BackendCompilerFailed
from torchvision.models import resnet50, swin_t
from torchvision.models.resnet import Bottleneck
from torchvision.models.swin_transformer import SwinTransformerBlock

import tensormove
from benchmarks import eager
from examples import swin, tsm
from tensormove import _timing

# Swin's last stage stays larger than one window at the varying sizes, so its shifts stay the same.
_SIDES = {"eager": [224], "compiled": [224], "varying": [256, 288, 320]}


@dataclass
class Step:
    name: str
    mode: str
    before_seconds: float
    after_seconds: float


class LeanBlock(nn.Module):
    """A Swin block with fused attention and no bias or mask, where the moves weigh the most."""

    def __init__(self, block: SwinTransformerBlock, ops: ModuleType) -> None:
        super().__init__()
        self.block, self.ops = block, ops

    def forward(self, x: Tensor) -> Tensor:
        block, attn = self.block, self.block.attn
        size = attn.window_size[0]
        shift = attn.shift_size[0] if x.shape[1] > size else 0
        windows = self.ops.window_partition(
            block.norm1(x), size, shift, dtype=swin.compute_dtype(x)
        )
        heads = F.scaled_dot_product_attention(*swin.split_heads(attn, windows))
        windows = attn.proj(heads.transpose(1, 2).reshape(windows.shape))
        scale = swin.survivors(block, windows, x.shape[0])
        x = self.ops.window_merge(windows, x.shape[1:3], shift, residual=x, scale=scale)
        return x + block.stochastic_depth(block.mlp(block.norm2(x)))


def _tsm(ours: bool) -> nn.Module:
    return tsm.add_shifts(resnet50(), tensormove.nn.TemporalShift if ours else tsm.SlicedShift)


def _swin(ours: bool) -> nn.Module:
    return swin.convert(swin_t()) if ours else swin_t()


def _lean_swin(ours: bool) -> nn.Module:
    model = _swin(ours)
    for stage in model.get_submodule("features").children():
        for name, layer in stage.named_children():
            if isinstance(layer, swin.Block):
                setattr(stage, name, LeanBlock(layer.block, tensormove))
            elif isinstance(layer, SwinTransformerBlock):
                setattr(stage, name, LeanBlock(layer, eager))
    return model


_MODELS: dict[str, Callable[[bool], nn.Module]] = {
    "tsm resnet-50": _tsm,
    "swin-t torchvision": _swin,
    "swin-t without bias": _lean_swin,
}


def run(options: Namespace) -> list[Step]:
    batch = options.batch or (128 if options.device == "cuda" else tsm.SEGMENTS)
    print(f"{f'ms per step, batch {batch}':30}{'before':>9}{'after':>9}")
    results = []
    for mode in options.modes:
        for name, build in _MODELS.items():
            if re.search(options.filter, name):
                try:
                    before = _time(build(False), mode, batch, options.device)
                except BackendCompilerFailed as error:  # Inductor fails on some plain moves
                    print(f"{name} does not compile without tensormove: {str(error)[:80]}")
                    before = math.nan
                after = _time(build(True), mode, batch, options.device)
                times = f"{before * 1e3:9.1f}{after * 1e3:9.1f}{before / after:7.2f}x"
                print(f"{name:21}{mode:9}{times}", flush=True)
                results.append(Step(name, mode, before, after))
    return results


def _time(model: nn.Module, mode: str, batch: int, device: str) -> float:
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if mode != "eager":
        torch.compiler.reset()
        torch._dynamo.config.recompile_limit = 64  # the blocks of all stages share their code
        for block in _blocks(model):
            spatial = [2, 3] if isinstance(block, Bottleneck) else [1, 2]
            block.forward = _compiled(block.forward, spatial if mode == "varying" else [])
    images = [torch.randn(batch, side, side, 3, device=device) for side in _SIDES[mode]]
    return _timing.step_seconds(model, [image.permute(0, 3, 1, 2) for image in images])


def _compiled(forward: Callable[[Tensor], Tensor], symbolic: list[int]) -> Callable[..., Tensor]:
    fast = torch.compile(forward, dynamic=False, fullgraph=True)

    def marked(x: Tensor) -> Tensor:
        torch._dynamo.maybe_mark_dynamic(x, symbolic)
        return fast(x)

    return marked


def _blocks(module: nn.Module) -> list[nn.Module]:
    if isinstance(module, Bottleneck | SwinTransformerBlock | swin.Block | LeanBlock):
        return [module]
    return [block for child in module.children() for block in _blocks(child)]
