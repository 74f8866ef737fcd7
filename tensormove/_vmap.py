"""Batching rules: every op runs once on the whole batch."""

from typing import Any

import torch
from torch import Tensor

from ._library import ops
from ._records import Arguments, Batching, Record, first, map_leaves

_AXIS_ARGUMENTS = ("dims", "dim", "group_dim")


def _batch_in_front(value: Any, dim: Any, size: int) -> Any:
    if isinstance(value, (list, tuple)) and dim is not None:
        return [_batch_in_front(*pair, size) for pair in zip(value, dim, strict=True)]
    if not isinstance(value, Tensor):
        return value
    return value.expand(size, *value.shape) if dim is None else value.movedim(dim, 0)


def _one_sample(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(
        value.shape[1:], value.stride()[1:], dtype=value.dtype, device="meta"
    )


def _run_leading(record: Record, arguments: Arguments) -> Any:
    """Leaves the batch in front, and renumbers the axes that the call names."""
    data = first(arguments)
    if data.ndim == 1:  # samples with no axes, which count as having one
        arguments[record.data_name] = data.unsqueeze(1)
        result = _run_leading(record, arguments)
        return result if result is None else result.squeeze(1)
    if record.takes_tables:  # a number in host memory has become a table
        arguments["shifts"] = [table.to(data.device) for table in arguments["shifts"]]
    if "dims" in arguments and not arguments["dims"]:
        return _roll_flat(record, **arguments)
    if arguments.get("dim", 0) is None:
        arguments["dim"] = list(range(data.ndim - 1))
    axes = {name: arguments[name] for name in _AXIS_ARGUMENTS if name in arguments}
    arguments |= map_leaves(lambda axis: axis + 1 if axis >= 0 else axis, axes)
    if record.takes_tables:
        # With its batch axis, a lone table no longer counts as one number for all axes.
        arguments["shifts"] *= len(arguments["dims"]) // len(arguments["shifts"])
    return record.op(**arguments)


def _roll_flat(record: Record, input: Tensor, shifts: list[Any], dims: Any, **rest: Any) -> Any:
    if record.inplace:
        input.copy_(ops.roll.default(input.flatten(1), shifts, [1]).reshape(input.shape))
        return None
    shifts = [s.reshape(s.shape[0]) if isinstance(s, Tensor) else s for s in shifts]
    return record.op(input.flatten(1), shifts, [1], **rest).reshape(input.shape)


def _run_merged(record: Record, arguments: Arguments, axes: dict[str, int], sample: Any) -> Any:
    """Merges the batch into axis `axes[name]` of each tensor, and splits it from each result."""
    data = first(arguments)
    size, inner = data.shape[0], record.batching is Batching.INNER
    for name, value in arguments.items():
        if name == "scale" and value is not None:
            arguments[name] = value.flatten()
        elif isinstance(value, Tensor) and name in axes:
            axis = axes[name]
            arguments[name] = value.movedim(0, axis + inner).flatten(axis, axis + 1)

    def split(result: Tensor, model: Tensor) -> Tensor:
        if size == 0:  # the merged axis has lost its length
            return result.new_empty(0, *model.shape)
        axis = axes["result"]
        length = result.shape[axis] // size
        sizes = (length, size) if inner else (size, length)
        return result.unflatten(axis, sizes).movedim(axis + inner, 0)

    if record.inplace:  # merging may have copied, so the op cannot write through it
        data.copy_(ops.temporal_shift.default(**arguments).reshape(data.shape))
        return None
    results = record.op(**arguments)
    if isinstance(results, tuple):
        return tuple(map(split, results, sample or results))
    return split(results, sample)


def _axes_to_merge(arguments: Arguments, batched: Arguments) -> dict[str, int]:
    if batched.get("bias") is not None:  # a bias per sample: the batch joins the channels
        residual = arguments["residual"]
        tokens = residual is not None and residual.ndim == 4
        return {"input": 2, "bias": 0, "residual": 2 if tokens else 1, "result": 1}
    return dict.fromkeys([*arguments, "result"], 0)


def _run_batched(record: Record, size: int, given: Arguments, batched: Arguments) -> Any:
    """`batched` has each argument's batch axis, or None. The results have theirs in front."""
    if record.inplace and first(batched) is None:
        raise RuntimeError(
            f"vmap: {record.public_name} cannot write a batch of values into a "
            "tensor that is not batched"
        )
    arguments = {n: _batch_in_front(value, batched.get(n), size) for n, value in given.items()}
    # Errors must speak of what the user's function sees, and a wider call could hide them.
    sample = record.check_example(map_leaves(_one_sample, arguments))
    if record.batching is Batching.LEADING:
        return _run_leading(record, arguments)
    axes = _axes_to_merge(arguments, batched)
    if "bias" in given and batched.get("bias") is None:
        arguments["bias"] = given["bias"]
        del axes["bias"]
    return _run_merged(record, arguments, axes, sample)


def register(library: torch.library.Library, record: Record) -> None:
    def rule(info: Any, in_dims: tuple[Any, ...], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        batched = dict(zip((p.name for p in record.parameters), in_dims, strict=False))
        result = _run_batched(record, info.batch_size, record.bind(args, kwargs), batched)
        return result, None if result is None else 0

    torch.library.register_vmap(record.op, rule, lib=library)
