"""Every private interface of PyTorch that the package uses, so that an upgrade breaks one file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode

__all__ = ["FunctionalTensorMode", "OpOverload"]

NO_DISPATCH_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.Undefined)


class Parameter(NamedTuple):
    name: str
    type: str  # as in the schema, without `?` and a list's length
    optional: bool
    repeats: int  # how many entries a bare int stands for; 0 where it is refused
    default: Any


_TYPE_NAMES = {"number": "Scalar", "SymInt": "int"}


def _type_name(type: Any) -> str:
    if isinstance(type, torch.OptionalType):
        return _type_name(type.getElementType())
    if isinstance(type, torch.ListType):
        return _type_name(type.getElementType()) + "[]"
    return _TYPE_NAMES.get(str(type), str(type))


def parameters(op: OpOverload) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            argument.name,
            _type_name(argument.real_type),
            isinstance(argument.type, torch.OptionalType),
            argument.N or 0,  # type: ignore[attr-defined]
            argument.default_value,
        )
        for argument in op._schema.arguments
    )


def script_as(function: Callable[..., Any], op_name: str) -> None:
    """Makes TorchScript compile calls of `function` to the overloads of an op.

    No annotation that it accepts covers ints, tuples and tensors at once.
    """
    torch.jit._builtins._register_builtin(function, op_name)


def is_symbol(value: Any) -> bool:
    return isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool))


def has_symbolic_sizes(tensor: Tensor) -> bool:
    return bool(tensor._has_symbolic_sizes_strides)


def example_value(value: Any) -> Any:
    """What a symbol was in the traced call, without a guard on it; None if that depends on data."""
    return value.node.hint if is_symbol(value) else value


def is_exporting(mode: FunctionalTensorMode) -> bool:
    return bool(mode.export) or torch.compiler.is_exporting()


def only_tracing_types(types: tuple[type, ...]) -> bool:
    return all(kind is Tensor or issubclass(kind, (FakeTensor, FunctionalTensor)) for kind in types)


def run_while_tracing[Function: Callable[..., Any]](function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without the seconds that importing Dynamo takes."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def all_to_all(
    sent: Tensor, incoming: list[int], outgoing: list[int], mesh: Any, dim: int
) -> Tensor:
    """The collective that DTensor itself uses, which unlike the public one can be compiled."""
    from torch.distributed import _functional_collectives as collectives

    received = collectives.all_to_all_single(sent, incoming, outgoing, (mesh, dim))
    if isinstance(received, collectives.AsyncCollectiveTensor):
        return received.wait()
    return received
