"""A long sequence split over ranks along time. A token shift sends one token per rank.

torchrun --nproc-per-node 4 --master-addr 127.0.0.1 examples/sharded.py
"""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Shard, distribute_tensor, init_device_mesh

import tensormove


def token_mix(x: torch.Tensor) -> torch.Tensor:
    """RWKV's blend of each token with the one before it. The same code serves both cases."""
    return 0.75 * x + 0.25 * tensormove.shift(x, 1, 1)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(0)
    whole = torch.randn(2, 1024, 64, requires_grad=True)
    sharded = distribute_tensor(whole.detach(), mesh, [Shard(1)]).requires_grad_()

    wanted, mixed = token_mix(whole), token_mix(sharded)
    wanted.square().sum().backward()
    mixed.square().sum().backward()

    assert isinstance(mixed, DTensor) and isinstance(sharded.grad, DTensor)
    torch.testing.assert_close(mixed.full_tensor(), wanted)
    torch.testing.assert_close(sharded.grad.full_tensor(), whole.grad)
    if dist.get_rank() == 0:
        print(f"{mesh.size()} ranks, {mixed.placements}: output and gradient match one process")
    dist.barrier()
    dist.destroy_process_group()
    # PyTorch still refers to the group, so its threads live on. One that frees a tensor while the
    # interpreter shuts down aborts the process, so leave without that shutdown.
    sys.stdout.flush()
    os._exit(0)
