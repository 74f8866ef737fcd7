"""The ops on DTensors. Importing this registers the rules, and imports torch.distributed.

The rules run below autograd, so a gradient is the adjoint op under the same rule, to any order.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement

from .._records import RECORDS, Arguments, Record, first, map_leaves, tensors
from .plan import Plan, placements_of


def _on_meta(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def _common_mesh(record: Record, arguments: Arguments) -> DeviceMesh:
    operands = tensors(arguments)
    mesh, *others = (tensor.device_mesh for tensor in operands if isinstance(tensor, DTensor))
    if any(other != mesh for other in others):
        raise ValueError(f"{record.public_name}: got DTensors on different meshes, expected one")
    for tensor in operands:
        written = record.inplace and tensor is first(arguments)
        differentiated = tensor.requires_grad and torch.is_grad_enabled()
        if not isinstance(tensor, DTensor) and (written or differentiated):
            raise TypeError(
                f"{record.public_name}: got a plain tensor of shape {list(tensor.shape)} beside "
                "DTensors, expected a DTensor, since it is written or needs a gradient"
            )
    return mesh


def _as_dtensor(
    local: Tensor, model: Tensor, mesh: DeviceMesh, placements: list[Placement]
) -> DTensor:
    if model.is_contiguous():  # a later view is checked against the global strides only
        local = local.contiguous()
    return DTensor.from_local(local, mesh, placements, shape=model.shape, stride=model.stride())


def _run(record: Record, arguments: Arguments, mesh: DeviceMesh) -> Any:
    # Every rank checks the global call, so a bad one raises everywhere before any communication.
    models = record.op(**map_leaves(_on_meta, arguments))
    data = first(arguments)
    model = data if models is None else models[0] if isinstance(models, tuple) else models
    plan = Plan(record, arguments, model, mesh)
    if record.inplace and list(placements_of(data, mesh)) != plan.placements(record.data_name):
        raise ValueError(
            f"{record.public_name}: cannot work in place on a DTensor of shape {list(data.shape)} "
            f"with placements {placements_of(data, mesh)}, expected no sharded axis to move and no "
            "pending reduction; use the copying op, or redistribute first"
        )

    local = {name: plan.localize(name, value) for name, value in arguments.items()}
    if mesh.get_coordinate() is None:  # this rank holds nothing
        nothing = first(local).new_empty(0, dtype=model.dtype)
        results: Any = [nothing] * len(models) if isinstance(models, tuple) else nothing
    elif plan.exchange is not None:
        results = plan.exchange(record, arguments, first(local), mesh, plan.sharded)
    else:
        results = record.op(**local)
    if record.inplace:
        return None
    if isinstance(results, Tensor):
        return _as_dtensor(results, model, mesh, plan.placements("result"))
    # The gradients of temporal_interlace. Those of offset and weight are sums over the other axes.
    names = ("result", "offset", "weight")
    return tuple(
        _as_dtensor(result, model, mesh, plan.placements(name, absent=Partial()))
        for name, result, model in zip(names, results, models, strict=True)
    )


def _rule(record: Record, _class: Any, _op: Any, _types: Any, args: Any, kwargs: Any) -> Any:
    arguments = record.bind(args, kwargs or {})
    mesh = _common_mesh(record, arguments)
    with torch.no_grad():
        return _run(record, arguments, mesh)


_rules = torch.library.Library("tensormove", "FRAGMENT")
for _record in RECORDS.values():
    torch.library.register_torch_dispatch(_record.op, DTensor, partial(_rule, _record), lib=_rules)
