"""Where each tensor of a call must lie for every rank to work on its own shard."""

from typing import Any

from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from .._records import Arguments, Record, first, tensors
from .axes import Free, free_axes
from .exchange import Exchange, Sharded, exchange_for, net_shifts
from .shards import spans


def placements_of(tensor: Tensor, mesh: DeviceMesh) -> tuple[Placement, ...]:
    """A plain tensor counts as replicated."""
    return tensor.placements if isinstance(tensor, DTensor) else (Replicate(),) * mesh.ndim


class Plan:
    """Decides for each mesh axis whether it stays sharded, and so where every tensor must be."""

    def __init__(
        self, record: Record, arguments: Arguments, model: Tensor, mesh: DeviceMesh
    ) -> None:
        self.record, self.arguments, self.model, self.mesh = record, arguments, model, mesh
        self.free: dict[int, Free] = {}  # by mesh axis
        self.kept: dict[int, Placement] = {}  # by mesh axis: placements that the result inherits
        self.sharded: Sharded = {}
        self.exchange: Exchange | None = None

        placements = placements_of(first(arguments), mesh)
        by_axis: Sharded = {}
        for mesh_dim, placement in enumerate(placements):
            # Subclasses, such as strided shards, lay their data out otherwise.
            if type(placement) is Shard:
                by_axis.setdefault(placement.dim, []).append(mesh_dim)
            elif type(placement) is Partial and self._only_moves():
                self.kept[mesh_dim] = placement
        candidates = {free.axis: free for free in free_axes(record, arguments, model)}
        for axis, mesh_dims in by_axis.items():
            if axis in candidates and self._cuts_alike(candidates[axis], mesh_dims):
                self.free |= dict.fromkeys(mesh_dims, candidates[axis])
            elif exchange := exchange_for(record, arguments, axis):
                self.exchange, self.sharded[axis] = exchange, mesh_dims
                self.kept |= dict.fromkeys(mesh_dims, Shard(axis))
            elif self._stays_put(axis, mesh_dims):
                self.kept |= dict.fromkeys(mesh_dims, Shard(axis))

    def _only_moves(self) -> bool:
        """Whether the call commutes with a pending reduction over the data."""
        data, *others = tensors(self.arguments)
        adds = self.record.name.startswith("shift_append") or self.arguments.get("fill_value")
        computes = any(tensor.is_floating_point() for tensor in others)
        return not (adds or computes) and self.model.dtype == data.dtype

    def _stays_put(self, axis: int, mesh_dims: list[int]) -> bool:
        """Whether one rank holds the whole axis, or an in-place shift is 0 along it."""
        if self.record.name not in ("roll_inplace", "shift_inplace"):
            return False
        if all(self.mesh.size(mesh_dim) == 1 for mesh_dim in mesh_dims):
            return True
        return bool(self.arguments["dims"]) and net_shifts(self.record, self.arguments)[axis] == 0

    def _cuts_alike(self, free: Free, mesh_dims: list[int]) -> bool:
        """Whether the data and the result are cut between the same whole units."""
        if free.units is None:
            return True
        sizes = (first(self.arguments).shape[free.axis], self.model.shape[free.axes["result"]])
        if 0 in sizes:
            return False
        data, result = (
            [divmod(span.stop * free.units, size) for span in spans(size, self.mesh, mesh_dims)]
            for size in sizes
        )
        return data == result and not any(remainder for _, remainder in data)

    def placements(
        self, name: str, index: int = 0, absent: Placement | None = None
    ) -> list[Placement]:
        """Those of tensor `name`; `absent`, or replicated, where it lacks a free axis."""
        is_data = name in ("result", self.record.data_name)
        result: list[Placement] = [Replicate()] * self.mesh.ndim
        for mesh_dim, placement in self.kept.items() if is_data else ():
            result[mesh_dim] = placement
        for mesh_dim, free in self.free.items():
            axis = free.axes.get(name)
            axis = axis[index] if isinstance(axis, list) else axis
            result[mesh_dim] = absent or Replicate() if axis is None else Shard(axis)
        return result

    def localize(self, name: str, value: Any, index: int = 0) -> Any:
        if isinstance(value, (list, tuple)):
            return [self.localize(name, entry, k) for k, entry in enumerate(value)]
        if not isinstance(value, Tensor):
            return value
        wanted = self.placements(name, index)
        if list(placements_of(value, self.mesh)) != wanted:
            if not isinstance(value, DTensor):
                value = DTensor.from_local(value, self.mesh, placements_of(value, self.mesh))
            value = value.detach().redistribute(placements=wanted)
        return value.to_local() if isinstance(value, DTensor) else value
