"""Which indices each rank holds, and how slices travel between ranks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from .. import _private

# A rank's index on some of the mesh's axes, as {mesh axis: index}.
Place = dict[int, int]


class Span(NamedTuple):
    place: Place
    start: int
    stop: int


def spans(size: int, mesh: DeviceMesh, mesh_dims: Sequence[int]) -> list[Span]:
    """The shards of an axis: `torch.chunk` by each mesh axis in turn, so the last may be empty."""
    result = [Span({}, 0, int(size))]
    for mesh_dim in mesh_dims:
        count, parts = mesh.size(mesh_dim), []
        for place, start, stop in result:
            step = -((start - stop) // count)
            edges = [min(start + k * step, stop) for k in range(count + 1)]
            parts += [Span(place | {mesh_dim: k}, *edges[k : k + 2]) for k in range(count)]
        result = parts
    return result


def is_here(place: Place, mesh: DeviceMesh) -> bool:
    coordinate = mesh.get_coordinate()
    return coordinate is not None and all(coordinate[dim] == k for dim, k in place.items())


class Parcel(NamedTuple):
    """A box that goes from one shard to another, with local slices by tensor axis."""

    source: Place
    target: Place
    read: dict[int, slice]
    write: dict[int, slice]


def cut(tensor: Tensor, slices: dict[int, slice]) -> Tensor:
    return tensor[tuple(slices.get(axis, slice(None)) for axis in range(tensor.ndim))]


def deliver(
    parcels: list[Parcel], mesh: DeviceMesh, pack: Callable[[Parcel], Tensor], result: Tensor
) -> None:
    """Writes into `result` the parcels that come to this rank from others.

    Every rank lists all parcels, in the same order. They travel along one mesh axis at a time, as
    a mesh has a process group for each axis but none for a diagonal.
    """
    parcels = [parcel for parcel in parcels if parcel.source != parcel.target]
    places = [parcel.source for parcel in parcels]
    held = {i: pack(parcel) for i, parcel in enumerate(parcels) if is_here(parcel.source, mesh)}

    def shape(i: int) -> list[int]:
        read = parcels[i].read
        return [
            read[d].stop - read[d].start if d in read else n for d, n in enumerate(result.shape)
        ]

    def byte_counts(queues: list[list[int]]) -> list[int]:
        return [sum(math.prod(shape(i)) for i in queue) * result.itemsize for queue in queues]

    for dim in range(mesh.ndim):
        movers = [
            i for i, place in enumerate(places) if place.get(dim) != parcels[i].target.get(dim)
        ]
        if not movers:
            continue
        outgoing: list[list[int]] = [[] for _ in range(mesh.size(dim))]
        incoming: list[list[int]] = [[] for _ in range(mesh.size(dim))]
        for i in movers:
            before, places[i] = places[i], places[i] | {dim: parcels[i].target[dim]}
            if is_here(before, mesh):
                outgoing[places[i][dim]].append(i)
            if is_here(places[i], mesh):
                incoming[before[dim]].append(i)

        pieces = [held.pop(i).flatten() for queue in outgoing for i in queue]
        # As bytes, since the backends do not carry every dtype.
        sent = torch.cat([result.new_empty(0), *pieces]).view(torch.uint8)
        received = _private.all_to_all(
            sent, byte_counts(incoming), byte_counts(outgoing), mesh, dim
        )
        arrivals = [i for queue in incoming for i in queue]
        if arrivals:
            flat = received.view(result.dtype).split([math.prod(shape(i)) for i in arrivals])
            held |= {i: piece.view(shape(i)) for i, piece in zip(arrivals, flat, strict=True)}

    for i, piece in held.items():
        cut(result, parcels[i].write).copy_(piece)
