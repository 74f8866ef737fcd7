"""The reference is the oracle of the other tests, so it answers to plain code and to literals."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from records import ALL, COPYING, each
from support import oracle
from support.calls import Operand
from support.checks import noting
from support.layouts import READABLE, channels_last, sliced_channels_last, strides_of
from torch.fx.experimental.proxy_tensor import make_fx

import tensormove
from tensormove import reference


class _Plain:
    def __init__(self, op):
        setattr(self, op.name, op.plain)


def _assert_matches_plain_code(op, call):
    call = call.map(
        lambda o: o if o.values is not None else Operand(o.shape, torch.float64, numeric=True)
    )
    tensors = call.tensors()
    with noting(call):
        expected = call.function(_Plain(op), pure=True)(*tensors)
        actual = call.function(oracle, pure=True)(*tensors)
        torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-12)


@each(ALL)
def test_samples_match_plain_code(op):
    for call in op.samples:
        _assert_matches_plain_code(op, call)


@each(ALL)
@given(draws=st.data())
def test_random_calls_match_plain_code(op, draws):
    _assert_matches_plain_code(op, draws.draw(op.calls(sizes=(100, 2_000))))


@pytest.mark.parametrize("library", [reference, tensormove], ids=["reference", "tensormove"])
def test_worked_examples(library):
    rows = torch.tensor([[0, 1, 2], [3, 4, 5]])
    assert library.roll(rows, torch.tensor([1, -1]), 1).tolist() == [[2, 0, 1], [4, 5, 3]]
    assert library.shift(rows, 1, 1, fill_value=9).tolist() == [[9, 0, 1], [9, 3, 4]]
    assert library.group_shift(rows, [1, -1], 1, 0).tolist() == [[0, 0, 1], [4, 5, 0]]

    frames = torch.tensor([10.0, 20.0, 30.0]).view(1, 3, 1)
    assert library.tin_shift(frames, torch.tensor([[1]])).flatten().tolist() == [0, 10, 20]
    mixed = library.temporal_interlace(frames, torch.tensor([[-0.25]]))
    assert mixed.flatten().tolist() == [12.5, 22.5, 22.5]

    image = torch.arange(6).view(1, 6, 1)
    assert library.window_partition(image, 4, 1).flatten().tolist() == [1, 2, 3, 4, 5, 0, 0, 0]
    rolled_first = library.window_partition(image + 1, 4, 1, roll_first=True)
    assert rolled_first.flatten().tolist() == [2, 3, 4, 5, 6, 1, 0, 0]
    assert library.batch_to_space(torch.ones(4, 1, 1, 1), 2, [[0, 2], [0, 0]]).shape == (1, 0, 2, 1)


@pytest.mark.parametrize("library", [reference, tensormove], ids=["reference", "tensormove"])
@pytest.mark.parametrize("dim", [0, -1])
def test_a_scalar_counts_as_having_one_axis(library, dim):
    x = torch.tensor(3.0)
    for one in (1, torch.tensor(1)):
        assert library.roll(x, one, dim).tolist() == 3
        assert library.shift(x, one, dim, 9).tolist() == 9
        assert library.shift(x, 0 * one, dim, 9).tolist() == 3
    assert library.fftshift(x, dim).tolist() == library.ifftshift(x, dim).tolist() == 3


@pytest.mark.parametrize("layout", READABLE)
def test_result_strides_follow_pytorch(layout):
    image = layout(Operand((2, 8, 6, 4), numeric=True)).make()
    assert reference.roll(image, 1, 2).stride() == torch.flip(image, [2]).stride()
    assert reference.pixel_shuffle(image, 2).stride() == torch.pixel_shuffle(image, 2).stride()
    assert reference.depth_to_space(image, 2).is_contiguous()
    kept = layout in (channels_last, sliced_channels_last)
    result = reference.space_to_batch(image, 2, channels_first=True)
    assert result.is_contiguous(memory_format=torch.channels_last) == kept


@each(COPYING)
def test_one_symbolic_trace_serves_other_sizes(op):
    first = op.resized(0).with_numbers()
    function = first.function(reference)
    graph = make_fx(function, tracing_mode="symbolic")(*first.tensors())
    for k in (1, 6):
        tensors = op.resized(k).with_numbers().tensors()
        actual, expected = graph(*tensors), function(*tensors)
        assert torch.equal(actual, expected)
        assert strides_of(actual) == strides_of(expected)
