"""Times tensormove beside PyTorch and a plain copy of the same bytes, the roof."""

import argparse
import dataclasses
import importlib
import json
import math
import sys
import time
from pathlib import Path

import torch

from benchmarks import compiled
from tensormove import _timing, _tuning

_ERRORS_SHOWN = 10


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.set_defaults(fresh=False)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--device", choices=["cpu", "cuda"], default=_timing.default_device())
        sub.add_argument("--threads", type=int, default=torch.get_num_threads())
        sub.add_argument("-k", "--filter", default="", metavar="REGEX", help="run what matches")
        sub.add_argument("--json", type=Path, metavar="FILE", help="write all figures here")
        return sub

    rows = command("rows", "named workloads, as shares of the roof")
    rows.add_argument(
        "--peers",
        nargs="*",
        choices=["eager", *compiled.PEERS],
        default=["eager"],
        help="all but eager are torch.compile: default, max-autotune, and with symbolic sizes",
    )
    passes = ["forward", "backward"]
    rows.add_argument("--passes", nargs="+", choices=passes, default=passes)
    rows.add_argument(
        "--fresh", action="store_true", help="CPU: full-size outputs in newly mapped memory"
    )

    command("calls", "wall time of small calls")

    sweep = command("sweep", "seeded random calls, and the worst of them")
    sweep.add_argument("--seed", type=int, default=0)
    sweep.add_argument("--count", type=int, default=300)
    sweep.add_argument("--only", type=int, nargs="+", metavar="N", help="repeat these calls")
    sweep.add_argument("--largest-mb", type=float, help="default: 4096 on CUDA, 256 on the CPU")
    sweep.add_argument("--seconds", type=float, default=math.inf, help="report after this long")
    sweep.add_argument("--worst", type=int, default=24, help="how many calls to list")
    for sub in (rows, sweep):
        sub.add_argument("--isa", choices=_tuning.instruction_sets(), help="default: the best")

    models = command("models", "training steps of TSM ResNet-50 and Swin-T")
    models.add_argument(
        "--modes",
        nargs="+",
        choices=["eager", "compiled", "varying"],
        default=["eager"],
        help="the last two compile each block, for one image size and for several",
    )
    models.add_argument(
        "--batch", type=int, help="default: 8 on the CPU; on CUDA 128, or 64 for varying"
    )

    summary = "a roll along a sharded axis, on the CPU"
    sharded = commands.add_parser("sharded", help=summary, description=summary)
    sharded.set_defaults(device="cpu", threads=1)
    sharded.add_argument("--ranks", type=int, choices=[2, 4, 8], default=4)
    sharded.add_argument("--json", type=Path, metavar="FILE", help="write all figures here")

    chart = commands.add_parser("chart", help="draw the JSON of `rows`")
    chart.add_argument("source", type=Path)
    chart.add_argument("picture", type=Path, help="a .png or .svg file to write")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    # Only the command that runs is imported, since some need torchvision or matplotlib.
    module = importlib.import_module(f"benchmarks.{options.command}")
    if options.command == "chart":
        module.draw(options.source, options.picture)
        return 0
    if options.fresh and (options.device != "cpu" or set(options.peers) - {"eager"}):
        parser.error("--fresh needs --device cpu, and takes no compiled peers")
    torch.set_num_threads(options.threads)
    if options.command in ("rows", "sweep") and not options.fresh:
        _timing.prepare(options.device)
    machine = _timing.describe(options.device)
    print(machine)
    start = time.monotonic()
    results = module.run(options)
    errors = [f"{r.name} {r.call}: {e}" for r in results for e in getattr(r, "errors", ())]
    print(
        f"\n{time.monotonic() - start:.0f} s, {len(errors)} failures",
        *errors[:_ERRORS_SHOWN],
        sep="\n",
    )
    if options.json:
        records = [dataclasses.asdict(result) for result in results]
        data = {"machine": machine, "arguments": sys.argv[1:], "results": records}
        options.json.write_text(json.dumps(data, indent=1) + "\n")
    return 1 if errors else 0
