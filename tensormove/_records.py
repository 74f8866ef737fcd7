"""What Python knows of each op that has a kernel (csrc/torch/library.cpp has the other half).

The rules for other devices, fake tensors, the compiler, vmap and DTensor all follow from these
records. They handle a call as a dict of its arguments, under the schema's names.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from . import _private, reference
from ._library import ops

Arguments = dict[str, Any]


class Batching(Enum):
    """Where an op can take one more batch axis."""

    LEADING = auto()  # in front, as it leaves alone every axis that it is not told to move
    OUTER = auto()  # merged into axis 0 of all its tensors, as the slower index
    INNER = auto()  # merged into axis 0 as the faster index, since blocks take the slower one


class Record:
    def __init__(
        self,
        name: str,
        plain: Callable[..., Tensor] | None,
        batching: Batching,
        keeps_shape: bool = False,
    ) -> None:
        """`plain` gives the result in plain PyTorch; for an in-place op, the new contents."""
        packet, _, overload = name.partition(".")
        self.name = name
        self.public_name = packet.removesuffix("inplace").removesuffix("_flat")
        self.op = getattr(getattr(ops, packet), overload or "default")
        self.parameters = _private.parameters(self.op)
        self.data_name = self.parameters[0].name
        self.takes_tables = overload == "TensorList"
        self.plain = plain
        self.batching = batching
        self.keeps_shape = keeps_shape
        self.inplace = name.endswith("_inplace")
        # Taken before a rule for fake tensors replaces it.
        self._checker = torch.library.get_kernel(self.op, "Meta")

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        given = dict(zip((parameter.name for parameter in self.parameters), args, strict=False))
        return {p.name: p.default for p in self.parameters} | given | kwargs

    def run_plain(self, arguments: Arguments) -> Tensor | None:
        assert self.plain is not None
        result = self.plain(**arguments)
        if not self.inplace:
            return result
        first(arguments).copy_(result)
        return None

    def check(self, arguments: Arguments) -> Any:
        """Runs the C checks, and returns unwritten results. All sizes must be concrete."""
        return self._checker.call_boxed(_private.NO_DISPATCH_KEYS, **arguments)

    def check_example(self, arguments: Arguments) -> Any:
        """`check` on stand-ins with the sizes seen while tracing, or None if those are unknown."""

        def stand_in(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return _private.example_value(value)
            shape, strides = (list(map(stand_in, ints)) for ints in (value.shape, value.stride()))
            return torch.empty_strided(shape, strides, dtype=value.dtype, device=value.device)

        if any(_private.example_value(symbol) is None for symbol in symbols(arguments)):
            return None
        return self.check(map_leaves(stand_in, arguments))


def first(arguments: Arguments) -> Tensor:
    """The data, or the target of an in-place op."""
    return next(iter(arguments.values()))


def map_leaves(function: Callable[[Any], Any], arguments: Arguments) -> Arguments:
    return {
        name: list(map(function, value)) if isinstance(value, (list, tuple)) else function(value)
        for name, value in arguments.items()
    }


def _leaves(arguments: Arguments) -> Iterator[Any]:
    for value in arguments.values():
        yield from value if isinstance(value, (list, tuple)) else [value]


def tensors(arguments: Arguments) -> list[Tensor]:
    """The tensors among the arguments, those in lists included. The data comes first."""
    return [leaf for leaf in _leaves(arguments) if isinstance(leaf, Tensor)]


def symbols(arguments: Arguments) -> list[Any]:
    """The symbolic numbers among the arguments, their sizes and their strides."""
    return [
        number
        for leaf in _leaves(arguments)
        for number in ((*leaf.shape, *leaf.stride()) if isinstance(leaf, Tensor) else [leaf])
        if _private.is_symbol(number)
    ]


# ---- The reference, for the schemas that differ from the public signature ----


def _rows(flat: list[int] | None, width: int) -> Any:
    return [flat[i : i + width] for i in range(0, len(flat), width)] if flat else None


def _group_shift(input: Tensor, shifts: list[int], dims: list[int], **rest: Any) -> Tensor:
    return reference.group_shift(input, _rows(shifts, len(dims)), dims, **rest)


def _batch_to_space(crops: list[int] | None, **rest: Any) -> Tensor:
    return reference.batch_to_space(crops=_rows(crops, 2), **rest)


def _space_to_batch(paddings: list[int] | None, **rest: Any) -> Tensor:
    return reference.space_to_batch(paddings=_rows(paddings, 2), **rest)


def _window_merge(windows: Tensor, dtype: torch.dtype | None, **rest: Any) -> Tensor:
    if dtype is None or dtype == windows.dtype:
        return reference.window_merge(windows, **rest).to(dtype)
    wide = torch.promote_types(windows.dtype, dtype)
    return reference.window_merge(windows.to(wide), **rest).to(dtype)


def _spatial2seqlen(input: Tensor, dtype: torch.dtype | None) -> Tensor:
    return reference.spatial2seqlen(input).to(dtype)


LEADING, OUTER, INNER = Batching.LEADING, Batching.OUTER, Batching.INNER

RECORDS = {
    record.name: record
    for record in (
        Record("roll", reference.roll, LEADING, keeps_shape=True),
        Record("roll.TensorList", reference.roll, LEADING, keeps_shape=True),
        Record("fftshift", reference.fftshift, LEADING, keeps_shape=True),
        Record("ifftshift", reference.ifftshift, LEADING, keeps_shape=True),
        Record("shift", reference.shift, LEADING, keeps_shape=True),
        Record("shift.TensorList", reference.shift, LEADING, keeps_shape=True),
        Record("group_shift_flat", _group_shift, LEADING, keeps_shape=True),
        Record("tin_shift", reference.tin_shift, OUTER, keeps_shape=True),
        Record("tin_shift_backward", reference.tin_shift_backward, OUTER, keeps_shape=True),
        Record("temporal_shift", reference.temporal_shift, OUTER, keeps_shape=True),
        Record("temporal_interlace", reference.temporal_interlace, OUTER, keeps_shape=True),
        # Its plain form is in C++, where higher derivatives need it.
        Record("temporal_interlace_backward", None, OUTER),
        Record("batch_to_space_flat", _batch_to_space, INNER),
        Record("space_to_batch_flat", _space_to_batch, INNER),
        Record("depth_to_space", reference.depth_to_space, OUTER),
        Record("space_to_depth", reference.space_to_depth, OUTER),
        Record("pixel_shuffle", reference.pixel_shuffle, LEADING),
        Record("pixel_unshuffle", reference.pixel_unshuffle, LEADING),
        Record("window_partition", reference.window_partition, OUTER),
        Record("window_merge", _window_merge, OUTER),
        Record("seqlen2spatial", reference.seqlen2spatial, OUTER),
        Record("spatial2seqlen", _spatial2seqlen, OUTER),
        Record("roll_inplace", reference.roll, LEADING),
        Record("shift_inplace", reference.shift, LEADING),
        Record("shift_append_inplace", reference.shift_append, LEADING),
        Record("temporal_shift_inplace", reference.temporal_shift, OUTER),
    )
}
