"""A shift along a sharded axis, over gloo on loopback: the bytes sent, and the time."""

import os
import re
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

import tensormove
from tensormove import _timing

_SHAPE, _AXIS, _SHIFT = (4, 1024, 1024), 1, 3


@dataclass
class Exchange:
    name: str
    sent_bytes: int  # by all ranks, gloo's headers included
    seconds: float


def run(options: Namespace) -> list[Exchange]:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    replies = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_rank, (options.ranks, folder, replies), options.ranks)
    results = replies.get()
    crossing = options.ranks * _SHIFT * _SHAPE[0] * _SHAPE[2] * 4
    print(f"float32 {_SHAPE}, axis {_AXIS} over {options.ranks} ranks of 1 thread, shift {_SHIFT}")
    print(f"{'':20}{'bytes sent':>12}{'ms':>8}\n{'crossing slices':20}{crossing:12,}")
    for result in results:
        print(f"{result.name:20}{result.sent_bytes:12,}{result.seconds * 1e3:8.2f}")
    return results


def _bytes_written() -> int:
    """The operating system's own count, which covers gloo's sockets."""
    return int(re.findall(r"wchar: (\d+)", Path("/proc/self/io").read_text())[0])


def _rank(rank: int, ranks: int, folder: str, replies: Any) -> None:
    torch.set_num_threads(1)
    _timing.prepare("cpu")
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    whole = torch.rand(_SHAPE, generator=torch.Generator().manual_seed(0))
    x = distribute_tensor(whole, init_device_mesh("cpu", (ranks,)), [Shard(_AXIS)])
    results = []
    rolls: dict[str, Any] = {"tensormove.roll": tensormove.roll, "torch.roll": torch.roll}
    for name, roll in rolls.items():
        call = partial(roll, x, _SHIFT, _AXIS)
        try:
            first = call()
        except NotImplementedError:  # torch 2.11 cannot roll a DTensor
            continue
        if not torch.equal(first.full_tensor(), torch.roll(whole, _SHIFT, _AXIS)):
            raise AssertionError(f"{name} gave a wrong result")
        dist.barrier()
        start = _bytes_written()
        call()
        sent = torch.tensor(_bytes_written() - start)
        dist.all_reduce(sent)
        results.append(Exchange(name, int(sent), _timing.wall_seconds(call, "cpu", repeats=5)))
    if rank == 0:
        replies.put(results)
    dist.barrier()
    os._exit(0)  # gloo's threads can abort a process while its interpreter shuts down
