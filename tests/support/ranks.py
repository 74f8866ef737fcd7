"""Runs scenarios on several gloo ranks over loopback, starting the processes only once."""

import datetime
import json
import os
import sys
import traceback

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode


class Traffic(TorchDispatchMode):
    """Counts this rank's collectives, and the bytes that it hands to them."""

    def __init__(self):
        super().__init__()
        self.collectives = self.nbytes = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented  # DTensor goes first, and its local calls come back here.
        if "c10d" in func.namespace and not func.__name__.startswith(("wait", "_wrap")):
            self.collectives += 1
            self.nbytes += sum(t.nbytes for t in torch.utils._pytree.tree_leaves(args[0]))
        return func(*args, **(kwargs or {}))


def _rank_main(rank, world_size, scenarios, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo",
        init_method=f"file://{folder}/store",
        rank=rank,
        world_size=world_size,
        timeout=datetime.timedelta(seconds=60),
    )
    outcomes = {}
    for name, scenario in scenarios.items():
        torch.manual_seed(0)  # Every rank makes the same tensors.
        try:
            scenario(world_size)
            outcomes[name] = ""
        except BaseException:
            outcomes[name] = f"rank {rank}: {traceback.format_exc()}"
        (folder / f"{rank}.json").write_text(json.dumps(outcomes))
        if outcomes[name]:
            break  # The ranks may now be out of step. Leaving makes the others fail, not wait.
    else:
        dist.barrier()
    # Gloo's threads outlive destroy_process_group, and one that frees a tensor while the
    # interpreter shuts down aborts the process.
    sys.stdout.flush()
    os._exit(0)


def run_on_ranks(scenarios, world_size, folder):
    """Returns, by scenario, the ranks' tracebacks: an empty string if it passed on all."""
    torch.multiprocessing.spawn(_rank_main, (world_size, scenarios, folder), nprocs=world_size)
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(world_size)]
    return {
        name: "".join(
            outcomes.get(name, "not run, after an earlier failure\n") for outcomes in ranks
        )
        for name in scenarios
    }
