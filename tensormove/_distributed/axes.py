"""The axes that a call leaves alone, along which each rank can work on its own shard."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from torch import Tensor

from .._records import Arguments, Record, first


class Free(NamedTuple):
    """One such axis of the data.

    `axes` says where it lies in the other arguments (one entry per tensor of a list) and in the
    result; a tensor that is left out does not have it. `units` is how many indivisible parts it
    has, if not one per index.
    """

    axis: int
    axes: dict[str, Any]
    units: int | None = None


def moved_axes(arguments: Arguments) -> list[int]:
    """The axes that a roll or shift names, with repeats; all of them if it names none."""
    ndim = first(arguments).ndim
    dims = arguments.get("dims", arguments.get("dim"))
    return [dim % max(ndim, 1) for dim in dims or range(ndim)]


def _unchanged(axes: Iterable[int]) -> list[Free]:
    return [Free(axis, {"result": axis}) for axis in axes]


def _shifts(input: Tensor, **arguments: Any) -> list[Free]:
    moved = moved_axes({"input": input, **arguments})
    if "group_dim" in arguments:
        moved.append(arguments["group_dim"] % input.ndim)

    def in_table(table: Any, axis: int) -> int | None:
        varies = isinstance(table, Tensor) and axis < table.ndim and table.shape[axis] != 1
        return axis if varies else None

    tables = arguments.get("shifts", [])
    return [
        Free(axis, {"shifts": [in_table(table, axis) for table in tables], "result": axis})
        for axis in range(input.ndim)
        if axis not in moved
    ]


def _shift_append(buffer: Tensor, new: Tensor, dim: int, **_: Any) -> list[Free]:
    dim %= buffer.ndim
    return [
        Free(axis, {"new": axis - 1 if new.ndim < buffer.ndim and axis > dim else axis})
        for axis in range(buffer.ndim)
        if axis != dim
    ]


def _clips(**arguments: Any) -> list[Free]:
    data = ("input", "result")
    return [
        Free(0, dict.fromkeys((*data, "shift", "offset", "weight"), 0)),
        *(Free(axis, dict.fromkeys(data, axis)) for axis in range(3, first(arguments).ndim)),
    ]


def _temporal_shift(input: Tensor, segments: int, **_: Any) -> list[Free]:
    return [Free(0, {"result": 0}, input.shape[0] // segments), *_unchanged(range(2, input.ndim))]


def _batch_blocks(input: Tensor, block: list[int], channels_first: bool, **_: Any) -> list[Free]:
    later = range(1 + channels_first + len(block), input.ndim)
    return _unchanged([1, *later] if channels_first else later)


def _depth_blocks(**_: Any) -> list[Free]:
    return _unchanged([0])


def _pixels(input: Tensor, **_: Any) -> list[Free]:
    return _unchanged(range(input.ndim - 3))


def _windows(data: Tensor, image_ndim: int, batch: int, scale: Tensor | None) -> list[Free]:
    channels = Free(data.ndim - 1, dict.fromkeys(("residual", "result"), image_ndim - 1))
    axes = {"residual": 0, "result": 0}
    if scale is not None:
        if batch not in scale.shape:  # the samples are spread over several of its axes
            return [channels]
        axes["scale"] = list(scale.shape).index(batch)
    return [Free(0, axes, batch), channels]


def _window_partition(input: Tensor, scale: Tensor | None, **_: Any) -> list[Free]:
    return _windows(input, input.ndim, input.shape[0], scale)


def _window_merge(windows: Tensor, scale: Tensor | None, result: Tensor, **_: Any) -> list[Free]:
    return _windows(windows, result.ndim, result.shape[0], scale)


def _seqlen2spatial(residual: Tensor | None, **_: Any) -> list[Free]:
    channels = 2 if residual is not None and residual.ndim == 3 else 1
    return [
        Free(0, {"residual": 0, "result": 0}),
        Free(2, {"bias": 0, "residual": channels, "result": 1}),
    ]


def _spatial2seqlen(**_: Any) -> list[Free]:
    return [Free(0, {"result": 0}), Free(1, {"result": 2})]


# By the start of an op's name; the first match counts.
_RULES: dict[tuple[str, ...], Callable[..., list[Free]]] = {
    ("shift_append",): _shift_append,
    ("roll", "shift", "fftshift", "ifftshift", "group_shift"): _shifts,
    ("tin_shift", "temporal_interlace"): _clips,
    ("temporal_shift",): _temporal_shift,
    ("batch_to_space", "space_to_batch"): _batch_blocks,
    ("depth_to_space", "space_to_depth"): _depth_blocks,
    ("pixel",): _pixels,
    ("window_partition",): _window_partition,
    ("window_merge",): _window_merge,
    ("seqlen2spatial",): _seqlen2spatial,
    ("spatial2seqlen",): _spatial2seqlen,
}


def free_axes(record: Record, arguments: Arguments, result: Tensor) -> list[Free]:
    """For a valid call. An op with no rule leaves no axis alone, which is slow but right."""
    for prefixes, rule in _RULES.items():
        if record.name.startswith(prefixes):
            found = rule(**arguments, result=result)
            return [free._replace(axes=free.axes | {record.data_name: free.axis}) for free in found]
    return []
