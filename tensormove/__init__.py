"""Exact, one-pass roll, shift, window and block ops for PyTorch, on the CPU and on CUDA."""

import torch

from . import _compile, _dispatch, _fallback, _vmap, nn, reference
from ._functions import (
    batch_to_space,
    depth_to_space,
    fftshift,
    group_shift,
    ifftshift,
    pixel_shuffle,
    pixel_unshuffle,
    roll,
    roll_,
    seqlen2spatial,
    shift,
    shift_,
    shift_append_,
    space_to_batch,
    space_to_depth,
    spatial2seqlen,
    temporal_interlace,
    temporal_shift,
    temporal_shift_,
    tin_shift,
    window_merge,
    window_partition,
)
from ._library import library_path
from ._records import RECORDS as _RECORDS

__version__ = "0.1.0"

__all__ = [
    "batch_to_space",
    "depth_to_space",
    "fftshift",
    "group_shift",
    "ifftshift",
    "library_path",
    "nn",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "roll",
    "roll_",
    "seqlen2spatial",
    "shift",
    "shift_",
    "shift_append_",
    "space_to_batch",
    "space_to_depth",
    "spatial2seqlen",
    "temporal_interlace",
    "temporal_shift",
    "temporal_shift_",
    "tin_shift",
    "window_merge",
    "window_partition",
]

_rules = torch.library.Library("tensormove", "FRAGMENT")
for _record in _RECORDS.values():
    for _module in (_fallback, _compile, _vmap):
        _module.register(_rules, _record)
_dispatch.support_dtensors()
