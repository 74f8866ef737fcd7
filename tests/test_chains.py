"""Moves in place that follow chains of elements: every shift of small tensors, and large ones."""

import itertools

import pytest
import torch
from support.calls import ONE_OF_EACH_SIZE, call, data
from support.checks import check
from support.layouts import guarded

# So little scratch leaves no other way to roll in one pass.
SMALL = [{"chunk_bytes": 64, "scratch_bytes": 2048}]


def _both(x, amounts, dims):
    return call.roll_(x, amounts, dims), call.shift_(x, amounts, dims, 7)


@pytest.mark.parametrize("length", [1009, 1024])
def test_shifts_all_along_a_row(length, device):
    x = guarded(data(length, dtype=torch.int64))
    cases = [case for amount in range(-500, 520, 7) for case in _both(x, amount, 0)]
    assert sum("chains" in check(case, device, SMALL) for case in cases) > len(cases) // 8


@pytest.mark.parametrize("shape", [(12, 20, 9), (7, 7, 70), (2, 45, 31)], ids=str)
def test_shifts_of_several_axes(shape, device):
    x = guarded(data(*shape, dtype=torch.int64))
    amounts = itertools.product((1, -3, 4), (0, -5, 6, 17), (0, 2, -7))
    cases = [case for amount in amounts for case in _both(x, amount, (0, 1, 2))]
    assert sum("chains" in check(case, device, SMALL) for case in cases) > len(cases) // 8


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("sign", [1, -1])
def test_far_rolls_of_large_tensors_take_one_pass(sign, dtype, device):
    count = 9_000_011 // dtype.itemsize
    width = 8204 // dtype.itemsize
    for case in [
        call.roll_(data(count, dtype=dtype), sign * int(0.382 * count)),
        call.roll_(data(1201, width, dtype=dtype), (sign * 459, -101), (0, 1)),
    ]:
        ran = check(case, device)
        assert ran == {"chains"} or (device == "cuda" and dtype.itemsize < 8)
