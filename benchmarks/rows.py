"""Named workloads from real models, as shares of the copy roof."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean

from torch import bfloat16 as bf16
from torch import complex64, int64, uint8
from torch import float16 as fp16
from torch import float32 as fp32

from benchmarks import compiled
from benchmarks.cases import Case, call, dense
from benchmarks.measure import Result, measure

FIRST, OTHER, IN_PLACE, TWO_PASS = (
    "roll, tin, batch, seqlen",
    "other copying",
    "in place",
    "two passes",
)


def workloads(divisor: int) -> list[Case]:
    """All rows, with the first axis divided by `divisor`."""

    def n(size: int) -> int:
        return size // divisor

    swin = dense(bf16, n(128), 56, 56, 96)
    flat = dense(fp32, n(2**26))
    length = flat.shape[0]
    cache = dense(bf16, n(8), 32, 2048, 128)
    clips = dense(fp32, n(16), 8, 64, 3136)
    tokens, bias = dense(fp16, n(32), 4096, 320), dense(fp16, 320)
    # fmt: off
    groups = {
        FIRST: {
            "roll swin": call("roll", swin, (-3, -3), (1, 2)),
            "roll last dim": call("roll", dense(bf16, n(8192), 8192), 1, -1),
            "roll flat": call("roll", flat, 12345),
            "roll channels_last": call(
                "roll", dense(bf16, n(64), 256, 56, 56, channels_last=True), (3, 3), (2, 3)),
            "roll uint8 images": call("roll", dense(uint8, n(512), 3, 224, 224), (5, -7), (2, 3)),
            "tin_shift 56x56": call("tin_shift", clips, dense(int64, n(16), 4).between(-1.5, 1.49)),
            "tin_shift 7x7": call(
                "tin_shift", dense(fp16, n(128), 8, 512, 49),
                dense(int64, n(128), 4).between(-1.5, 1.49)),
            "batch_to_space nhwc crop": call(
                "batch_to_space", dense(fp32, n(32), 33, 33, 1024), 2, ((0, 1), (0, 1))),
            "batch_to_space nchw": call(
                "batch_to_space", dense(bf16, n(64), 256, 64, 64), 2, channels_first=True),
            "batch_to_space rgb": call("batch_to_space", dense(uint8, n(256), 270, 480, 3), 2),
            "space_to_batch nhwc pad": call(
                "space_to_batch", dense(bf16, n(16), 65, 65, 1024), 2, ((2, 3), (2, 3))),
            "seqlen2spatial nhwc": call(
                "seqlen2spatial", tokens, bias,
                dense(fp16, n(32), 320, 64, 64, channels_last=True)),
            "seqlen2spatial nchw": call(
                "seqlen2spatial", tokens, bias, dense(fp16, n(32), 320, 64, 64)),
            "spatial2seqlen": call("spatial2seqlen", dense(fp16, n(32), 640, 64, 64)),
        },
        OTHER: {
            "fftshift 2d": call("fftshift", dense(complex64, n(16), 1024, 1024), (1, 2)),
            "fftshift 3d odd": call("fftshift", dense(fp32, n(8), 161, 161, 161), (1, 2, 3)),
            "roll per sample": call(
                "roll", dense(fp32, n(256), 160000), dense(int64, n(256)).between(0, 160000), -1),
            "shift tokens": call("shift", dense(bf16, n(16), 2048, 2048), 1, 1),
            "temporal_interlace": call(
                "temporal_interlace", clips, dense(fp32, n(16), 4).between(-1, 1),
                dense(fp32, n(16), 8, 4).between(0.5, 1.5)),
            "temporal_shift": call("temporal_shift", dense(bf16, n(64), 256, 56, 56), 8),
            "temporal_shift channels_last": call(
                "temporal_shift", dense(bf16, n(256), 1024, 14, 14, channels_last=True), 8),
            "pixel_shuffle": call("pixel_shuffle", dense(bf16, n(16), 256, 128, 128), 2),
            "pixel_shuffle channels_last": call(
                "pixel_shuffle", dense(bf16, n(16), 256, 128, 128, channels_last=True), 2),
            "window_partition swin": call("window_partition", swin, 7, 3),
            "window_partition padded": call(
                "window_partition", dense(bf16, n(8), 200, 334, 96), 7, 3),
            "window_merge residual": call(
                "window_merge", dense(bf16, n(128) * 64, 7, 7, 96), (56, 56), 3, residual=swin),
        },
        IN_PLACE: {
            "roll_ kv cache": call("roll_", cache, -1, 2),
            "roll_ last dim": call("roll_", dense(fp32, n(8192), 4096), 37, -1),
            "roll_ flat": call("roll_", flat, 12345),
            "roll_ swin": call("roll_", swin, (-3, -3), (1, 2)),
            "roll_ planes": call("roll_", dense(fp32, n(128), 512, 512), (100, -37), (1, 2)),
            "shift_append_ kv cache": call(
                "shift_append_", cache, dense(bf16, n(8), 32, 1, 128), 2),
            "temporal_shift_": call("temporal_shift_", dense(bf16, n(128), 256, 56, 56), 8, 8),
        },
        TWO_PASS: {
            "roll_ long row n/2+1": call("roll_", flat, length // 2 + 1),
            "roll_ long row n/3": call("roll_", flat, length // 3),
            "roll_ long row 2n/5": call("roll_", flat, 2 * length // 5),
            "roll_ large slab": call("roll_", dense(fp32, n(8192), 8192), (n(3000), 1001), (0, 1)),
        },
    }
    # fmt: on
    return [
        replace(case, name=name, group=group)
        for group, cases in groups.items()
        for name, case in cases.items()
    ]


def run(options: Namespace) -> list[Result]:
    full_size = options.device == "cuda" or options.fresh
    cases = [
        replace(case, backward=backward)
        for case in workloads(1 if full_size else 8)
        if re.search(options.filter, case.name) and not (options.fresh and case.in_place)
        for backward in (False, True)
        if ("backward" if backward else "forward") in options.passes
        and (case.has_backward or not backward)
    ]
    if not cases:
        raise SystemExit(f"no row matches {options.filter!r} in the chosen passes")
    with_eager = "eager" in options.peers
    results = [measure(case, options.device, options.isa, with_eager=with_eager) for case in cases]
    if peers := [peer for peer in options.peers if peer in compiled.PEERS]:
        compiled.add_peers(cases, results, peers, options.device)
    for backward in (False, True):
        if timed := [r for r in results if r.seconds and r.backward == backward]:
            _print_table("backward" if backward else "forward", timed, options.peers)
    return results


def _print_table(title: str, results: Sequence[Result], peers: Sequence[str]) -> None:
    rivals = ["tensormove", *["node"] * ("node" in results[0].seconds), *peers]
    names = "".join(f"{name:>9}" for name in ["ours", *rivals[1:]])
    print(f"\n{title + ', % of the roof':29}{'MB':>4}{'roof us':>8}{names}  kernel")
    for r in results:
        shares = "".join(
            f"{r.share(x) * 100:9.0f}" if x in r.seconds else f"{'-':>9}" for x in rivals
        )
        roof = r.seconds["roof"] * 1e6
        print(f"{r.name:29}{r.moved_bytes / 1e6:4.0f}{roof:8.0f}{shares}  {r.kernels}")
    one_pass = [r for r in results if r.group != TWO_PASS]
    groups = {r.group: [x for x in results if x.group == r.group] for r in results}
    for name, members in (groups | {"all but two passes": one_pass}).items():
        if members:
            means = "".join(f"{_mean_share(members, rival):>9}" for rival in rivals)
            worst = min(r.share() for r in members) * 100
            print(f"{'mean: ' + name:41}{means}  worst {worst:.0f}")
    for label, best_of in {"eager": ["eager"], "the best compiled": compiled.PEERS}.items():
        if raced := [r for r in one_pass if any(peer in r.seconds for peer in best_of)]:
            leads = {r.name: r.lead(*best_of) for r in raced}
            least = min(leads, key=leads.__getitem__)
            mean = geometric_mean(leads.values())
            print(f"lead over {label}: {mean:.2f}x, least {leads[least]:.2f}x ({least})")


def _mean_share(results: Sequence[Result], rival: str) -> str:
    shares = [r.share(rival) for r in results if rival in r.seconds]
    return f"{geometric_mean(shares) * 100:.1f}" if shares else "-"
