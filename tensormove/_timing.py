"""Timers for `python -m tensormove`, the examples and the benchmarks."""

import ctypes
import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

Call = Callable[[], object]

# Several times the last cache level: 50 MB on an H100, 32 MB on a server CPU's core complex.
_ROTATED_BYTES = {"cuda": 600 << 20, "cpu": 256 << 20}
_SAMPLES = 7
_CALLS_PER_GRAPH = 8
_CPU_SAMPLE_SECONDS = 1e-3
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def describe(device: str) -> str:
    cpu = f"{torch.get_num_threads()}-thread CPU"
    hardware = torch.cuda.get_device_name() if device == "cuda" else cpu
    return f"{hardware}, torch {torch.__version__}"


def prepare(device: str) -> None:
    """Sets the process up for `device_seconds`. Call it before making any tensor."""
    if device == "cuda":
        # The default stream cannot be captured, and a backward runs on its forward's stream.
        torch.cuda.set_stream(torch.cuda.Stream())
    else:
        # Reusing freed memory keeps page faults out of the times.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def rotation(moved_bytes: int, device: str) -> int:
    """How many copies of a call's tensors to take turns on, so that none stays in the cache."""
    return min(math.ceil(_ROTATED_BYTES[device] / moved_bytes), 32)


def copy_roofs(moved_bytes: int, device: str) -> dict[str, list[Call]]:
    """Two plain ways to read and write `moved_bytes` in all. The faster one is the roof."""
    sources = [
        torch.ones(max(moved_bytes // 8, 1), device=device)
        for _ in range(rotation(moved_bytes, device))
    ]
    return {"clone": [x.clone for x in sources], "neg": [x.neg for x in sources]}


def device_seconds(rivals: Mapping[str, Sequence[Call]], device: str) -> dict[str, float]:
    """The median time of a call for each rival, whose calls differ only in their buffers."""
    if device == "cuda":
        return {name: _replay_seconds(calls) for name, calls in rivals.items()}
    rounds = {
        name: math.ceil(_CPU_SAMPLE_SECONDS / len(calls) / _loop_seconds(calls, device))
        for name, calls in rivals.items()
    }

    def turn(name: str) -> float:
        # An untimed round first, lest one rival pay for the dirty cache lines of the last.
        _loop_seconds(rivals[name], device)
        return _loop_seconds([*rivals[name]] * rounds[name], device)

    # The rivals take turns, so that a busy spell of the machine slows them all alike.
    samples = [{name: turn(name) for name in rivals} for _ in range(_SAMPLES)]
    return {name: statistics.median(sample[name] for sample in samples) for name in rivals}


def wall_seconds(call: Call, device: str, repeats: int, samples: int = _SAMPLES) -> float:
    """The best wall time of a call, launch overhead included, after one round to warm up."""
    return min([_loop_seconds([call] * repeats, device) for _ in range(samples + 1)][1:])


class Trainer:
    """Takes a training step on each of `batches`, under bf16 autocast on a GPU."""

    def __init__(self, model: nn.Module, batches: Sequence[Tensor]) -> None:
        self.model, self.batches, self.device = model, batches, batches[0].device.type
        self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def __call__(self) -> None:
        for batch in self.batches:
            self.optimizer.zero_grad()
            with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
                output = self.model(batch)
            output.float().square().mean().backward()
            self.optimizer.step()

    def seconds(self) -> float:
        """The mean time of one step."""
        repeats = math.ceil(3 / len(self.batches)) if self.device == "cuda" else 1
        return wall_seconds(self, self.device, repeats, samples=3) / len(self.batches)


def compare_steps(name: str, before: nn.Module, after: nn.Module, batch: Tensor) -> None:
    plain, ours = (Trainer(model.to(batch.device), [batch]).seconds() for model in (before, after))
    print(f"{name}, batch {tuple(batch.shape)} on {describe(batch.device.type)}")
    print(f"  before {plain * 1e3:.1f} ms, after {ours * 1e3:.1f} ms: {plain / ours:.2f}x")


def release_graph_memory() -> None:
    _pool_owner.cache_clear()
    torch.cuda.empty_cache()


def _loop_seconds(calls: Sequence[Call], device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for call in calls:
        call()
    synchronize()
    return (time.perf_counter() - start) / len(calls)


@functools.cache
def _pool_owner() -> torch.cuda.CUDAGraph:
    """Keeps one memory pool alive for all graphs: filling a new one takes longer than timing."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.ones(1, device="cuda")
    return graph


def _replay_seconds(calls: Sequence[Call]) -> float:
    calls[0]()
    # The allocator cannot give cached memory back during a capture, nor a live pool's at any time.
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    if cached > torch.cuda.get_device_properties().total_memory / 4:
        release_graph_memory()
    count = len(calls) * math.ceil(_CALLS_PER_GRAPH / len(calls))
    results: list[object] = [None] * len(calls)  # held, so that the outputs rotate too
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=_pool_owner().pool())
    try:
        for step in range(count):
            turn = step % len(calls)
            results[turn] = None
            results[turn] = calls[turn]()
    finally:
        graph.capture_end()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(_SAMPLES + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in pairwise(marks)) / 1e3 / count
