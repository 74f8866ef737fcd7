"""A call described without its data, so that it can be printed, sent to a worker and rebuilt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

# Data repeats with a prime period, which is quick to make and lines up with no stride.
_PERIOD = 65521
_SECTOR_BYTES = {"cuda": 32, "cpu": 64}


@dataclass(frozen=True)
class Operand:
    """A tensor argument. Its default values are never zero, so zeros in a result are fill."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    values: tuple[float, float] | None = None

    @staticmethod
    def like(view: Tensor) -> "Operand":
        return Operand(view.dtype, tuple(view.shape), view.stride(), int(view.storage_offset()))

    def meta(self) -> Tensor:
        return self._view(torch.empty(self._span(), dtype=self.dtype, device="meta"))

    def between(self, low: float, high: float) -> "Operand":
        return replace(self, values=(low, high))

    def make(self, device: str) -> Tensor:
        """The same values on every call."""
        span = self._span()
        generator = torch.Generator(device).manual_seed(span)
        draw = torch.rand(min(span, _PERIOD), generator=generator, device=device)
        low, high = self.values or ((1 / 64, 1 / 4) if self.differentiable else (1, 127))
        pattern = draw * (high - low) + low
        pattern = (pattern if self.differentiable else pattern.round()).to(self.dtype)
        if self.dtype.is_complex:
            pattern.imag = draw
        return self._view(pattern.repeat(math.ceil(span / len(pattern)))).detach()

    @property
    def differentiable(self) -> bool:
        return self.dtype.is_floating_point or self.dtype.is_complex

    def footprint(self, device: str) -> float:
        """Bytes in the memory sectors that the view touches."""
        sector, item = _SECTOR_BYTES[device], self.dtype.itemsize
        run, runs, step = item, 1, sector
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size == 1 or (runs == 1 and stride * item - run < sector):
                run += (size - 1) * stride * item
            else:
                runs, step = runs * size, math.gcd(step, stride * item)
        starts = range(self.offset * item % step, sector, step)
        return runs * sector * sum(math.ceil((at + run) / sector) for at in starts) / len(starts)

    def __repr__(self) -> str:
        text = f"{str(self.dtype).removeprefix('torch.')}{list(self.shape)}"
        if not self.meta().is_contiguous():
            text += f":{list(self.strides)}"
        return text.replace(" ", "") + (f"+{self.offset}" if self.offset else "")

    def _span(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((size - 1) * stride for size, stride in steps)

    def _view(self, storage: Tensor) -> Tensor:
        return storage.as_strided(self.shape, self.strides, self.offset)


def dense(dtype: torch.dtype, *shape: int, channels_last: bool = False) -> Operand:
    if channels_last:
        moved = torch.empty(shape[0], *shape[2:], shape[1], dtype=dtype, device="meta")
        return Operand.like(moved.movedim(-1, 1))
    return Operand.like(torch.empty(shape, dtype=dtype, device="meta"))


@dataclass(frozen=True)
class Case:
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    group: str = ""
    backward: bool = False

    @property
    def input(self) -> Operand:
        return self.args[0]

    @property
    def in_place(self) -> bool:
        return self.op.endswith("_")

    @property
    def has_backward(self) -> bool:
        return self.input.differentiable and not self.in_place

    def operands(self) -> list[Operand]:
        return [x for x in (*self.args, *self.kwargs.values()) if isinstance(x, Operand)]

    def make(self, device: str) -> list[Tensor]:
        tensors = [operand.make(device) for operand in self.operands()]
        if self.backward:
            # `scale` is the mask of stochastic depth, which nobody trains.
            for tensor, operand in zip(tensors, self.operands(), strict=True):
                if operand.differentiable and operand is not self.kwargs.get("scale"):
                    tensor.requires_grad_()
        return tensors

    def bind(self, tensors: Sequence[Tensor]) -> tuple[list[Any], dict[str, Any]]:
        """The call's arguments, with `tensors` in place of the operands."""
        rest = iter(tensors)
        args = [next(rest) if isinstance(x, Operand) else x for x in self.args]
        kwargs = {k: next(rest) if isinstance(x, Operand) else x for k, x in self.kwargs.items()}
        return args, kwargs

    def __str__(self) -> str:
        """Tensors read `dtype[shape]:[strides]+offset`."""
        words = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())]
        text = ", ".join(word.replace(" ", "") for word in words)
        return f"{'grad ' if self.backward else ''}{self.op}({text})"


def call(op: str, *args: Any, **kwargs: Any) -> Case:
    return Case(op, args, kwargs)
