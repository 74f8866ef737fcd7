"""Training-step times of whole models, with plain PyTorch moves and with tensormove."""

import math
import multiprocessing
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from types import ModuleType

import torch
import torch._inductor.config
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
_TURNS = 2
_UNTIMED = math.nan, math.nan

_train: _timing.Trainer  # a worker's


@dataclass
class Step:
    name: str
    mode: str
    before_seconds: float
    after_seconds: float
    before_gpu_seconds: float
    after_gpu_seconds: float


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
    print(f"{'ms per step':30}{'batch':>6}{'before':>9}{'after':>9}{'GPU busy':>17}")
    names = [name for name in _MODELS if re.search(options.filter, name)]
    # Compiling takes minutes, so on a GPU the models of a mode do it side by side.
    rounds = [names] if options.device == "cuda" else [[name] for name in names]
    return [
        step
        for mode in options.modes
        for together in rounds
        for step in _compare(together, mode, options)
    ]


def _compare(names: Sequence[str], mode: str, options: Namespace) -> Iterator[Step]:
    """Readies each model in a process of its own, and then times them one at a time."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {
            (name, ours): stack.enter_context(ProcessPoolExecutor(1, context))
            for name in names
            for ours in (False, True)
        }
        jobs = {key: worker.submit(_ready, *key, mode, options) for key, worker in workers.items()}
        ready = {key: job.result() for key, job in jobs.items()}
        for name in names:
            keys = [(name, ours) for ours in (False, True)]
            turns = [
                [workers[key].submit(_time).result() if ready[key] else _UNTIMED for key in keys]
                for _ in range(_TURNS)
            ]
            before, after = (min(times) for times in zip(*turns, strict=True))
            walls = f"{before[0] * 1e3:9.1f}{after[0] * 1e3:9.1f}{before[0] / after[0]:7.2f}x"
            busy = f"{before[1] * 1e3:9.1f}{after[1] * 1e3:9.1f}" * (options.device == "cuda")
            print(f"{name:21}{mode:9}{_batch(mode, options):6}{walls}{busy}", flush=True)
            yield Step(name, mode, before[0], after[0], before[1], after[1])


def _batch(mode: str, options: Namespace) -> int:
    usual = tsm.SEGMENTS if options.device == "cpu" else 64 if mode == "varying" else 128
    return options.batch or usual


def _ready(name: str, ours: bool, mode: str, options: Namespace) -> bool:
    """Builds this worker's model and takes a first step. False if the plain one cannot compile."""
    global _train
    torch.set_num_threads(options.threads)
    model = _MODELS[name](ours)
    model.to(options.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if mode != "eager":
        torch._dynamo.config.recompile_limit = 64  # the blocks of all stages share their code
        torch._inductor.config.compile_threads = 2
        for block in _blocks(model):
            spatial = [2, 3] if isinstance(block, Bottleneck) else [1, 2]
            block.forward = _compiled(block.forward, spatial if mode == "varying" else [])
    shapes = [(_batch(mode, options), side, side, 3) for side in _SIDES[mode]]
    images = [torch.randn(shape, device=options.device).permute(0, 3, 1, 2) for shape in shapes]
    _train = _timing.Trainer(model, images)
    try:
        _train()
    except BackendCompilerFailed as error:
        if ours:
            raise RuntimeError(str(error)) from None
        print(f"{name} does not compile without tensormove: {str(error)[:80]}")
        return False
    finally:
        torch.cuda.empty_cache()
    return True


def _time() -> tuple[float, float]:
    """The wall time of a step, and how long the GPU is busy in it."""
    wall = _train.seconds()
    if _train.device != "cuda":
        return wall, 0
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        _train()
        torch.cuda.synchronize()
    torch.cuda.empty_cache()
    busy = sum(event.device_time_total for event in profile.key_averages())
    return wall, busy / 1e6 / len(_train.batches)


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
