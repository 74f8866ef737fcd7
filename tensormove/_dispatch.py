"""From a public function to the dispatcher.

Plain arguments go through the compiled entry. Everything else (NumPy integers, subclasses, symbolic
sizes, fx proxies, mistakes) is converted here and goes through torch.ops, as does torch.compile.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from . import _private
from ._arguments import Converter, entries, trace_sizes
from ._library import entry, ops

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {}
_ENTRIES: dict[str, Callable[[tuple[Any, ...]], Tensor | None]] = {}
_OVERLOADS: dict[str, tuple[_private.OpOverload, tuple[_private.Parameter, ...]]] = {}


def _add_overloads(name: str) -> list[str]:
    packet = getattr(ops, name)
    for overload in packet.overloads():
        op = getattr(packet, overload)
        _OVERLOADS[f"{name}.{overload}"] = op, _private.parameters(op)
    return ["" if overload == "default" else overload for overload in packet.overloads()]


def public[Function: Callable[..., Any]](function: Function) -> Function:
    """Ties a function to the ops of its name, for the compiled entry, TorchScript and fx."""
    name = function.__name__
    _FUNCTIONS[name] = function
    _ENTRIES[name] = entry.make_entry(f"tensormove::{name}", _add_overloads(name))
    _private.script_as(function, f"tensormove::{name}")
    if name.endswith("_"):
        _add_overloads(f"{name}inplace")
        torch.fx.node.has_side_effect(function)
    if name in _FLATTENERS:
        _add_overloads(f"{name}_flat")
    return function


@_private.run_while_tracing
def support_dtensors() -> None:
    """Registers the DTensor rules once the program has imported DTensor, which is slow to load."""
    if "torch.distributed.tensor" in sys.modules:
        importlib.import_module("._distributed", __package__)


def call(name: str, *args: Any) -> Tensor:
    """Runs the public function `name` on all of its arguments, in order."""
    if not is_dynamo_compiling():
        result = _ENTRIES[name](args)
        if result is not None:
            return result
        proxies: list[Any] = []
        torch.fx.node.map_aggregate(
            args, lambda arg: proxies.append(arg) if isinstance(arg, torch.fx.Proxy) else None
        )
        if proxies:
            return proxies[0].tracer.create_proxy("call_function", _FUNCTIONS[name], args, {})
    support_dtensors()
    return _convert_and_call(name, list(args))


def _convert_and_call(name: str, args: list[Any]) -> Tensor:
    converter = Converter(name, args[0])
    if not isinstance(args[0], Tensor):
        converter.refuse(TypeError, "the first argument", args[0], "a tensor")
    out = args.pop() if name in ("roll", "shift") else None
    op, parameters = _OVERLOADS[_choose_overload(converter, args, out is not None)]
    args = [converter.convert(parameters[i], arg) for i, arg in enumerate(args)]
    if torch.jit.is_tracing():
        args = [trace_sizes(parameters[i], arg) for i, arg in enumerate(args)]
    if out is None:
        result: Tensor | None = op(*args)
        return args[0] if result is None else result

    out = converter.convert(parameters[-1], out)
    if not is_dynamo_compiling():
        op(*args, out=out)
        return out
    # Dynamo refuses a strided `out`, so copy to it. The in-place op checks that it does not overlap
    # itself, and the compiler drops both stand-ins.
    result = op(*args, out=out.new_empty(out.shape))
    in_place, _ = _OVERLOADS[f"{name}_inplace.default"]
    in_place(torch.empty_strided(out.shape, out.stride(), device="meta"), [0], args[2])
    return out.copy_(result)


def _choose_overload(converter: Converter, args: list[Any], has_out: bool) -> str:
    """Names the overload, and flattens the nested lists in `args` that it cannot take."""
    name = converter.op
    if name.endswith("_"):
        return f"{name}inplace.default"
    if name in _FLATTENERS:
        _FLATTENERS[name](converter, args)
        return f"{name}_flat.default"
    if name == "window_merge" and entries(args[1]) is None:
        (extent,) = converter.integers("spatial", args[1], 1)
        # A traced size cannot follow an int into a list.
        args[1] = int(extent) if isinstance(extent, Tensor) else extent
        return "window_merge.int"
    shifts = entries(args[1]) or [args[1]] if name in ("roll", "shift") else []
    if any(isinstance(shift, Tensor) for shift in shifts):
        return f"{name}.TensorList_out" if has_out else f"{name}.TensorList"
    return f"{name}.out" if has_out else f"{name}.default"


def _flatten_groups(converter: Converter, args: list[Any]) -> None:
    _, shifts, dims, _, sizes = args
    args[2] = converter.integers("dims", dims, 1)
    expected = "one entry per group, each a sequence of one int per axis of dims"
    args[1] = converter.flattened("shifts", shifts, len(args[2]), expected)
    args[4] = None if sizes is None else converter.integers("sizes", sizes, 1)


def _flatten_margins(converter: Converter, args: list[Any]) -> None:
    input, block, margins, _ = args
    args[1] = converter.integers("block", block, max(input.ndim - 2, 1))
    if margins is not None:
        name = "crops" if converter.op == "batch_to_space" else "paddings"
        args[2] = converter.flattened(name, margins, 2, "a (before, after) pair per spatial axis")


_FLATTENERS = {
    "group_shift": _flatten_groups,
    "batch_to_space": _flatten_margins,
    "space_to_batch": _flatten_margins,
}
