import itertools
import math

import torch
from support.calls import FLOATS, INT64_MAX, INT64_MIN, call, data, floats, table

from .record import Record, Refusal, draw_float, draw_shape, draw_shift
from .shifts import listed, plain_roll


def _padded(spatial, size):
    return [math.ceil(extent / side) * side for extent, side in zip(spatial, size, strict=True)]


def _boxes(padded, size):
    """The slices of each window, in row-major order."""
    spans = [
        [slice(start, start + side) for start in range(0, extent, side)]
        for extent, side in zip(padded, size, strict=True)
    ]
    return [(slice(None), *box) for box in itertools.product(*spans)]


def plain_window_partition(input, size, shift=0, roll_first=False, dtype=None):
    batch, *spatial, channels = input.shape
    size, dims = listed(size, len(spatial)), list(range(1, input.ndim - 1))
    padded = _padded(spatial, size)

    def roll(x):
        back = [
            -s % max(x.shape[d], 1) for s, d in zip(listed(shift, len(dims)), dims, strict=True)
        ]
        return plain_roll(x, back, dims)

    image = input.new_zeros(batch, *padded, channels)
    image[(slice(None), *map(slice, spatial))] = roll(input) if roll_first else input
    image = image if roll_first else roll(image)
    boxes = _boxes(padded, size)
    windows = input.new_empty(batch, len(boxes), *size, channels, dtype=dtype)
    for k, box in enumerate(boxes):
        windows[:, k] = image[box]
    return windows.flatten(0, 1)


def plain_window_merge(
    windows, spatial, shift=0, roll_first=False, residual=None, scale=None, size=None
):
    size = listed(windows.shape[1:-1] if size is None else size, len(spatial))
    padded, dims = _padded(spatial, size), list(range(1, len(spatial) + 1))
    boxes = _boxes(padded, size)
    batch = len(windows) // max(len(boxes), 1) if residual is None else len(residual)
    image = windows.new_empty(batch, *padded, windows.shape[-1])
    for k, box in enumerate(boxes):
        image[box] = windows[k :: len(boxes)].reshape(image[box].shape)
    inside = (slice(None), *map(slice, spatial))
    if roll_first:
        image = plain_roll(image[inside], shift, dims)
    else:
        image = plain_roll(image, shift, dims)[inside]
    if scale is not None:
        image = (image.movedim(0, -1) * scale.flatten()).movedim(-1, 0)
    return image if residual is None else residual + image


def _draw_windows(rng, elements):
    axes = rng.choice([1, 2, 2, 2, 3])
    batch, *spatial, channels = draw_shape(rng, axes + 2, elements)
    size = [rng.choice([1, 2, 3, 4, 7, 8]) for _ in spatial]
    size = [min(side, 2 * extent + 1) for side, extent in zip(size, spatial, strict=True)]
    if rng.random() < 0.4:
        spatial = _padded(spatial, size)
    shift = rng.choice([0, [n // 2 for n in size], [draw_shift(rng, n) for n in spatial]])
    return batch, spatial, channels, size, shift, rng.random() < 0.4


def _draw_window_partition(rng, elements):
    batch, spatial, channels, *options = _draw_windows(rng, elements)
    if rng.random() < 0.6:
        return call.window_partition(data(batch, *spatial, channels), *options)
    return call.window_partition(floats(batch, *spatial, channels), *options, rng.choice(FLOATS))


def _draw_window_merge(rng, elements):
    batch, spatial, channels, size, shift, roll_first = _draw_windows(rng, elements)
    options = {}
    if rng.random() < 0.5:
        options["residual"] = floats(batch, *spatial, channels, dtype=draw_float(rng))
    if rng.random() < 0.3 and all(spatial):
        options["scale"] = floats(batch, *rng.choice([(), (1, 1, 1)]), dtype=draw_float(rng))
    operand = floats if options else data
    count, sides = math.prod(_padded(spatial, size)) // math.prod(size), size
    if rng.random() < 0.3:
        options["size"], sides = size, [math.prod(size)]
    windows = operand(batch * count, *sides, channels)
    return call.window_merge(windows, spatial, shift, roll_first, **options)


def _resized_window_merge(k):
    # The image's size is an argument, so only the batch and the channels are free.
    batch, channels = 2 + k, 13 + k
    return call.window_merge(
        floats(batch * 6, 4, 4, channels),
        (7, 12),
        1,
        residual=floats(batch, 7, 12, channels),
        scale=floats(batch),
    )


_WINDOWS = floats(8, 2, 2, 3)

RECORDS = [
    Record(
        "window_partition",
        plain=plain_window_partition,
        samples=[
            call.window_partition(data(2, 5, 4, 3), (3, 2), 1),
            call.window_partition(data(1, 5, 4, 2), 3, (2, -1), roll_first=True),
            call.window_partition(data(2, 4, 4, 2), 2),
            call.window_partition(data(2, 7, 3), 4, shift=INT64_MIN),
            call.window_partition(data(1, 3, 2, 4, 2), [2, 3, 2], [1, 7, 0]),
            call.window_partition(floats(1, 3, 4, 2), 2, 1, dtype=torch.float64),
            call.window_partition(data(2, 0, 4, 3), 2, 1),
        ],
        draw=_draw_window_partition,
        resized=lambda k: call.window_partition(data(2 + k, 9 + k, 15 + k, 3), 4, 2),
        refusals=[
            Refusal(call.window_partition(data(1, 4, 4, 3), 0), ValueError, "0"),
            Refusal(call.window_partition(data(1, 4, 4, 3), (2, -2)), ValueError, "-2"),
            Refusal(call.window_partition(data(1, 4, 4, 3), (2, 2, 2)), ValueError, "3|2, 2, 2"),
            Refusal(call.window_partition(data(1, 4, 4, 3), 2, (1, 1, 1)), ValueError, "shift"),
            Refusal(call.window_partition(data(1, 4, 4, 3), INT64_MAX), ValueError),
            Refusal(call.window_partition(data(1, 4, 4, 3), 2.5), TypeError, "float|2.5"),
            Refusal(call.window_partition(data(4, 3), 2), ValueError, "4, 3"),
            Refusal(call.window_partition(data(1, 2, 2, 2, 2, 3), 2), ValueError),
            Refusal(call.window_partition(data(1, 4, 3), 2, dtype=torch.int32), TypeError),
        ],
    ),
    Record(
        "window_merge",
        plain=plain_window_merge,
        samples=[
            call.window_merge(
                floats(8, 3, 2, 2), (5, 4), 1, residual=floats(2, 5, 4, 2), scale=floats(2)
            ),
            call.window_merge(data(4, 3, 3, 2), (5, 4), (2, -1), roll_first=True),
            call.window_merge(data(8, 6, 2), [4, 5], 1, size=(2, 3)),
            call.window_merge(data(4, 4, 3), [7], shift=INT64_MIN),
            call.window_merge(data(4, 2, 3, 2, 2), [3, 2, 4], [1, 7, 0]),
            call.window_merge(floats(8, 4, 2), (4, 3), scale=floats(2, 1, 1, 1), size=2),
            call.window_merge(floats(4, 2, 2, 3), (4, 4), residual=floats(1, 4, 4, 3)),
            call.window_merge(floats(0, 2, 2, 3), (0, 4), residual=floats(2, 0, 4, 3)),
        ],
        draw=_draw_window_merge,
        resized=_resized_window_merge,
        refusals=[
            Refusal(call.window_merge(data(7, 2, 2, 3), (4, 4)), ValueError, "7"),
            Refusal(call.window_merge(_WINDOWS, (4, -4)), ValueError, "-4"),
            Refusal(call.window_merge(_WINDOWS, (4, 4, 4)), ValueError),
            Refusal(call.window_merge(_WINDOWS, 4.0), TypeError, "spatial.*sequence"),
            Refusal(call.window_merge(data(8, 4, 3), (4, 4)), ValueError, "size"),
            Refusal(call.window_merge(data(8, 5, 3), (4, 4), size=2), ValueError, "5"),
            Refusal(call.window_merge(_WINDOWS, (4, 4), size=(4, 1)), ValueError),
            Refusal(call.window_merge(_WINDOWS, (4, 4), scale=floats(5)), ValueError, "5"),
            Refusal(call.window_merge(_WINDOWS, (4, 4), scale=table([1, 0])), TypeError),
            Refusal(
                call.window_merge(_WINDOWS, (4, 4), residual=floats(2, 4, 5, 3)), ValueError, "4, 5"
            ),
            Refusal(
                call.window_merge(data(4, 2, 3, dtype=torch.int32), [4], scale=floats(2)),
                TypeError,
                "(?i)int",
            ),
        ],
    ),
]
