import functools
import itertools
import math

import torch
from support.calls import INT64_MAX, INT64_MIN, call, data, table

from .record import Record, Refusal, draw_dims, draw_shape, draw_shift


def listed(values, count=1):
    return list(values) if isinstance(values, (list, tuple)) else [values] * count


def _by_sample(move, input, shifts, dims):
    """Applies `move(part, int shift, dim)` to each part of the input that has its own shift."""
    result = input.clone()
    for amount, dim in zip(listed(shifts, len(listed(dims))), listed(dims), strict=True):
        amounts = torch.as_tensor(amount)
        for index in itertools.product(*map(range, amounts.shape)):
            part = tuple(
                slice(None) if size == 1 else slice(i, i + 1)
                for i, size in zip(index, amounts.shape, strict=True)
            )
            result[part] = move(result[part], int(amounts[index]), dim)
    return result


def plain_roll(input, shifts, dims=None):
    if dims is None:
        return plain_roll(input.flatten(), shifts, 0).view(input.shape)
    return _by_sample(lambda x, s, d: torch.roll(x, s % max(x.shape[d], 1), d), input, shifts, dims)


def plain_shift(input, shifts, dims, fill_value=0):
    def move(x, amount, dim):
        y, kept = torch.full_like(x, fill_value), x.shape[dim] - abs(amount)
        if kept > 0:
            y.narrow(dim, max(amount, 0), kept).copy_(x.narrow(dim, max(-amount, 0), kept))
        return y

    return _by_sample(move, input, shifts, dims)


def plain_group_shift(input, shifts, dims, group_dim=1, sizes=None):
    if sizes is None:
        sizes = math.ceil(input.shape[group_dim] / len(shifts))
    ends = list(itertools.accumulate(listed(sizes, len(shifts))))
    result = input.clone()
    for amounts, start, end in zip(shifts, [0, *ends], ends, strict=False):
        group = (*[slice(None)] * (group_dim % input.ndim), slice(start, end))
        result[group] = plain_shift(input[group], amounts, dims)
    return result


def _draw_table(rng, shape, dims, dim):
    moved = {axis % len(shape) for axis in dims}
    sizes = []
    for axis in range(rng.randint(0, len(shape))):
        varies = axis not in moved and math.prod(sizes) * shape[axis] < 600 and rng.random() < 0.8
        sizes.append(shape[axis] if varies else 1)
    dtype = rng.choice([torch.int32, torch.int64])
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = [min(max(draw_shift(rng, shape[dim]), low), high) for _ in range(math.prod(sizes))]
    return table(values, dtype, sizes)


def _draw_moves(rng, elements, tables):
    rank = rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6])
    shape = draw_shape(rng, rank, elements)
    dims = draw_dims(rng, rank, min(rank, rng.choice([1, 1, 1, 2, 2, 3, 5])))
    shifts = [
        _draw_table(rng, shape, dims, dim)
        if tables and rng.random() < 0.2
        else draw_shift(rng, shape[dim])
        for dim in dims
    ]
    return shape, shifts, dims


def draw_roll(describe, rng, elements, tables=True):
    shape, shifts, dims = _draw_moves(rng, elements, tables)
    if rng.random() < 0.15:
        return describe(data(*shape), draw_shift(rng, math.prod(shape)))
    if rng.random() < 0.1:
        shifts, dims = [*shifts, draw_shift(rng, shape[dims[0]])], [*dims, dims[0]]
    return describe(data(*shape), shifts, dims)


def draw_filled_shift(describe, rng, elements, tables=True):
    shape, shifts, dims = _draw_moves(rng, elements, tables)
    return describe(data(*shape), shifts, dims, fill_value=rng.choice([0, 1, 7]))


def _draw_fftshift(describe, rng, elements):
    shape, _, dims = _draw_moves(rng, elements, tables=False)
    return describe(data(*shape), rng.choice([None, dims, dims]))


def _draw_group_shift(rng, elements):
    rank = rng.randint(2, 5)
    shape = draw_shape(rng, rank, elements)
    group_dim, *dims = draw_dims(rng, rank, min(rank, rng.choice([2, 2, 3, 3, 4])))
    groups, channels = rng.choice([1, 2, 3, 4, 5, 7, 9, 40]), shape[group_dim]
    shifts = [[draw_shift(rng, shape[dim]) for dim in dims] for _ in range(groups)]
    if len(dims) == 1:
        shifts = [amount for (amount,) in shifts]
    ends = sorted(rng.randint(0, channels) for _ in range(groups))
    uneven = [end - start for start, end in itertools.pairwise([0, *ends])]
    sizes = rng.choice([None, uneven, rng.randint(0, channels // groups)])
    return call.group_shift(data(*shape), shifts, dims, group_dim, sizes)


def roll_samples(roll):
    return [
        roll(data(2, 3, 5, 4), (1, -2), (1, 2)),
        roll(data(3, 7), 2, -1),
        roll(data(2, 3, 4), 5),
        roll(data(3, 4, 2), 1, [0, 1]),
        roll(data(3, 5), [1, 2, -7], dims=[1, 0, 1]),
        roll(data(7, 5), [INT64_MAX, INT64_MAX, INT64_MIN], [0, 0, 1]),
        roll(data(3, 4), 0, 1),
        roll(data(), 3),
        roll(data(2, 0, 3), (1, 1), (1, 2)),
    ]


def shift_samples(shift):
    return [
        shift(data(2, 3, 5, 4), (1, -2), (1, 2), fill_value=3),
        shift(data(2, 5, 3), 1, 1),
        shift(data(4, 5), -1, [0, -1], 1),
        shift(data(3, 4), 0, 1),
        shift(data(3, 4), 4, 1, 2),
        shift(data(3, 4), [INT64_MIN], [0]),
        shift(data(2, 0, 3), (1, 1), (1, 2)),
    ]


def move_refusals(move):
    return [
        Refusal(move(data(3, 4), 1, 7), IndexError, "7"),
        Refusal(move(data(3, 4), 1, -3), IndexError, "-3"),
        Refusal(move(data(3, 0), 1, 7), IndexError, "7"),
        Refusal(move(data(3, 4), (1, 2, 3), (0, 1)), ValueError, "3"),
        Refusal(move(data(3, 4), 1.5, 0), TypeError, "float|1.5"),
        Refusal(move(data(3, 4), 1, "rows"), TypeError, "str|rows"),
        Refusal(move(data(*[2] * 17), 1, list(range(17))), ValueError, "16"),
    ]


def _table_samples(move):
    return [
        move(data(3, 5, 2), table([1, -2, 7]), 1),
        move(data(3, 4), table(-1, torch.int32), (0, 1)),
        move(data(2, 3, 4), [table([1, -1]), table([2, 0], torch.int32)], [1, 2]),
        move(data(2, 3, 4), [1, table([[2], [-3]])], [1, 2]),
        move(data(4, 2, 3), table([[1, -2]]), 0),
        move(data(3, 7), table([INT64_MIN, INT64_MAX, -1]), -1),
    ]


def _copying_refusals(move):
    return [
        *move_refusals(move),
        Refusal(move(data(3, 4), table([1, 2]), 1), ValueError, "2"),
        Refusal(move(data(3, 4), table([1, 2, 3]), 0), ValueError, "3"),
        Refusal(move(data(3, 4), table([[[1]]]), 1), ValueError, "1, 1, 1|3"),
        Refusal(move(data(2, 3, 4), table([1, 2]), (1, 2)), ValueError, "sequence"),
        Refusal(move(data(2, 4), table([1, 2], torch.float32), 1), TypeError, "(?i)float"),
        Refusal(move(data(3, 4), 1, 0, out=data(3, 5)), ValueError, "3, 5"),
        Refusal(move(data(3, 4), 1, 0, out=data(3, 4, dtype=torch.int32)), TypeError, "(?i)int"),
        Refusal(move(data(3, 4), 1, 0, out=data(3, 4).but(strides=(1, 1))), ValueError, "overlap"),
    ]


def _fftshift_record(name):
    describe = getattr(call, name)
    return Record(
        name,
        plain=getattr(torch.fft, name),
        samples=[
            describe(data(2, 5, 4), (1, 2)),
            describe(data(3, 4, 5)),
            describe(data(2, 7), dim=-1),
            describe(data(0, 3)),
        ],
        draw=functools.partial(_draw_fftshift, describe),
        resized=lambda k: describe(data(3 + k, 7 + k, 12 + k), (1, 2)),
        refusals=[
            Refusal(describe(data(3, 4), 5), IndexError, "5"),
            Refusal(describe(data(3, 4), 0.5), TypeError, "float|0.5"),
        ],
    )


RECORDS = [
    Record(
        "roll",
        plain=plain_roll,
        samples=[
            *roll_samples(call.roll),
            *_table_samples(call.roll),
            call.roll(data(3, 4), table(5)),
        ],
        draw=functools.partial(draw_roll, call.roll),
        resized=lambda k: call.roll(data(3 + k, 7 + k, 12 + k), (9, -2), (1, 2)),
        refusals=[
            *_copying_refusals(call.roll),
            Refusal(call.roll(data(3, 4), (1, 2)), ValueError, "2"),
        ],
    ),
    _fftshift_record("fftshift"),
    _fftshift_record("ifftshift"),
    Record(
        "shift",
        plain=plain_shift,
        samples=[
            *shift_samples(call.shift),
            *_table_samples(call.shift),
            call.shift(data(2, 4), table([1, -2]), 1, 5),
        ],
        draw=functools.partial(draw_filled_shift, call.shift),
        resized=lambda k: call.shift(data(3 + k, 7 + k, 12 + k), (9, -2), (1, 2), 3),
        refusals=[
            *_copying_refusals(call.shift),
            Refusal(call.shift(data(3, 4), (1, 1), (1, -1)), ValueError, "1"),
            Refusal(call.shift(data(3, 4), 1, 0, "zero"), TypeError, "str|zero"),
        ],
    ),
    Record(
        "group_shift",
        plain=plain_group_shift,
        samples=[
            call.group_shift(data(2, 7, 3, 4), [-1, 0, 1], 2),
            call.group_shift(data(2, 3, 3, 9), [[0, 1], [0, -1], [1, 0], [-1, 0]], (1, 2), -1, 2),
            call.group_shift(data(2, 6, 4), (2, -1, 1), -1, sizes=[1, 0, 3]),
            call.group_shift(data(1, 5, 4), [1, 2, -1, -2], 2),
            call.group_shift(data(3, 4), [INT64_MIN, 1], 0),
            call.group_shift(data(2, 0, 3), [1, -1], 2),
        ],
        draw=_draw_group_shift,
        resized=lambda k: call.group_shift(data(2 + k, 6, 7 + k, 12 + k), [-1, 0, 1], 2),
        refusals=[
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 5), IndexError, "5"),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 2, 6), IndexError, "6"),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 1), ValueError, "1"),
            Refusal(call.group_shift(data(2, 4, 3), [], 2), ValueError),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], (0, 2)), (TypeError, ValueError)),
            Refusal(call.group_shift(data(2, 4, 3), [(1, 2, 3), (1,)], (0, 2)), ValueError),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 2, sizes=[3, 2]), ValueError, "4"),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 2, sizes=[-1, 2]), ValueError, "-1"),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 2, sizes=[1, 1, 1]), ValueError, "3"),
            Refusal(call.group_shift(data(2, 4, 3), [1, -1], 2, sizes=INT64_MAX), ValueError),
        ],
    ),
]
