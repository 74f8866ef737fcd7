"""Every kind of kernel, just under and just over 2^30, 2^31 and 2^32 elements. Run with `--large`.

The inputs repeat with a prime period, so the oracle needs only one period, while an offset that
wraps at a power of two still lands on different values.
"""

import math
import re
from pathlib import Path

import pytest
import torch
from support import oracle
from support.checks import COPYING_KERNELS

import tensormove
from tensormove import _tuning

pytestmark = [
    pytest.mark.large,
    pytest.mark.parametrize("side", ["under", "over"]),
    pytest.mark.parametrize("limit", [2**30, 2**31, 2**32], ids=["2^30", "2^31", "2^32"]),
]

PERIOD = 7


def _require(nbytes, device):
    if device == "cuda":
        torch.cuda.empty_cache()
        free, _ = torch.cuda.mem_get_info()
    else:
        free = 1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    if free < nbytes + 2**31:
        pytest.skip(f"needs {nbytes / 2**30 + 2:.0f} GiB of free memory")


def _count(limit, side, unit=1):
    """How many units of this many elements come closest to the limit, on the given side."""
    return (limit - 1) // unit if side == "under" else limit // unit + 1


def _repeated(period, count):
    result = period.new_empty(count, *period.shape[1:])
    for part in result.split(len(period)):
        part.copy_(period[: len(part)])
    return result


def _assert_repeats(result, period):
    wrong = [(part != period[: len(part)]).any() for part in result.split(len(period))]
    assert not torch.stack(wrong).nonzero().flatten().tolist()


# The kernel, the shape of one sample, and the call on a batch of samples.
BATCHED = {
    "runs": ("runs", (101, 10_007), lambda ops, x: ops.roll(x, (3, -777), (1, 2))),
    "runs-fill": ("runs", (101, 10_007), lambda ops, x: ops.shift(x, (3, -777), (1, 2), 9)),
    "slabs": ("slabs", (36, 150, 190), lambda ops, x: ops.pixel_shuffle(x, 2)),
    "tiles": ("tiles", (333, 55, 57), lambda ops, x: ops.spatial2seqlen(x)),
    "squares": ("squares", (336, 48, 57), lambda ops, x: ops.spatial2seqlen(x)),
    "hold": ("hold", (1009, 1013), lambda ops, x: ops.roll_(x, 37, 2)),
}


STAND_INS = {("slabs", "cuda"): "gather", ("squares", "cpu"): "tiles"}


@pytest.mark.parametrize("case", BATCHED)
def test_many_samples(case, limit, side, device):
    kernel, shape, run = BATCHED[case]
    _require(limit * (1 if kernel == "hold" else 2), device)
    period = torch.randint(256, (PERIOD, *shape), dtype=torch.uint8)
    x = _repeated(period.to(device), _count(limit, side, math.prod(shape)))
    kernel = STAND_INS.get((kernel, device), kernel)
    with _tuning.tuned(kernel=None if kernel == "hold" else kernel) as ran:
        result = run(tensormove, x)
        assert kernel in ran()
    _assert_repeats(result, run(oracle, period).to(device))


@pytest.mark.parametrize(
    ("name", "fraction", "kernel"),
    [("roll", 0.6, "runs"), ("roll_", 1e-5, "slide"), ("roll_", 0.4, None)],
)
def test_one_long_row(name, fraction, kernel, limit, side, device):
    _require(limit * (2 if name == "roll" else 1), device)
    length = _count(limit, side) + (20 if side == "over" else 0)
    amount = int(length * fraction)
    period = torch.randint(256, (8_000_009,), dtype=torch.uint8, device=device)
    x = _repeated(period, length)
    with _tuning.tuned() as ran:
        result = getattr(tensormove, name)(x, amount)
        assert kernel is None or kernel in ran()
    _assert_repeats(result[amount:], period)
    _assert_repeats(result[:amount], period.roll(-((length - amount) % len(period))))


def test_a_small_view_that_spans_far(limit, side, device):
    _require(limit, device)
    rows, width = 5, 1000
    step = _count(limit - width, side, rows - 1)
    storage = torch.empty(step * (rows - 1) + width, dtype=torch.uint8, device=device)
    view = storage.as_strided((rows, width), (step, 1))
    values = torch.randint(256, (rows, width), dtype=torch.uint8, device=device)
    expected = values.roll((2, 7), (0, 1))
    for kernel in COPYING_KERNELS[device]:
        with _tuning.tuned(kernel=kernel):
            assert torch.equal(tensormove.roll(view.copy_(values), (2, 7), (0, 1)), expected)
            assert torch.equal(tensormove.spatial2seqlen(view[None])[0], values.t())
            assert torch.equal(tensormove.roll(values, (2, 7), (0, 1), out=view), expected)
    assert torch.equal(tensormove.roll_(view.copy_(values), (2, 7), (0, 1)), expected)


@pytest.mark.parametrize("channels", [3, 8])
def test_arithmetic(channels, limit, side, device):
    _require(limit * 6, device)
    shape = (400, 848, channels)
    period = torch.randint(-99, 100, (PERIOD, *shape)).half()
    x = _repeated(period.to(device), _count(limit, side, math.prod(shape)))

    def run(ops, x):
        return ops.window_merge(x.view(-1, 8, 8, channels), shape[:2], 3, residual=x)

    _assert_repeats(run(tensormove, x), run(oracle, period).to(device))


def test_interlace(limit, side, device):
    _require(limit * 4, device)
    shape = (8, 12, 10_007)
    count = _count(limit, side, math.prod(shape))
    # Small integers and halves, so that every result is exact.
    period = torch.randint(-4, 5, (PERIOD, *shape)).half()
    offsets = torch.randint(-6, 7, (PERIOD, 4)) / 2
    x, offset = (_repeated(tensor.to(device), count) for tensor in (period, offsets))
    with _tuning.tuned() as ran:
        result = tensormove.temporal_interlace(x, offset)
        assert "interlace" in ran()
    _assert_repeats(result, oracle.temporal_interlace(period, offsets).to(device))
