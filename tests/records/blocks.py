import itertools
import math

import torch
from support.calls import call, data

from .record import Record, Refusal, draw_shape
from .shifts import listed


def _lattices(block):
    """For each position in a block, the slices that pick that position from every block."""
    for position in itertools.product(*map(range, block)):
        yield tuple(slice(start, None, step) for start, step in zip(position, block, strict=True))


def _with_channels_last(op):
    def run(input, block, *args, channels_first=False, **kwargs):
        if channels_first:
            return op(input.movedim(1, -1), block, *args, **kwargs).movedim(-1, 1)
        return op(input, block, *args, **kwargs)

    return run


def _inside(margins, sizes):
    return (slice(None), *(slice(a, n - b) for (a, b), n in zip(margins, sizes, strict=False)))


def _grown(shape, factors):
    return [n * f for n, f in itertools.zip_longest(shape, factors, fillvalue=1)]


@_with_channels_last
def plain_batch_to_space(input, block, crops=None):
    block = listed(block, input.ndim - 2)
    batch = len(input) // math.prod(block)
    result = input.new_empty(batch, *_grown(input.shape[1:], block))
    for k, lattice in enumerate(_lattices(block)):
        result[(slice(None), *lattice)] = input[k * batch : (k + 1) * batch]
    return result[_inside(crops or [], result.shape[1:])]


@_with_channels_last
def plain_space_to_batch(input, block, paddings=None):
    paddings = paddings or []
    sizes = [n + sum(p) for n, p in itertools.zip_longest(input.shape[1:], paddings, fillvalue=())]
    padded = input.new_zeros(len(input), *sizes)
    padded[_inside(paddings, sizes)] = input
    lattices = _lattices(listed(block, input.ndim - 2))
    return torch.cat([padded[(slice(None), *lattice)] for lattice in lattices])


@_with_channels_last
def plain_depth_to_space(input, block, order="dcr"):
    block = listed(block, input.ndim - 2)
    count = math.prod(block)
    channels = input.shape[-1] // count
    result = input.new_empty(len(input), *_grown(input.shape[1:-1], block), channels)
    for k, lattice in enumerate(_lattices(block)):
        part = slice(k * channels, (k + 1) * channels) if order == "dcr" else slice(k, None, count)
        result[(slice(None), *lattice)] = input[..., part]
    return result


@_with_channels_last
def plain_space_to_depth(input, block, order="dcr"):
    parts = [input[(slice(None), *lattice)] for lattice in _lattices(listed(block, input.ndim - 2))]
    return torch.stack(parts, -2 if order == "dcr" else -1).flatten(-2)


def _draw_blocks(rng, elements):
    """A block, the batch, the spatial sizes in blocks, and the channels."""
    axes = rng.choice([1, 2, 2, 2, 3])
    block = [rng.choice([1, 2, 2, 3, 4, 5]) for _ in range(axes)]
    block = rng.choice([block, [block[0]] * axes])
    batch, *spatial, channels = draw_shape(rng, axes + 2, elements // math.prod(block))
    return block, batch, spatial, channels


def _draw_margins(rng, sizes):
    befores = [min(rng.choice([0, 0, 1, 2, 3, 7]), size) for size in sizes]
    return [
        [a, min(rng.choice([0, 0, 1, 2, 5]), n - a)] for a, n in zip(befores, sizes, strict=True)
    ]


def _draw_image(rng, batch, spatial, channels, riders=()):
    if rng.random() < 0.5:
        return data(batch, channels, *spatial, *riders), True
    return data(batch, *spatial, *riders, channels), False


def _draw_riders(rng):
    return rng.choice([(), (), (), (2,), (3, 1)])


def _draw_batch_to_space(rng, elements):
    block, batch, spatial, channels = _draw_blocks(rng, elements)
    crops = rng.choice([None, _draw_margins(rng, _grown(spatial, block))])
    input, first = _draw_image(rng, batch * math.prod(block), spatial, channels, _draw_riders(rng))
    return call.batch_to_space(input, block, crops, channels_first=first)


def _draw_space_to_batch(rng, elements):
    block, batch, spatial, channels = _draw_blocks(rng, elements)
    spatial = _grown(spatial, block)
    paddings = rng.choice([None, _draw_margins(rng, spatial)])
    if paddings:
        spatial = [size - sum(pair) for size, pair in zip(spatial, paddings, strict=True)]
    input, first = _draw_image(rng, batch, spatial, channels, _draw_riders(rng))
    return call.space_to_batch(input, block, paddings, channels_first=first)


def _draw_depth_to_space(rng, elements):
    block, batch, spatial, channels = _draw_blocks(rng, elements)
    input, first = _draw_image(rng, batch, spatial, channels * math.prod(block))
    return call.depth_to_space(input, block, channels_first=first, order=rng.choice(["dcr", "crd"]))


def _draw_space_to_depth(rng, elements):
    block, batch, spatial, channels = _draw_blocks(rng, elements)
    input, first = _draw_image(rng, batch, _grown(spatial, block), channels)
    return call.space_to_depth(input, block, channels_first=first, order=rng.choice(["dcr", "crd"]))


def _draw_pixels(rng, elements):
    factor = rng.choice([1, 2, 2, 2, 3, 4, 8])
    return factor, draw_shape(rng, rng.choice([3, 4, 4, 4, 5, 6]), elements // factor**2)


def _draw_pixel_shuffle(rng, elements):
    r, (*batch, channels, height, width) = _draw_pixels(rng, elements)
    return call.pixel_shuffle(data(*batch, channels * r * r, height, width), r)


def _draw_pixel_unshuffle(rng, elements):
    r, (*batch, channels, height, width) = _draw_pixels(rng, elements)
    return call.pixel_unshuffle(data(*batch, channels, height * r, width * r), r)


def plain_pixel_shuffle(input, upscale_factor):
    return torch.pixel_shuffle(input.contiguous(), upscale_factor)


def plain_pixel_unshuffle(input, downscale_factor):
    if input.numel() == 0:  # PyTorch returns an empty input with its shape unchanged.
        *batch, channels, height, width = input.shape
        r = downscale_factor
        return input.new_empty(*batch, channels * r * r, height // r, width // r)
    return torch.pixel_unshuffle(input.contiguous(), downscale_factor)


def _block_refusals(describe):
    return [
        Refusal(describe(data(4, 4, 4, 4), 0), ValueError, "0"),
        Refusal(describe(data(4, 4, 4, 4), -2), ValueError, "-2"),
        Refusal(describe(data(4, 4, 4, 4), 2.0), TypeError, "float|2.0"),
        Refusal(describe(data(4, 4, 4, 4), 2**32), ValueError),
        Refusal(describe(data(4), 2), ValueError, "4"),
    ]


def _batch_refusals(describe):
    return [
        *_block_refusals(describe),
        Refusal(describe(data(4, 4), [1, 2, 2]), ValueError, "3|1, 2, 2"),
        Refusal(describe(data(4, 4, 4, 1), 2, [[-2, 0], [0, 0]]), ValueError, "-2"),
        Refusal(describe(data(4, 4, 4, 1), 2, [[0, 0]] * 3), ValueError),
        Refusal(describe(data(4, 4, 4, 1), 2, [[0, 0, 0], [0]]), (TypeError, ValueError)),
        Refusal(describe(data(4, 4, 4, 1), 2, [[2**63 - 2, 2**63 - 2], [0, 0]]), ValueError),
    ]


def _depth_refusals(describe):
    return [
        *_block_refusals(describe),
        Refusal(describe(data(1, 4, 4, 8), (2, 2, 2)), ValueError, "3|2, 2, 2"),
        Refusal(describe(data(1, 4, 4, 4), 2, order="rcd"), ValueError, "rcd"),
        Refusal(describe(data(1, 2, 2, 2, 2, 16), 2), ValueError),
    ]


RECORDS = [
    Record(
        "batch_to_space",
        plain=plain_batch_to_space,
        samples=[
            call.batch_to_space(data(8, 2, 3, 2), 2, [[0, 1], [1, 1]]),
            call.batch_to_space(data(6, 2, 2, 3), (2, 3), channels_first=True),
            call.batch_to_space(data(4, 3, 2, 2), [2], crops=[[1, 2]]),
            call.batch_to_space(data(8, 2, 1, 2, 2), 2, channels_first=True),
            call.batch_to_space(data(2, 2, 3, 2), 1),
            call.batch_to_space(data(4, 1, 1, 1), 2, [[0, 2], [0, 0]]),
        ],
        draw=_draw_batch_to_space,
        resized=lambda k: call.batch_to_space(
            data(8 + 4 * k, 5 + k, 13 + k, 3), 2, [[0, 1], [1, 1]]
        ),
        refusals=[
            *_batch_refusals(call.batch_to_space),
            Refusal(call.batch_to_space(data(7, 2, 2, 1), 2), ValueError, "7"),
            Refusal(call.batch_to_space(data(4, 2, 2, 1), 2, [[3, 2], [0, 0]]), ValueError, "3"),
        ],
    ),
    Record(
        "space_to_batch",
        plain=plain_space_to_batch,
        samples=[
            call.space_to_batch(data(2, 3, 4, 2), 2, [[0, 1], [1, 1]]),
            call.space_to_batch(data(1, 2, 4, 6), (2, 3), channels_first=True),
            call.space_to_batch(data(2, 3, 2, 2), [3], paddings=[[4, 2]]),
            call.space_to_batch(data(1, 2, 2, 4, 2), 2, channels_first=True),
            call.space_to_batch(data(2, 2, 3, 2), 1),
            call.space_to_batch(data(1, 0, 2, 1), 2, [[0, 2], [0, 0]]),
        ],
        draw=_draw_space_to_batch,
        resized=lambda k: call.space_to_batch(
            data(2 + k, 7 + 2 * k, 20 + 2 * k, 3), 2, [[0, 1], [1, 1]]
        ),
        refusals=[
            *_batch_refusals(call.space_to_batch),
            Refusal(call.space_to_batch(data(1, 7, 2, 1), 2), ValueError, "7"),
            Refusal(call.space_to_batch(data(1, 6, 2, 1), 2, [[0, 1], [0, 0]]), ValueError, "6|7"),
        ],
    ),
    Record(
        "depth_to_space",
        plain=plain_depth_to_space,
        samples=[
            call.depth_to_space(data(2, 2, 3, 8), 2),
            call.depth_to_space(data(1, 12, 2, 3), (3, 2), channels_first=True, order="crd"),
            call.depth_to_space(data(2, 6, 4), 3, channels_first=True),
            call.depth_to_space(data(1, 2, 1, 2, 8), [2, 1, 2], order="crd"),
            call.depth_to_space(data(2, 2, 3, 2), 1),
            call.depth_to_space(data(0, 2, 3, 4), 2),
        ],
        draw=_draw_depth_to_space,
        resized=lambda k: call.depth_to_space(data(2 + k, 7 + k, 13 + k, 12), 2),
        refusals=[
            *_depth_refusals(call.depth_to_space),
            Refusal(call.depth_to_space(data(1, 2, 2, 7), 2), ValueError, "7"),
        ],
    ),
    Record(
        "space_to_depth",
        plain=plain_space_to_depth,
        samples=[
            call.space_to_depth(data(2, 4, 6, 2), 2),
            call.space_to_depth(data(1, 2, 6, 4), (3, 2), channels_first=True, order="crd"),
            call.space_to_depth(data(2, 2, 9), 3, channels_first=True),
            call.space_to_depth(data(1, 4, 1, 4, 2), [2, 1, 2], order="crd"),
            call.space_to_depth(data(2, 2, 3, 2), 1),
            call.space_to_depth(data(2, 0, 4, 3), 2),
        ],
        draw=_draw_space_to_depth,
        resized=lambda k: call.space_to_depth(data(2 + k, 8 + 2 * k, 20 + 2 * k, 3), 2),
        refusals=[
            *_depth_refusals(call.space_to_depth),
            Refusal(call.space_to_depth(data(1, 2, 7, 3), 2), ValueError, "7"),
        ],
    ),
    Record(
        "pixel_shuffle",
        plain=plain_pixel_shuffle,
        samples=[
            call.pixel_shuffle(data(2, 8, 2, 3), 2),
            call.pixel_shuffle(data(9, 2, 2), upscale_factor=3),
            call.pixel_shuffle(data(2, 3, 4, 1, 2), 2),
            call.pixel_shuffle(data(1, 2, 2, 3), 1),
            call.pixel_shuffle(data(0, 4, 2, 3), 2),
        ],
        draw=_draw_pixel_shuffle,
        resized=lambda k: call.pixel_shuffle(data(2 + k, 12, 7 + k, 13 + k), 2),
        refusals=[
            *_block_refusals(call.pixel_shuffle),
            Refusal(call.pixel_shuffle(data(1, 7, 2, 2), 2), ValueError, "7"),
        ],
    ),
    Record(
        "pixel_unshuffle",
        plain=plain_pixel_unshuffle,
        samples=[
            call.pixel_unshuffle(data(2, 2, 4, 6), 2),
            call.pixel_unshuffle(data(1, 6, 3), downscale_factor=3),
            call.pixel_unshuffle(data(2, 3, 1, 2, 4), 2),
            call.pixel_unshuffle(data(1, 2, 2, 3), 1),
            call.pixel_unshuffle(data(2, 0, 2, 4), 2),
        ],
        draw=_draw_pixel_unshuffle,
        resized=lambda k: call.pixel_unshuffle(data(2 + k, 3, 8 + 2 * k, 20 + 2 * k), 2),
        refusals=[
            *_block_refusals(call.pixel_unshuffle),
            Refusal(call.pixel_unshuffle(data(1, 1, 2, 7), 2), ValueError, "7"),
        ],
    ),
]
