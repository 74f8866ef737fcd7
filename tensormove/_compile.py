"""Chooses what the compiler sees of an op: our kernel, or the reference, which it can fuse.

The choice is made below autograd, so the backward of a decomposed op is still the adjoint move and
never a scatter. `torch.export` keeps the ops; `run_decompositions` and ONNX get the reference.
"""

from typing import Any, Literal

import torch

from . import _private, _tuning
from ._records import Arguments, Record, first, symbols

When = Literal["never", "static", "always"]

# When Inductor gets the reference, by device and op; "static" means if no size or shift is
# symbolic. An op that is not listed keeps its kernel. With static shapes on CUDA, Inductor runs
# these moves near the copy roof and fuses them with their neighbours, which in whole models ties or
# beats the kernel. It falls far short with symbolic sizes, with shift tables, in place, and on the
# CPU.
# The compiler's caches do not see this table: turn them off to try a change.
DECOMPOSE: dict[str, dict[str, When]] = {
    "cpu": {},
    "cuda": {
        "roll": "static",
        "shift": "static",
        "temporal_shift": "static",
        "batch_to_space_flat": "static",
        "space_to_batch_flat": "static",
        "depth_to_space": "static",
        "space_to_depth": "static",
        "pixel_shuffle": "static",
        "pixel_unshuffle": "static",
        "window_partition": "static",
        "window_merge": "static",
        "seqlen2spatial": "static",
        "spatial2seqlen": "static",
    },
}


def _prefers_reference(record: Record, arguments: Arguments) -> bool:
    device = first(arguments).device.type
    if device not in DECOMPOSE or (device == "cuda" and not _tuning.has_cuda()):
        return True  # there is no kernel to prefer
    when = DECOMPOSE[device].get(record.name, "never")
    return when == "always" or (when == "static" and not symbols(arguments))


def register(library: torch.library.Library, record: Record) -> None:
    def rule(mode: Any, op: Any, types: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        arguments = record.bind(args, kwargs)
        # A subclass must first unwrap itself, and then its local call comes here again.
        if _private.only_tracing_types(types) and (
            _private.is_exporting(mode) or _prefers_reference(record, arguments)
        ):
            with mode:
                return record.run_plain(arguments)
        return mode.__torch_dispatch__(op, types, args, kwargs)

    if record.plain is not None:
        torch.library.register_torch_dispatch(
            record.op, _private.FunctionalTensorMode, rule, lib=library
        )
