"""Rolls in place on the CPU that follow chains of elements."""

import itertools

import pytest
import torch
from support.calls import ONE_OF_EACH_SIZE, call, data
from support.checks import check
from support.layouts import guarded

# So little scratch leaves no other way to roll in one pass.
SMALL = [{"chunk_bytes": 64, "scratch_bytes": 2048}]


@pytest.mark.parametrize("length", [1009, 1024])
def test_rolls_all_along_a_row(length):
    x = guarded(data(length, dtype=torch.int64))
    cases = [call.roll_(x, amount) for amount in range(-500, 520, 7)]
    assert sum("chains" in check(case, "cpu", SMALL) for case in cases) > len(cases) // 4


@pytest.mark.parametrize("shape", [(12, 20, 9), (7, 7, 70), (2, 45, 31)], ids=str)
def test_rolls_of_several_axes(shape):
    x = guarded(data(*shape, dtype=torch.int64))
    amounts = itertools.product((1, -3, 4), (0, -5, 6, 17), (0, 2, -7))
    cases = [call.roll_(x, amount, (0, 1, 2)) for amount in amounts]
    assert sum("chains" in check(case, "cpu", SMALL) for case in cases) > len(cases) // 4


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("sign", [1, -1])
def test_far_rolls_of_large_tensors_take_one_pass(sign, dtype):
    count = 9_000_011 // dtype.itemsize
    width = 8204 // dtype.itemsize
    for case in [
        call.roll_(data(count, dtype=dtype), sign * int(0.382 * count)),
        call.roll_(data(1201, width, dtype=dtype), (sign * 459, -101), (0, 1)),
    ]:
        assert check(case, "cpu") == {"chains"}
