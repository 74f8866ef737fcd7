"""Rolls and shifts along sharded axes: one local pass, then the slices that changed rank.

`sharded` maps each sharded axis that moves to the mesh axes that split it.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from .._library import ops
from .._records import Arguments, Record, first
from .axes import moved_axes
from .shards import Parcel, Span, cut, deliver, is_here, spans

Sharded = dict[int, list[int]]
Exchange = Callable[[Record, Arguments, Tensor, DeviceMesh, Sharded], Tensor]


def exchange_for(record: Record, arguments: Arguments, axis: int) -> Exchange | None:
    """The function that can move `axis` while it stays sharded, if there is one."""
    if record.name == "temporal_shift":
        return _temporal_shift if axis == 0 else None
    if record.name == "roll" and not arguments["dims"]:
        return _roll_flat if axis == 0 else None
    return {"roll": _roll, "fftshift": _roll, "ifftshift": _roll, "shift": _shift}.get(record.name)


def net_shifts(record: Record, arguments: Arguments) -> dict[int, int]:
    """How far each axis moves: within (-n, n) for a roll, and [-n, n] for a shift."""
    shape, axes = first(arguments).shape, moved_axes(arguments)
    amounts = arguments.get("shifts") or [shape[axis] // 2 for axis in axes]
    sign = -1 if arguments.get("reverse") or record.name == "ifftshift" else 1
    net = dict.fromkeys(axes, 0)
    for k, axis in enumerate(axes):
        total, size = net[axis] + sign * int(amounts[k % len(amounts)]), int(shape[axis])
        drops = record.name.startswith("shift")
        net[axis] = max(-size, min(total, size)) if drops else total % max(size, 1)
    return net


def _overlaps(axis: int, shards: list[Span], offsets: list[int]) -> Iterator[Parcel]:
    """Where each shard lands when it is moved by each of `offsets`."""
    for source, target, offset in product(shards, shards, offsets):
        start = max(source.start + offset, target.start)
        stop = min(source.stop + offset, target.stop)
        if start < stop:
            read = slice(start - offset - source.start, stop - offset - source.start)
            write = slice(start - target.start, stop - target.start)
            yield Parcel(source.place, target.place, {axis: read}, {axis: write})


def _boxes(per_axis: list[Iterator[Parcel]]) -> list[Parcel]:
    """Every combination of one parcel per axis."""
    return [
        Parcel(
            *(
                {k: v for part in field for k, v in part.items()}
                for field in zip(*parts, strict=True)
            )
        )
        for parts in product(*per_axis)
    ]


def _roll_shards(
    local: Tensor, net: dict[int, int], shards: dict[int, list[Span]], mesh: DeviceMesh
) -> Tensor:
    parcels = _boxes(
        [
            _overlaps(axis, row, [net[axis], net[axis] - row[-1].stop])
            for axis, row in shards.items()
        ]
    )
    # A box moves as a whole along the sharded axes, and is rolled along the others on the way.
    dims, amounts = list(net), [0 if axis in shards else net[axis] for axis in net]
    result = torch.empty_like(local)
    for parcel in parcels:
        if parcel.source == parcel.target and is_here(parcel.source, mesh):
            ops.roll.out(cut(local, parcel.read), amounts, dims, out=cut(result, parcel.write))
    deliver(parcels, mesh, lambda p: ops.roll.default(cut(local, p.read), amounts, dims), result)
    return result


def _roll(
    record: Record, arguments: Arguments, local: Tensor, mesh: DeviceMesh, sharded: Sharded
) -> Tensor:
    shape = first(arguments).shape
    shards = {axis: spans(shape[axis], mesh, mesh_dims) for axis, mesh_dims in sharded.items()}
    return _roll_shards(local, net_shifts(record, arguments), shards, mesh)


def _roll_flat(
    record: Record, arguments: Arguments, local: Tensor, mesh: DeviceMesh, sharded: Sharded
) -> Tensor:
    rows, *others = first(arguments).shape
    row = int(math.prod(others))
    shards = [Span(p, start * row, stop * row) for p, start, stop in spans(rows, mesh, sharded[0])]
    amount = int(arguments["shifts"][0]) * (-1 if arguments["reverse"] else 1)
    net = {0: amount % max(shards[-1].stop, 1)}
    return _roll_shards(local.flatten(), net, {0: shards}, mesh).view(local.shape)


def _shift(
    record: Record, arguments: Arguments, local: Tensor, mesh: DeviceMesh, sharded: Sharded
) -> Tensor:
    shape, net = first(arguments).shape, net_shifts(record, arguments)
    parcels = _boxes(
        [
            _overlaps(axis, spans(shape[axis], mesh, dims), [net[axis]])
            for axis, dims in sharded.items()
        ]
    )
    others = [0 if axis in sharded else net[axis] for axis in net]

    def pack(parcel: Parcel) -> Tensor:
        return ops.shift.default(
            cut(local, parcel.read), others, list(net), arguments["fill_value"]
        )

    result = record.op(**arguments | {"input": local})
    deliver(parcels, mesh, pack, result)
    return result


def _temporal_shift(
    record: Record, arguments: Arguments, local: Tensor, mesh: DeviceMesh, sharded: Sharded
) -> Tensor:
    frames, channels = first(arguments).shape[:2]
    segments, fold = int(arguments["segments"]), int(channels // arguments["fold_div"])
    if fold == 0:
        return local.clone()
    steps = [1, -1] if arguments["reverse"] else [-1, 1]
    shards = spans(frames, mesh, sharded[0])
    starts = {tuple(shard.place.items()): shard.start for shard in shards}
    own_start = next(shard.start for shard in shards if is_here(shard.place, mesh))

    # A shard may begin inside a clip, so shift it as one long clip and then cut the clips apart.
    result = ops.group_shift_flat.default(local, steps, [0], 1, [fold])
    parcels = []
    for k, step in enumerate(steps):
        band = {1: slice(k * fold, (k + 1) * fold)}
        blank = 0 if step == 1 else segments - 1  # the frame of each clip with nothing to read
        cut(result, band | {0: slice((blank - own_start) % segments, None, segments)}).zero_()
        for source, target, read, write in _overlaps(0, shards, [step]):
            if (starts[tuple(target.items())] + write[0].start) % segments != blank:
                parcels.append(Parcel(source, target, read | band, write | band))
    deliver(parcels, mesh, lambda parcel: cut(local, parcel.read), result)
    return result
