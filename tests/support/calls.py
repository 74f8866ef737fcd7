"""A call of an op, described without tensors, so that it can run anywhere and print as a repro.

`call.roll(data(3, 4), 1, dims=0)` describes `tensormove.roll(t0, 1, dims=0)` on a 3 x 4 tensor
whose dtype, layout and device each test chooses.
"""

import dataclasses
import linecache
import math

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import tensormove

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
ONE_OF_EACH_SIZE = (torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128)
DTYPES = (
    *FLOATS,
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz),
    *(torch.float8_e8m0fnu, torch.complex32, torch.complex64, torch.complex128),
)
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


@dataclasses.dataclass(frozen=True)
class Operand:
    """A tensor argument. Its storage ends `tail` elements after its last element."""

    shape: tuple
    dtype: torch.dtype | None = None
    numeric: bool = False  # ordinary numbers, rather than any bit pattern
    values: list | None = None
    strides: tuple | None = None
    offset: int = 0
    tail: int = 0

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def make(self):
        dtype = self.dtype or torch.float32
        strides = self.strides or torch.empty(self.shape, device="meta").stride()
        span = 1 + sum((n - 1) * step for n, step in zip(self.shape, strides, strict=True))
        count = self.offset + (span if math.prod(self.shape) else 0) + self.tail
        if dtype == torch.bool:
            storage = torch.randint(2, (count,), dtype=dtype)
        elif self.numeric:
            wide = torch.complex128 if dtype.is_complex else torch.float64
            storage = (3 * torch.randn(count, dtype=wide)).to(dtype)
        else:
            storage = torch.empty(count, dtype=dtype)
            storage.view(torch.uint8).random_()
        tensor = storage.as_strided(self.shape, strides, self.offset).detach()
        if self.values is not None:
            tensor.copy_(torch.tensor(self.values, dtype=dtype).view(self.shape))
        return tensor


def data(*shape, dtype=None):
    """A tensor that is only moved: random bits, in any dtype."""
    return Operand(shape, dtype)


def floats(*shape, dtype=None):
    """A tensor that takes part in arithmetic."""
    return Operand(shape, dtype, numeric=True)


def table(values, dtype=torch.int64, shape=None):
    """A tensor with the given values."""
    shape = torch.tensor(values).shape if shape is None else shape
    return Operand(tuple(shape), dtype, numeric=True, values=values)


@dataclasses.dataclass(frozen=True)
class _Source:
    text: str

    def __repr__(self):
        return self.text


@dataclasses.dataclass(frozen=True, repr=False)
class Call:
    name: str
    args: tuple
    kwargs: dict

    @property
    def operands(self):
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, Operand)]

    @property
    def in_place(self):
        return self.name.endswith("_")

    @property
    def computes(self):
        """Whether the input takes part in arithmetic, and so must be a float."""
        return self.operands[0].numeric

    def map(self, change):
        return Call(self.name, *tree_map_only(Operand, change, (self.args, self.kwargs)))

    def typed(self, dtype):
        """Gives `dtype` to the operands that have none yet."""
        return self.map(lambda operand: operand.but(dtype=operand.dtype or dtype))

    def with_numbers(self, dtype=torch.float32):
        """The call on finite numbers, for tests that compute with its result."""
        return self.typed(dtype).map(lambda operand: operand.but(numeric=True))

    def with_options(self, **kwargs):
        return Call(self.name, self.args, {**self.kwargs, **kwargs})

    def tensors(self, device="cpu"):
        return [replica(operand.make(), device) for operand in self.operands]

    def leaves(self, device="cpu"):
        """The tensors, of which all that can require a gradient do."""
        return [t.requires_grad_(is_differentiable(t)) for t in self.tensors(device)]

    def source(self, pure=False):
        names = [f"t{k}" for k in range(len(self.operands))]
        first = "t0.clone()" if pure and self.in_place else "t0"
        uses = iter([first, *names[1:]])
        args, kwargs = tree_map_only(
            Operand, lambda _: _Source(next(uses)), (self.args, self.kwargs)
        )
        listed = ", ".join([*map(repr, args), *(f"{k}={v!r}" for k, v in kwargs.items())])
        return f"def run({', '.join(names)}):\n    return tensormove.{self.name}({listed})\n"

    def function(self, library=tensormove, pure=False):
        """The call as a function of its tensors. With `pure`, an in-place op works on a clone.

        The function has real source code, so compilers see what a user would have written.
        """
        source = self.source(pure)
        path = f"<call {hash(source)}>"
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        scope = {"tensormove": library, "torch": torch, "__name__": __name__}
        exec(compile(source, path, "exec"), scope)
        return scope["run"]

    def __repr__(self):
        return self.source() + "".join(f"t{k} = {o}\n" for k, o in enumerate(self.operands))


class _Describer:
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: Call(name, args, kwargs)


call = _Describer()


def replica(tensor, device):
    """A copy on `device` with the same strides, offset and surrounding bytes."""
    storage = storage_bytes(tensor).to(device, copy=True).untyped_storage()
    empty = torch.empty(0, dtype=tensor.dtype, device=device)
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def on_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def is_differentiable(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def storage_bytes(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
