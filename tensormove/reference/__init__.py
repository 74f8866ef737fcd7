"""Every op's copying form in plain PyTorch, sharing no code with the C core.

These functions are the tests' oracle, the path for other devices, and what the compiler and the
exporters see. They return fresh tensors with the strides of the real ops, trace with symbolic
sizes, and do not check their arguments. Keyword-only parameters select an op's adjoint.
"""

from .blocks import (
    batch_to_space,
    depth_to_space,
    pixel_shuffle,
    pixel_unshuffle,
    space_to_batch,
    space_to_depth,
)
from .sequences import seqlen2spatial, spatial2seqlen
from .shifts import fftshift, group_shift, ifftshift, roll, shift, shift_append
from .video import temporal_interlace, temporal_shift, tin_shift, tin_shift_backward
from .windows import window_merge, window_partition

__all__ = [
    "batch_to_space",
    "depth_to_space",
    "fftshift",
    "group_shift",
    "ifftshift",
    "pixel_shuffle",
    "pixel_unshuffle",
    "roll",
    "seqlen2spatial",
    "shift",
    "shift_append",
    "space_to_batch",
    "space_to_depth",
    "spatial2seqlen",
    "temporal_interlace",
    "temporal_shift",
    "tin_shift",
    "tin_shift_backward",
    "window_merge",
    "window_partition",
]
