import dataclasses
import functools

import torch
from support.calls import FLOATS, call, data, floats, table

from . import shifts, video
from .record import Record, Refusal, draw_dims, draw_shape


def plain_shift_append(buffer, new, dim):
    steps = [new] if new.ndim < buffer.ndim else new.unbind(dim)
    entries = [*buffer.unbind(dim), *steps][len(steps) :]
    return torch.stack(entries, dim).to(buffer.dtype) if entries else buffer


def _draw_shift_append(rng, elements):
    rank = rng.randint(1, 4)
    shape, (dim,) = draw_shape(rng, rank, elements), draw_dims(rng, rank, 1)
    size, new = shape[dim], list(shape)
    new[dim] = rng.choice([0, 1, 1, 2, 3, size // 2, rng.randint(0, size), size, size + 2])
    if rng.random() < 0.25:
        del new[dim]
    if rng.random() < 0.2:
        return call.shift_append_(floats(*shape), floats(*new, dtype=rng.choice(FLOATS)), dim)
    return call.shift_append_(data(*shape), data(*new), dim)


def _overlap_refusals(describe):
    """`describe` takes a 4 x 8 operand: here an expanded one, and one as `unfold` gives."""
    return [
        Refusal(describe(data(4, 8).but(strides=strides)), ValueError, "overlap")
        for strides in [(0, 1), (8, 0), (1, 1), (7, 1)]
    ]


def _move_refusals(move):
    return [
        *shifts.move_refusals(move),
        *_overlap_refusals(lambda input: move(input, 1, 1)),
        Refusal(move(data(2, 4), table([1, 2]), 1), TypeError, "(?i)tensor|int"),
    ]


_TEMPORAL_SHIFT = video.temporal_shift_record("temporal_shift_")

RECORDS = [
    Record(
        "roll_",
        plain=shifts.plain_roll,
        samples=shifts.roll_samples(call.roll_),
        draw=functools.partial(shifts.draw_roll, call.roll_, tables=False),
        resized=lambda k: call.roll_(data(3 + k, 7 + k, 12 + k), (9, -2), (1, 2)),
        refusals=_move_refusals(call.roll_),
    ),
    Record(
        "shift_",
        plain=shifts.plain_shift,
        samples=shifts.shift_samples(call.shift_),
        draw=functools.partial(shifts.draw_filled_shift, call.shift_, tables=False),
        resized=lambda k: call.shift_(data(3 + k, 7 + k, 12 + k), (9, -2), (1, 2), 3),
        refusals=[
            *_move_refusals(call.shift_),
            Refusal(call.shift_(data(3, 4), (1, 1), (1, -1)), ValueError, "1"),
        ],
    ),
    Record(
        "shift_append_",
        plain=plain_shift_append,
        samples=[
            call.shift_append_(data(2, 5, 3), data(2, 2, 3), 1),
            call.shift_append_(data(2, 3, 4), data(2, 3), -1),
            call.shift_append_(data(3, 2), data(5, 2), dim=0),
            call.shift_append_(data(2, 3), data(2, 3), 1),
            call.shift_append_(data(4), data(), 0),
            call.shift_append_(data(2, 3), data(2, 0), 1),
            call.shift_append_(data(2, 0), data(2, 1), 1),
            call.shift_append_(floats(2, 3), table([[4], [-5]], torch.int32), 1),
        ],
        draw=_draw_shift_append,
        resized=lambda k: call.shift_append_(data(3 + k, 7 + k, 12 + k), data(3 + k, 2, 12 + k), 1),
        refusals=[
            *_overlap_refusals(lambda buffer: call.shift_append_(buffer, data(4, 1), 1)),
            Refusal(call.shift_append_(data(2, 4), data(2, 1), 5), IndexError, "5"),
            Refusal(call.shift_append_(data(2, 4), data(7, 1), 1), ValueError, "7"),
            Refusal(call.shift_append_(data(2, 4), data(7), 1), ValueError, "7"),
            Refusal(call.shift_append_(data(2, 4), data(2, 1, 1), 1), ValueError, "2, 1, 1"),
            Refusal(call.shift_append_(data(2, 4), [1, 2], 1), TypeError, "list"),
        ],
    ),
    dataclasses.replace(
        _TEMPORAL_SHIFT,
        refusals=[
            *_TEMPORAL_SHIFT.refusals,
            *_overlap_refusals(lambda input: call.temporal_shift_(input, 2, 2)),
        ],
    ),
]
