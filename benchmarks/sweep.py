"""A seeded sweep over random calls, to find the shapes that nobody tuned for."""

import math
import re
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.draw import draw
from benchmarks.measure import Result, measure
from benchmarks.rows import TWO_PASS

# Smaller calls are bound by launch costs and caches, so they are only compared with eager.
_COUNTED_BYTES = {"cuda": 64_000_000, "cpu": 8_000_000}
_LARGEST_MB = {"cuda": 4096, "cpu": 256}
_NOISE = 1.1
# One pass in place needs either the whole slab or the piece that wraps to fit in scratch.
_SLAB_BYTES, _WRAP_BYTES = 16 << 20, 4 << 20


def run(options: Namespace) -> list[Result]:
    counted = _COUNTED_BYTES[options.device]
    largest = int((options.largest_mb or _LARGEST_MB[options.device]) * 2**20)
    deadline = time.monotonic() + options.seconds
    results = []
    for index in options.only or range(options.count):
        case = draw(options.seed, index, counted, largest)
        if time.monotonic() > deadline:
            print(f"out of time before call {index}")
            break
        if re.search(options.filter, str(case)):
            case = replace(case, group=TWO_PASS if _takes_two_passes(case) else "")
            results.append(
                measure(case, options.device, options.isa, with_eager=True, roof_from_bytes=counted)
            )
    print(f"seed {options.seed}: {len(results)} calls; tensors read dtype[shape]:[strides]+offset")
    _report([r for r in results if r.seconds and not _moves_nothing(r)], options.worst)
    return results


def _moves_nothing(result: Result) -> bool:
    """As a roll in place by a whole turn, whose share would be many times the roof."""
    return result.op.endswith("_") and result.kernels == "none"


def _takes_two_passes(case: Case) -> bool:
    if case.op not in ("roll_", "shift_"):
        return False
    x, shifts, *dims = case.args
    extents = [x.shape[dim] for dim in dims[0]] if dims else [math.prod(x.shape)]
    if math.prod(extents) * x.dtype.itemsize <= _SLAB_BYTES:
        return False
    shift = (shifts[0] if dims else shifts) % extents[0]
    return len(extents) > 1 or min(shift, extents[0] - shift) * x.dtype.itemsize > _WRAP_BYTES


def _report(results: Sequence[Result], worst: int) -> None:
    large = sorted((r for r in results if "roof" in r.seconds), key=Result.share)
    if counted := [r for r in large if r.group != TWO_PASS]:
        fifth = counted[len(counted) // 20].share()
        print(f"% of the roof (calls): geometric mean {_mean(counted)}, 5th percentile {fifth:.0%}")
        for key in ("op", "kernels"):
            groups = defaultdict(list)
            for result in counted:
                groups[getattr(result, key)].append(result)
            print(
                f"by {key}:", ", ".join(f"{name} {_mean(groups[name])}" for name in sorted(groups))
            )
    _list("worst", counted, worst)
    _list("two passes in place", [r for r in large if r.group == TWO_PASS], worst // 4)
    slower = [r for r in results if r.lead("eager") * _NOISE < 1]
    if results:
        lead = geometric_mean(r.lead("eager") for r in results)
        print(f"\nlead over eager {lead:.2f}x; {len(slower)} calls are slower beyond noise")
    _list("slower than eager", sorted(slower, key=lambda r: r.lead("eager")), worst // 2)


def _mean(results: Sequence[Result]) -> str:
    return f"{geometric_mean(r.share() for r in results) * 100:.1f} ({len(results)})"


def _list(title: str, results: Sequence[Result], limit: int) -> None:
    if results:
        print(f"\n{title}, of {len(results)}: share, lead over eager, size, kernel, call")
    for r in results[:limit]:
        pace = (
            f"{r.share():.0%}" if "roof" in r.seconds else f"{r.seconds['tensormove'] * 1e6:.1f}us"
        )
        size = f"{r.moved_bytes / 1e6:.4g}MB"
        print(f"{r.name} {pace} {r.lead('eager'):.2f}x {size} {r.kernels} {r.call}")
