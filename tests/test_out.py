"""`out=` takes any strides, touches nothing else, and refuses overlap."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from records import BY_NAME, each
from support.calls import data
from support.checks import assert_same_bits, check, every_kernel
from support.layouts import WRITABLE, guarded, random_layout

import tensormove

WITH_OUT = each([BY_NAME["roll"], BY_NAME["shift"]])


def _out_for(call):
    return data(*call.operands[0].shape, dtype=call.operands[0].dtype)


@WITH_OUT
def test_samples_into_every_layout(op, device):
    for sample in op.samples:
        for layout in WRITABLE:
            out = guarded(layout(_out_for(sample)))
            check(sample.with_options(out=out), device, every_kernel(device))


@WITH_OUT
@given(draws=st.data(), rng=st.randoms(use_true_random=True))
def test_random_calls_into_random_views(op, device, draws, rng):
    drawn = draws.draw(op.calls())
    out = random_layout(rng, _out_for(drawn), writable=True)
    check(drawn.with_options(out=out), device, every_kernel(device))


@WITH_OUT
def test_out_is_returned_with_a_new_version(op, device):
    x, out = torch.randn(2, 3, 4, device=device)
    version = out._version
    assert getattr(tensormove, op.name)(x, 1, 1, out=out) is out
    assert out._version > version


OVERLAPS = {
    "same": lambda base: (base, base),
    "shifted": lambda base: (base[1:], base[:-1]),
    "transposed": lambda base: (base, base.t()),
    "one-element": lambda base: (base[:3, :3], base[2:5, 2:5]),
    "strided": lambda base: (base[:, 0:6:2], base[:, 2:8:2]),
}


@WITH_OUT
@pytest.mark.parametrize("views", OVERLAPS)
def test_overlap_with_the_input_is_refused(op, views, device):
    base = torch.randn(8, 8, device=device)
    before = base.clone()
    x, out = OVERLAPS[views](base)
    with pytest.raises(ValueError, match=f"{op.name}.*overlap"):
        getattr(tensormove, op.name)(x, 1, 1, out=out)
    assert_same_bits(base, before)


@WITH_OUT
def test_overlap_with_the_shift_table_is_refused(op, device):
    x, out = torch.ones(2, 3, 4, dtype=torch.int64, device=device)
    with pytest.raises(ValueError, match="overlap"):
        getattr(tensormove, op.name)(x, out[:, 0], 1, out=out)


@WITH_OUT
@pytest.mark.parametrize("split", [lambda b: b.chunk(2, 1), lambda b: (b[:, ::2], b[:, 1::2])])
def test_interleaved_views_that_are_disjoint_work(op, split, device):
    x, out = split(torch.randn(6, 80, device=device))
    function, before = getattr(tensormove, op.name), x.clone()
    function(x, 3, 1, out=out)
    assert_same_bits(out, function(before, 3, 1))
    assert_same_bits(x, before)


@WITH_OUT
def test_a_conjugated_out_shows_the_result(op, device):
    x, out = torch.randn(2, 3, 4, dtype=torch.complex64, device=device)
    function = getattr(tensormove, op.name)
    function(x, 1, 1, out=out.conj())
    assert torch.equal(out.conj(), function(x, 1, 1))


@WITH_OUT
@pytest.mark.parametrize("amounts", [1, [1, -2, 3]], ids=["number", "table"])
def test_lazily_negated_shifts_keep_their_sign(op, amounts, device):
    x, out = torch.randn(2, 3, 5, device=device)
    function, shifts = getattr(tensormove, op.name), torch.tensor(amounts, device=device)
    function(x, torch._neg_view(shifts), 1, out=out)
    assert_same_bits(out, function(x, -shifts, 1))


@WITH_OUT
@pytest.mark.parametrize("recorded", [0, 1], ids=["input", "out"])
def test_out_refuses_autograd(op, recorded, device):
    x, out = tensors = [torch.zeros(3, 4, device=device) for _ in range(2)]
    x += 1
    tensors[recorded].requires_grad_()
    function = getattr(tensormove, op.name)
    with pytest.raises(RuntimeError, match="grad"):
        function(x, 1, 1, out=out)
    assert not out.any()
    with torch.no_grad():
        assert function(x, 1, 1, out=out).any()
