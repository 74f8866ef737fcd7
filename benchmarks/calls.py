"""Wall time of a call on a tiny tensor, where only the overhead counts."""

import ctypes
import re
import subprocess
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import tensormove
from tensormove import _selfcheck, _timing

_REPEATS = 250
_ROUNDS = 40

Timer = Callable[[], float]  # seconds per call


@dataclass
class Overhead:
    name: str
    python_seconds: float
    script_seconds: float
    c_seconds: float | None = None  # for the calls in calls.c, which allocate no result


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
    repeat = _compile_c_calls()
    timers = {
        name: (*_timers(function, args, options.device), _c_timer(repeat, name, image))
        for name, (function, args) in calls.items()
        if name.startswith("torch.") or re.search(options.filter, name)
    }
    # The calls take turns, so that a busy spell of the machine slows them all alike.
    rounds = [
        {name: [timer() for timer in each if timer] for name, each in timers.items()}
        for _ in range(_ROUNDS)
    ]
    print(f"{'us per call':22}{'Python':>12}{'TorchScript':>12}{'C':>12}")
    results = []
    for name in timers:
        best = [min(times) for times in zip(*(each[name] for each in rounds), strict=True)]
        print(f"{name:22}", *(f"{seconds * 1e6:11.2f}" for seconds in best))
        results.append(Overhead(name, *best))
    return results


def _timers(function: str, args: Sequence[Any], device: str) -> list[Timer]:
    """Times the same source line, run by Python and by TorchScript (entered from Python)."""
    tensors = {f"x{at}": arg for at, arg in enumerate(args) if isinstance(arg, Tensor)}
    words = (f"x{at}" if isinstance(arg, Tensor) else repr(arg) for at, arg in enumerate(args))
    line, names = f"{function}({', '.join(words)})", ", ".join(tensors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TorchScript is deprecated
        unit = torch.jit.CompilationUnit(f"def f({names}):\n  return {line}\n", _frames_up=1)
    scope = {"torch": torch, "tensormove": tensormove, "f": unit.f, **tensors}
    runners = (eval(f"lambda: {source}", scope) for source in (line, f"f({names})"))
    return [partial(_timing.wall_seconds, runner, device, _REPEATS, 1) for runner in runners]


def _compile_c_calls() -> Any:
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-shared", "-fPIC", f"-I{source.parents[1]}/csrc/include"]
        library = f"{folder}/calls.so"
        subprocess.run(["cc", *flags, source, tensormove.library_path(), "-o", library], check=True)
        repeat = ctypes.CDLL(library).repeat
    repeat.argtypes = [ctypes.c_char_p, ctypes.c_int, ctypes.c_bool, *[ctypes.c_void_p] * 4]
    return repeat


def _c_timer(repeat: Any, name: str, image: Tensor) -> Timer | None:
    buffers = (image, torch.zeros_like(image), image.new_empty(16 << 20, dtype=torch.uint8))
    stream = torch.cuda.current_stream().cuda_stream if image.is_cuda else None

    def calls() -> int:
        pointers = [buffer.data_ptr() for buffer in buffers]
        return repeat(name.encode(), _REPEATS, image.is_cuda, stream, *pointers)

    status = calls()
    if status > 0:
        raise RuntimeError(f"the C API refused {name} with status {status}")
    if status < 0:  # calls.c has no such call
        return None
    return lambda: _timing.wall_seconds(calls, image.device.type, 1, 1) / _REPEATS
