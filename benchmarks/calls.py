"""Wall time of a call on a tiny tensor, where only the overhead counts."""

import re
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import tensormove
from tensormove import _selfcheck, _timing

_REPEATS = 1000


@dataclass
class Overhead:
    name: str
    python_seconds: float
    script_seconds: float


def run(options: Namespace) -> list[Overhead]:
    samples = _selfcheck.small_calls(options.device)
    image = samples["roll"][0]
    calls = {
        "torch.neg": ("torch.neg", (image,)),
        "torch.roll": ("torch.roll", (image, 1, 2)),
        "torch.roll, two axes": ("torch.roll", (image, (1, 1), (2, 3))),
        "roll, two axes": ("tensormove.roll", (image, (1, 1), (2, 3))),
    }
    calls |= {op: (f"tensormove.{op}", args) for op, args in samples.items()}
    print(f"{'us per call':22}{'Python':>8}{'TorchScript':>13}")
    results = []
    for name, (function, args) in calls.items():
        if name.startswith("torch.") or re.search(options.filter, name):
            python, script = _time(function, args, options.device)
            print(f"{name:22}{python * 1e6:8.2f}{script * 1e6:13.2f}")
            results.append(Overhead(name, python, script))
    return results


def _time(function: str, args: Sequence[Any], device: str) -> tuple[float, float]:
    """Times the same source line, run by Python and by TorchScript (entered from Python)."""
    tensors = {f"x{at}": arg for at, arg in enumerate(args) if isinstance(arg, Tensor)}
    words = (f"x{at}" if isinstance(arg, Tensor) else repr(arg) for at, arg in enumerate(args))
    line, names = f"{function}({', '.join(words)})", ", ".join(tensors)
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
        unit = torch.jit.CompilationUnit(f"def f({names}):\n  return {line}\n", _frames_up=1)
    scope = {"torch": torch, "tensormove": tensormove, "f": unit.f, **tensors}
    python, script = (eval(f"lambda: {source}", scope) for source in (line, f"f({names})"))
    return (
        _timing.wall_seconds(python, device, _REPEATS),
        _timing.wall_seconds(script, device, _REPEATS),
    )
