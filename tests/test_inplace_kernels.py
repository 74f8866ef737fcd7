"""Each method of moving in place is right on the shapes that take it. See test_kernels.py for the
`kernels` mark, and test_chains.py for chains.
"""

import random

import pytest
import torch
from records import IN_PLACE, each
from support.calls import call, data
from support.checks import (
    SMALL_LIMITS,
    check,
    in_place_tunings,
    needs_cuda,
)
from support.layouts import guarded, stepped

BF16, U8 = torch.bfloat16, torch.uint8


@needs_cuda
@pytest.mark.parametrize("dtype", [U8, BF16])
@pytest.mark.parametrize("amount", [3, -3, 1000])
def test_narrow_elements_with_gaps_go_in_chains(dtype, amount):
    x = guarded(stepped(data(300_007, 34, dtype=dtype)))
    for case in call.roll_(x, amount, 0), call.shift_(x, amount, 0, 7):
        assert check(case, "cuda") == {"chains"}


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [U8, BF16, torch.int64])
@pytest.mark.parametrize("shape", [(1, 9_000_001), (9, 1_000_003), (5, 2**18, 8)], ids=str)
def test_short_shifts_of_long_axes_go_in_segments(shape, dtype):
    x = guarded(data(*shape, dtype=dtype))
    for amount in 1, -3:
        for case in call.roll_(x, amount, 1), call.shift_(x, amount, 1, 7):
            assert check(case, "cuda") == {"gather", "hold"}


@pytest.mark.parametrize("dtype", [U8, torch.int64])
@pytest.mark.parametrize("shape", [(3, 128, 7, 4), (2, 3, 701, 11), (2, 9, 32, 64)], ids=str)
def test_short_lines_with_gaps_in_place(shape, dtype, device):
    x = guarded(stepped(data(*shape, dtype=dtype)))
    for dims in (1, 2), (2, 3):
        for case in call.roll_(x, (-2, 3), dims), call.shift_(x, (2, -1), dims, 7):
            check(case, device, in_place_tunings(device, SMALL_LIMITS))


@pytest.mark.parametrize("amount", [1201, -1500, 1699])
def test_short_rows_roll_along_with_blocks(amount, device):
    case = call.roll_(data(4001, 5, dtype=BF16), (amount, 2), (0, 1))
    check(case, device, in_place_tunings(device, SMALL_LIMITS))


def test_a_row_too_long_to_hold_slides(device):
    assert "slide" in check(call.roll_(data(2**24 + 5, dtype=torch.float32), 12345), device)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [U8, torch.float32])
@pytest.mark.parametrize(
    ("shape", "shifts", "dims"),
    [
        ((3, 513, 511), (100, -37), (1, 2)),
        ((20, 70001), 33333, 1),
        ((3001, 1000), 1500, 0),
        ((4, 56, 56, 96), (-3, -3), (1, 2)),
    ],
)
def test_slabs_of_many_chunks(shape, shifts, dims, dtype, device):
    x = data(*shape, dtype=dtype)
    for op, kernel in (call.roll_, "hold"), (call.shift_, "slide"):  # where nothing wraps
        case = op(x, shifts, dims)
        check(case, device)
        assert device == "cpu" or check(case, device, [{"kernel": "runs"}]) == {kernel}


@pytest.mark.parametrize("op", ["roll_", "shift_"])
@pytest.mark.parametrize("shape", [(900, 17, 17, 17), (1, 2, 500_001, 5)], ids=str)
def test_short_rows_in_large_slabs(op, shape, device):
    check(getattr(call, op)(data(*shape, dtype=BF16), (-1, 3, -2), (1, 2, 3)), device)


@pytest.mark.kernels
@each(IN_PLACE)
def test_in_place_kernels(op, device):
    rng = random.Random(0)
    for nbytes in (300, 3_000, 3_000, 20_000):
        check(op.random_call(rng, nbytes), device, in_place_tunings(device, SMALL_LIMITS))


@pytest.mark.kernels
@pytest.mark.parametrize("amount", [1, -37, 2003, 5003])
@pytest.mark.parametrize("dtype", [U8, torch.float32])
def test_sliding_kernel(amount, dtype, device):
    row = guarded(data(10007, dtype=dtype))
    ran = check(call.roll_(row, amount), device, in_place_tunings(device, SMALL_LIMITS))
    ran |= check(call.shift_(row, amount, 0, 1), device, in_place_tunings(device, SMALL_LIMITS))
    assert "slide" in ran
