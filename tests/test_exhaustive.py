"""Every argument on small sizes, where the edges of runs, words and tiles meet."""

import itertools

import pytest
import torch
from support import oracle
from support.calls import ONE_OF_EACH_SIZE, call, data, table
from support.checks import assert_same_bits, check, every_kernel, in_place_tunings, noting

import tensormove
from tensormove import _tuning

SIZES = pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE, ids=lambda d: f"{d.itemsize}-byte")


def _check_all(name, x, arguments, device):
    """Runs the op for all `arguments` and compares once, which spares a sync per call."""
    expected = torch.stack([getattr(oracle, name)(x.clone(), *args) for args in arguments])
    function, moved = getattr(tensormove, name), x.to(device)
    for tuning in in_place_tunings(device, []) if name.endswith("_") else every_kernel(device):
        with _tuning.tuned(**tuning), noting(name, x.shape, tuning):
            actual = torch.stack([function(moved.clone(), *args) for args in arguments])
            assert_same_bits(actual, expected)


@SIZES
@pytest.mark.parametrize("name", ["roll", "shift", "roll_", "shift_"])
def test_every_shift_of_short_rows(name, dtype, device):
    for size in range(1, 2 + max(70 // dtype.itemsize, 9)):
        shifts = [(amount, 1) for amount in range(-size - 1, size + 2)]
        _check_all(name, data(3, size, dtype=dtype).make(), shifts, device)


@pytest.mark.parametrize("name", ["roll", "shift", "roll_", "shift_"])
def test_every_pair_of_shifts(name, device):
    for height, width, channels in itertools.product((1, 2, 5), (1, 3, 4), (1, 3)):
        pairs = itertools.product(range(-height, height + 1), range(-width, width + 1))
        x = data(2, height, width, channels, dtype=torch.int16).make()
        _check_all(name, x, [(pair, (1, 2)) for pair in pairs], device)


def test_every_alignment_of_source_and_destination(device):
    for source, destination in itertools.product(range(16), repeat=2):
        x = data(3, 83, dtype=torch.uint8)
        out = x.but(offset=16 + destination, tail=16)
        check(call.roll(x.but(offset=source), 21, 1, out=out), device, every_kernel(device))


def test_every_table_of_a_short_clip(device):
    for pair in itertools.product(range(-4, 5), repeat=2):
        check(call.tin_shift(data(1, 3, 4, 5), table([list(pair)])), device, every_kernel(device))


def test_every_margin_of_small_blocks(device):
    for block, size, before, after in itertools.product((1, 2, 3), range(5), range(4), range(4)):
        margins, tunings = [[before, after]], every_kernel(device)
        if before + after <= size * block:
            check(call.batch_to_space(data(2 * block, size, 3), [block], margins), device, tunings)
        if (before + size + after) % block == 0:
            check(call.space_to_batch(data(2, size, 3), [block], margins), device, tunings)


@pytest.mark.parametrize("roll_first", [False, True])
def test_every_window_of_a_short_axis(roll_first, device):
    for extent, size in itertools.product(range(1, 10), range(1, 6)):
        shifts = range(-extent - size, extent + size + 1)
        image = data(2, extent, 3, dtype=torch.int16).make()
        _check_all("window_partition", image, [(size, s, roll_first) for s in shifts], device)
        windows = data(2 * -(-extent // size), size, 3, dtype=torch.int16).make()
        _check_all("window_merge", windows, [([extent], s, roll_first) for s in shifts], device)


@SIZES
def test_every_edge_of_a_transposed_tile(dtype, device):
    sides = (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130)
    for channels, length in itertools.product(sides, repeat=2):
        _check_all("spatial2seqlen", data(2, channels, length, dtype=dtype).make(), [()], device)
