import functools
import itertools
import math

import torch
from support.calls import INT64_MAX, INT64_MIN, call, data, floats, table

from .record import Record, Refusal, draw_float, draw_shape, draw_shift
from .shifts import plain_shift


def _groups(table, channels):
    """Yields the sample, the group and its channels, for each entry of an [N, G] table."""
    width = channels // table.shape[1]
    for n, g in itertools.product(*map(range, table.shape)):
        yield n, g, slice(g * width, (g + 1) * width)


def plain_tin_shift(input, shift):
    result = torch.empty_like(input)
    for n, g, group in _groups(shift, input.shape[2]):
        result[n, :, group] = plain_shift(input[n, :, group], int(shift[n, g]), 0)
    return result


def plain_temporal_interlace(input, offset, weight=None, channels=None):
    result = input.clone()
    for n, g, group in _groups(offset, input.shape[2] if channels is None else channels):
        clip, k = input[n, :, group].double(), math.floor(offset[n, g].item())
        f = offset[n, g].double() - k
        mixed = (1 - f) * plain_shift(clip, k, 0) + f * plain_shift(clip, k + 1, 0)
        if weight is not None:
            mixed = (mixed.movedim(0, -1) * weight[n, :, g]).movedim(-1, 0)
        result[n, :, group] = mixed
    return result


def plain_temporal_shift(input, segments, fold_div=8):
    clips = input.reshape(len(input) // segments, segments, *input.shape[1:])
    fold, result = input.shape[1] // fold_div, torch.zeros_like(clips)
    result[:, :-1, :fold] = clips[:, 1:, :fold]
    result[:, 1:, fold : 2 * fold] = clips[:, :-1, fold : 2 * fold]
    result[:, :, 2 * fold :] = clips[:, :, 2 * fold :]
    return result.flatten(0, 1)


def _draw_clips(rng, elements):
    """N, T, G, the channels in a group, and the sizes after the channels."""
    count, frames, groups = rng.choice([0, *[1, 2, 3, 5] * 8]), rng.randint(1, 9), rng.randint(1, 5)
    width, *rest = draw_shape(rng, rng.randint(1, 3), elements // (count * frames * groups + 1))
    return count, frames, groups, max(width, 1), rest


def _draw_tin_shift(rng, elements):
    count, frames, groups, width, rest = _draw_clips(rng, elements)
    shifts = [draw_shift(rng, frames) for _ in range(count * groups)]
    narrow = all(abs(amount) < 2**31 for amount in shifts) and rng.random() < 0.5
    shift = table(shifts, torch.int32 if narrow else torch.int64, (count, groups))
    return call.tin_shift(data(count, frames, groups * width, *rest), shift)


def _draw_temporal_interlace(rng, elements):
    count, frames, groups, width, rest = _draw_clips(rng, elements)
    extra = rng.choice([0, 0, 1, 5, 3 * groups * width])
    weight = floats(count, frames, groups, dtype=draw_float(rng))
    return call.temporal_interlace(
        floats(count, frames, groups * width + extra, *rest),
        floats(count, groups, dtype=draw_float(rng)),
        rng.choice([None, weight, weight]),
        groups * width if extra else None,
    )


def draw_temporal_shift(describe, rng, elements):
    segments, fold_div = rng.choice([1, 2, 3, 8, 16]), rng.choice([2, 3, 4, 8])
    clips, fold, *rest = draw_shape(rng, rng.randint(2, 4), elements // (segments * fold_div))
    channels = fold * fold_div + rng.choice([0, 0, -1, 1]) * (fold > 0)
    return describe(data(clips * segments, channels, *rest), segments, fold_div)


def temporal_shift_record(name):
    describe = getattr(call, name)
    return Record(
        name,
        plain=plain_temporal_shift,
        samples=[
            describe(data(6, 8, 2, 2), 3),
            describe(data(4, 7, 3), 2, fold_div=3),
            describe(data(4, 4), 4, 2),
            describe(data(3, 4, 2), 1, 2),
            describe(data(4, 3, 2), 2),
            describe(data(0, 8, 2), 4),
        ],
        draw=functools.partial(draw_temporal_shift, describe),
        resized=lambda k: describe(data(3 * (2 + k), 16, 7 + k, 12 + k), 3),
        refusals=[
            Refusal(describe(data(7, 8, 2), 3), ValueError, "7"),
            Refusal(describe(data(6, 8, 2), 0), ValueError, "0"),
            Refusal(describe(data(6, 8, 2), -3), ValueError, "-3"),
            Refusal(describe(data(6, 8, 2), 3, 1), ValueError, "fold_div"),
            Refusal(describe(data(6), 3), ValueError, "6"),
            Refusal(describe(data(6, 8), 1.5), TypeError, "float|1.5"),
        ],
    )


_CLIP = floats(2, 3, 4, 5)

RECORDS = [
    Record(
        "tin_shift",
        plain=plain_tin_shift,
        samples=[
            call.tin_shift(data(2, 4, 6, 3), table([[1, 0, -2], [-1, 3, 1]], torch.int32)),
            call.tin_shift(data(1, 3, 4, 2, 3), table([[1, -1]])),
            call.tin_shift(data(2, 3, 2), table([[INT64_MIN, 1], [3, INT64_MAX]])),
            call.tin_shift(data(1, 0, 2, 3), table([[1]])),
        ],
        draw=_draw_tin_shift,
        resized=lambda k: call.tin_shift(
            data(3 + k, 9 + k, 4, 16 + k), table([[n - 2, 1] for n in range(3 + k)])
        ),
        refusals=[
            Refusal(call.tin_shift(data(2, 3, 4, 5), table([[1, 0]])), ValueError, "1, 2"),
            Refusal(call.tin_shift(data(1, 3, 4, 5), table([[1, 0, 1]])), ValueError, "3"),
            Refusal(call.tin_shift(data(1, 3, 0, 5), table([[1, 0]])), ValueError, "0"),
            Refusal(call.tin_shift(data(1, 3, 4, 5), table([[]])), ValueError, "0"),
            Refusal(call.tin_shift(data(2, 3, 4, 5), table([1, 0])), ValueError, "2"),
            Refusal(call.tin_shift(data(1, 3), table([[1]])), ValueError, "1, 3"),
            Refusal(call.tin_shift(data(1, 3, 4), floats(1, 2)), TypeError, "(?i)float"),
        ],
    ),
    Record(
        "temporal_interlace",
        plain=plain_temporal_interlace,
        samples=[
            call.temporal_interlace(floats(2, 4, 6, 3), floats(2, 2), floats(2, 4, 2), 4),
            call.temporal_interlace(floats(2, 5, 4, 2, 2), floats(2, 4)),
            call.temporal_interlace(floats(1, 6, 3), floats(1, 1), weight=floats(1, 6, 1)),
            call.temporal_interlace(floats(2, 3, 5, 2), floats(2, 2), channels=2),
            call.temporal_interlace(floats(2, 3, 2, 0), floats(2, 2), floats(2, 3, 2)),
        ],
        draw=_draw_temporal_interlace,
        resized=lambda k: call.temporal_interlace(
            floats(3 + k, 9 + k, 8, 16 + k), floats(3 + k, 2), floats(3 + k, 9 + k, 2), 4
        ),
        refusals=[
            Refusal(call.temporal_interlace(_CLIP, floats(1, 2)), ValueError, "1, 2"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 3)), ValueError, "3"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 2), floats(2, 2, 2)), ValueError, "2"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 2), channels=6), ValueError, "6"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 1), channels=5), ValueError, "is 5"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 2), channels=0), ValueError, "is 0"),
            Refusal(call.temporal_interlace(_CLIP, floats(2, 2), channels=-2), ValueError, "-2"),
            Refusal(call.temporal_interlace(_CLIP, table([[1], [0]])), TypeError, "offset"),
            Refusal(
                call.temporal_interlace(data(2, 3, 4, dtype=torch.int32), floats(2, 2)),
                TypeError,
                "(?i)int",
            ),
        ],
    ),
    temporal_shift_record("temporal_shift"),
]
