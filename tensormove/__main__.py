"""Prints what was built, checks every op, and times a few beside PyTorch on this machine."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import tensormove
from tensormove import _selfcheck, _timing, _tuning

_Move = Callable[[Tensor], Tensor]

# Each takes a float16 batch of [64, 56, 56] images: ours first, then plain PyTorch.
_RACES: dict[str, tuple[_Move, _Move]] = {
    "roll, two axes": (
        lambda x: tensormove.roll(x, (3, 3), (2, 3)),
        lambda x: torch.roll(x, (3, 3), (2, 3)),
    ),
    "roll_, in place": (
        lambda x: tensormove.roll_(x, 1, 1),
        lambda x: x.copy_(torch.roll(x, 1, 1)),
    ),
    "shift": (
        lambda x: tensormove.shift(x, 1, 1),
        lambda x: torch.nn.functional.pad(x, (0, 0, 0, 0, 1, -1)),
    ),
    "pixel_shuffle": (
        lambda x: tensormove.pixel_shuffle(x, 2),
        lambda x: torch.pixel_shuffle(x, 2),
    ),
    "spatial2seqlen": (
        tensormove.spatial2seqlen,
        lambda x: x.flatten(2).transpose(1, 2).contiguous(),
    ),
}


def _check(device: str) -> bool:
    calls = _selfcheck.small_calls(device)
    wrong = []
    for op, args in calls.items():
        wanted = _selfcheck.expected(op, *args)
        if not _selfcheck.agrees(op, getattr(tensormove, op)(*args), wanted):
            wrong.append(op)
    print(f"{len(calls) - len(wrong)} of {len(calls)} ops match the PyTorch reference")
    if wrong:
        print("WRONG:", ", ".join(wrong))
    return not wrong


def _race(device: str) -> None:
    _timing.prepare(device)
    first = torch.rand(160 if device == "cuda" else 32, 64, 56, 56, device=device).half()
    moved = 2 * first.nbytes
    batches = [first.clone() for _ in range(min(_timing.rotation(moved, device), 4))]
    roof = min(_timing.device_seconds(_timing.copy_roofs(moved, device), device).values())
    print(f"float16 {tuple(first.shape)}: a plain copy takes {roof * 1e6:.0f} us")
    print(f"  {'':16}{'tensormove':>13}{'PyTorch':>13}")
    for name, (ours, plain) in _RACES.items():
        rivals = {"ours": ours, "plain": plain}
        calls = {who: [partial(move, x) for x in batches] for who, move in rivals.items()}
        fast, slow = _timing.device_seconds(calls, device).values()
        print(f"  {name:16}{fast * 1e6:10.0f} us{slow * 1e6:10.0f} us{slow / fast:7.1f}x")


def main() -> int:
    argparse.ArgumentParser(prog="python -m tensormove", description=__doc__).parse_args()
    print(f"tensormove {tensormove.__version__}")
    print("CPU kernels:", ", ".join(_tuning.instruction_sets()))
    print("CUDA kernels:", "built" if _tuning.has_cuda() else "not built")
    right = True
    for device in dict.fromkeys(["cpu", _timing.default_device()]):
        print(f"\n{_timing.describe(device)}")
        right &= _check(device)
        _race(device)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
