"""A sliding window of attention keys: drop the oldest token and append the newest, in place."""

import os
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

import tensormove
from tensormove._timing import default_device, describe, wall_seconds


def usual(cache: Tensor, token: Tensor) -> None:
    """Keeps the cache's address, as CUDA graphs need, at the price of a second cache."""
    cache.copy_(torch.cat([cache[:, :, 1:], token], 2))


def in_place(cache: Tensor, token: Tensor) -> None:
    tensormove.shift_append_(cache, token, 2)


def peak_bytes(step: Callable[[], None], device: str) -> int:
    """The most memory that `step` holds at once, beyond what it was given."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        step()
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler's own chatter
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate((e.nbytes() for e in events if e.name() == "[memory]"), initial=0))


if __name__ == "__main__":
    device = default_device()
    batch = 8 if device == "cuda" else 2
    cache = torch.randn(batch, 32, 2048, 128, dtype=torch.bfloat16, device=device)
    token = torch.randn_like(cache[:, :, :1])
    print(f"A window of {cache.nbytes / 1e6:.0f} MB on {describe(device)}")
    for update in (usual, in_place):
        step = partial(update, cache, token)
        seconds, extra = wall_seconds(step, device, repeats=10), peak_bytes(step, device)
        print(f"  {update.__name__:9}{seconds * 1e6:8.0f} us per token,{extra / 1e6:7.1f} MB more")
