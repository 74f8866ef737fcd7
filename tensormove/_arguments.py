"""Converts arguments as users write them to what a schema takes, or says why it cannot.

torch.compile traces this code, and sizes may be symbolic: nothing here may compare an int's value.
"""

import operator
import reprlib
from typing import Any, NoReturn

import torch
from torch import Tensor

from ._library import entry
from ._private import Parameter

_INSTANCES: dict[str, tuple[type, str]] = {
    "Tensor": (Tensor, "a tensor"),
    "str": (str, "a string"),
    "ScalarType": (torch.dtype, "a torch.dtype"),
    "MemoryFormat": (torch.memory_format, "a torch.memory_format"),
}


def entries(value: Any) -> list[Any] | None:
    """The entries of a sequence or a NumPy array, and None for anything else."""
    if isinstance(value, (list, tuple, range)):
        return list(value)
    if not isinstance(value, (int, Tensor)) and getattr(value, "ndim", 0) > 0:
        return list(value)
    return None


def trace_sizes(parameter: Parameter, value: Any) -> Any:
    """Under `torch.jit.trace`, turns converted sizes into ints that the trace still follows."""
    if parameter.type == "int" and isinstance(value, Tensor):
        return entry.trace_int(parameter.name, value)
    if parameter.type != "int[]" or value is None:
        return value
    return [
        entry.trace_entry(parameter.name, len(value), i, item) if isinstance(item, Tensor) else item
        for i, item in enumerate(value)
    ]


class Converter:
    """Converts the arguments of one call, whose first argument is `input`."""

    def __init__(self, op: str, input: Any) -> None:
        self.op = op
        self.input = input

    def refuse(self, error: type[Exception], name: str, value: Any, expected: str) -> NoReturn:
        got = reprlib.repr(value)
        if isinstance(value, Tensor):
            got = f"a {value.dtype} tensor of shape {list(value.shape)}"
        elif error is TypeError:
            got = f"{type(value).__name__} {got}"
        shape = f" (input: {list(self.input.shape)})" if isinstance(self.input, Tensor) else ""
        raise error(f"{self.op}: got {got} for {name}, expected {expected}{shape}")

    def convert(self, parameter: Parameter, value: Any) -> Any:
        name = parameter.name
        if value is None and parameter.optional:
            return None
        if parameter.type in _INSTANCES:
            kind, expected = _INSTANCES[parameter.type]
            if not isinstance(value, kind):
                self.refuse(TypeError, name, value, expected)
            return value
        if parameter.type == "int[]":
            return self.integers(name, value, parameter.repeats)
        if parameter.type == "Tensor[]":
            return [self.table(name, item) for item in entries(value) or [value]]
        if parameter.type == "Scalar":
            return self.number(name, value)
        return self.flag(name, value) if parameter.type == "bool" else self.integer(name, value)

    def integer(self, name: str, value: Any, expected: str = "an int") -> Any:
        if isinstance(value, torch.SymInt):
            return value
        if isinstance(value, Tensor):
            # A tensor with no axes may stand for an int, as in PyTorch, but never for an in-place
            # shift. While tracing, it is how a size arrives.
            is_shift = name == "shifts" and not torch.jit.is_tracing()
            inexact = value.is_floating_point() or value.is_complex() or value.dtype == torch.bool
            if is_shift or inexact or value.ndim > 0:
                self.refuse(TypeError, name, value, expected)
            if torch.jit.is_tracing():
                return value  # for trace_sizes
        if isinstance(value, bool):
            self.refuse(TypeError, name, value, expected)
        if not isinstance(value, int):
            try:
                value = operator.index(value)
            except TypeError:
                self.refuse(TypeError, name, value, expected)
        if not torch.compiler.is_dynamo_compiling() and not -(2**63) <= value < 2**63:
            self.refuse(ValueError, name, value, "an int that fits in int64")
        return value

    def integers(self, name: str, value: Any, repeats: int = 0) -> list[Any]:
        expected = "an int or a sequence of ints" if repeats else "a sequence of ints"
        listed = entries(value)
        if listed is not None:
            return [self.integer(name, item, expected) for item in listed]
        if not repeats:
            self.refuse(TypeError, name, value, expected)
        return [self.integer(name, value, expected)] * repeats

    def flattened(self, name: str, value: Any, width: int, expected: str) -> list[Any]:
        """Joins a sequence of rows of `width` ints. A row of one may be a bare int."""
        rows = entries(value)
        if rows is None:
            self.refuse(TypeError, name, value, f"a sequence with {expected}")
        flat = []
        for row in rows:
            values = self.integers(name, row, 1)
            if len(values) != width:
                self.refuse(ValueError, name, value, f"a sequence with {expected}")
            flat += values
        return flat

    def table(self, name: str, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        # The kernels read a CPU number with no launch, but it would keep CUDA graphs from forming.
        device = self.input.device if torch.compiler.is_compiling() else "cpu"
        amount = self.integer(name, value, "an int or a tensor")
        return torch.full((), amount, dtype=torch.int64, device=device)

    def number(self, name: str, value: Any) -> Any:
        if isinstance(value, (bool, float, complex, torch.SymFloat, torch.SymInt)):
            return value
        is_numpy_scalar = not isinstance(value, (int, Tensor)) and getattr(value, "ndim", 1) == 0
        number = value.item() if is_numpy_scalar else value
        if not isinstance(number, (int, float, complex)):
            self.refuse(TypeError, name, value, "a number")
        is_known = not torch.compiler.is_dynamo_compiling()
        if is_known and isinstance(number, int) and not -(2**63) <= number < 2**64:
            self.refuse(ValueError, name, value, "an int that fits in int64 or uint64")
        return number

    def flag(self, name: str, value: Any) -> bool:
        if isinstance(value, Tensor) or entries(value) is not None or value not in (0, 1):
            self.refuse(TypeError, name, value, "a bool")
        return bool(value)
