"""Ways to place an operand in memory."""

import torch

GUARD = 64  # elements around a view that an op writes, which must stay as they are


def _place(operand, order, gaps=None, step=1, **changes):
    """Lays the axes out in `order`, outermost first, each followed by its `gaps` entries."""
    strides = [0] * len(operand.shape)
    for axis in reversed(order):
        strides[axis] = step
        step *= max(operand.shape[axis], 1) + (gaps[axis] if gaps else 0)
    return operand.but(strides=tuple(strides), **changes)


def _axes(operand):
    return list(range(len(operand.shape)))


def _channels_last_order(operand):
    axes = _axes(operand)
    return axes[:1] + axes[2:] + axes[1:2]


def contiguous(operand):
    return _place(operand, _axes(operand))


def channels_last(operand):
    return _place(operand, _channels_last_order(operand))


def column_major(operand):
    return _place(operand, _axes(operand)[::-1])


def unaligned(operand):
    return _place(operand, _axes(operand), offset=3)


def sliced(operand):
    return _place(operand, _axes(operand), gaps=[1] * len(operand.shape), offset=1)


def sliced_channels_last(operand):
    return _place(operand, _channels_last_order(operand), gaps=[2] * len(operand.shape))


def stepped(operand):
    return _place(operand, _axes(operand), step=2, offset=1)


def expanded(operand):
    """Every other axis has stride 0."""
    return operand if operand.values is not None else _place(operand, _axes(operand)[1::2])


WRITABLE = (
    contiguous,
    channels_last,
    column_major,
    unaligned,
    sliced,
    sliced_channels_last,
    stepped,
)
READABLE = (*WRITABLE, expanded)


def guarded(operand):
    return operand.but(offset=operand.offset + GUARD, tail=GUARD)


def random_layout(rng, operand, writable):
    """Dense layouts are the likeliest, since they reach the most specialised code."""
    order = rng.choice([_axes(operand)] * 3 + [_channels_last_order(operand), None])
    if order is None:
        order = rng.sample(_axes(operand), len(operand.shape))
    if not writable and operand.values is None and rng.random() < 0.08:
        order = [axis for axis in order if rng.random() < 0.6]
    gaps = [0] * len(operand.shape)
    while gaps and rng.random() < 0.25:
        axis = rng.randrange(len(gaps))
        gaps[axis] = rng.choice([1, 2, 3, 16, operand.shape[axis]])
    step = rng.choice([2, 3]) if rng.random() < 0.08 else 1
    offset = rng.randrange(17) if rng.random() < 0.4 else 0
    placed = _place(operand, order, gaps, step, offset=offset)
    return guarded(placed) if writable else placed


def strides_of(tensor: torch.Tensor):
    """The strides that say something: those of axes with several entries, if there are any."""
    if tensor.numel() == 0:
        return ()
    return tuple(step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1)
