"""The public API on the PyTorch reference: adds `out=` and the in-place ops to it."""

import torch

from tensormove import reference


def __getattr__(name):
    return getattr(reference, name)


def roll(*args, out=None, **kwargs):
    result = reference.roll(*args, **kwargs)
    return result if out is None else out.copy_(result)


def shift(*args, out=None, **kwargs):
    result = reference.shift(*args, **kwargs)
    return result if out is None else out.copy_(result)


def roll_(input, *args, **kwargs):
    return input.copy_(reference.roll(input.clone(), *args, **kwargs))


def shift_(input, *args, **kwargs):
    return input.copy_(reference.shift(input.clone(), *args, **kwargs))


def temporal_shift_(input, *args, **kwargs):
    return input.copy_(reference.temporal_shift(input.clone(), *args, **kwargs))


def shift_append_(buffer, new, dim):
    if new.ndim < buffer.ndim:
        new = new.unsqueeze(dim)
    joined = torch.cat([buffer, new.to(buffer.dtype)], dim)
    return buffer.copy_(joined.narrow(dim, new.shape[dim], buffer.shape[dim]))
