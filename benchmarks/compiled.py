"""The torch.compile peers. On a GPU, workers compile side by side and take turns on the device."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from benchmarks import eager
from benchmarks.cases import Case
from benchmarks.measure import Result, bound, ready
from tensormove import _timing

PEERS = ("static", "autotune", "symbolic")

_turn: Any  # a worker's handle on the lock that guards the device


def add_peers(
    cases: Sequence[Case], results: Sequence[Result], peers: Sequence[str], device: str
) -> None:
    context = multiprocessing.get_context("spawn")
    # On the CPU a compiler would disturb the timing beside it.
    workers = min(len(os.sched_getaffinity(0)), 16) if device == "cuda" else 1
    setup = (context.RLock(), device, torch.get_num_threads())
    with ProcessPoolExecutor(workers, context, _start_worker, setup) as pool:
        jobs = [
            (result, peer, pool.submit(_time_peer, case, peer, result.moved_bytes, device))
            for peer in sorted(peers)  # the slowest to compile comes first
            for case, result in zip(cases, results, strict=True)
            if result.seconds
        ]
        for result, peer, job in jobs:
            try:
                result.seconds[peer] = job.result()
            except Exception as error:
                result.note(peer, error)


def _start_worker(turn: Any, device: str, threads: int) -> None:
    import torch._functorch.config
    import torch._inductor.config
    from torch._inductor.runtime.benchmarking import benchmarker

    global _turn
    _turn = turn
    torch.set_num_threads(threads)
    torch._inductor.config.compile_threads = 1
    torch._functorch.config.donated_buffer = False  # each backward runs many times
    # Inductor picks launch shapes by timing them, which needs the device to itself too.
    benchmarker.benchmark_gpu = _in_turn(benchmarker.benchmark_gpu)  # type: ignore[method-assign]
    _in_turn(_timing.prepare)(device)


def _in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    def locked(*args: Any, **kwargs: Any) -> Any:
        with _turn:
            return function(*args, **kwargs)

    return locked


def _time_peer(case: Case, peer: str, moved_bytes: int, device: str) -> float:
    try:
        return _compile_and_time(case, peer, moved_bytes, device)
    except Exception as error:  # the compiler's own errors hold frames, which do not pickle
        raise RuntimeError(str(error)) from None
    finally:
        _timing.release_graph_memory()


def _compile_and_time(case: Case, peer: str, moved_bytes: int, device: str) -> float:
    torch.compiler.reset()
    mode = "max-autotune-no-cudagraphs" if peer == "autotune" else None
    move = torch.compile(bound(case, getattr(eager, case.op)), mode=mode, fullgraph=True)
    with _turn:
        copies = [case.make(device) for _ in range(_timing.rotation(moved_bytes, device))]
    if peer == "symbolic":
        for tensors in copies:
            for tensor in tensors:
                torch._dynamo.maybe_mark_dynamic(tensor, list(range(tensor.dim())))
    ready(case, move, copies[0])()
    with _turn:
        calls = [ready(case, move, tensors) for tensors in copies]
        return _timing.device_seconds({peer: calls}, device)[peer]
