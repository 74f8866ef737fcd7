"""Gradients are true, to the second order and in forward mode, and cost no saved activations."""

import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from records import ALL, BY_NAME, COPYING, each
from support import oracle
from support.calls import FLOATS, call, floats, is_differentiable
from support.checks import assert_same_bits, assert_same_gradients, gradients, noting
from support.layouts import random_layout
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import tensormove

WITH_FLOAT_OPERANDS = ("window_merge", "seqlen2spatial", "temporal_interlace")


@each(ALL)
def test_gradcheck(op, device):
    for sample in op.samples:
        sample = sample.with_numbers(torch.float64)
        # The full Jacobian takes a call per element, so only the CPU builds it, and only once.
        fast = device != "cpu" or sample.source() != op.samples[0].source()
        function, inputs = sample.function(pure=True), sample.leaves(device)
        if all(t.numel() for t in inputs) and function(*inputs).numel():
            with noting(sample):
                assert gradcheck(function, inputs, fast_mode=fast, check_forward_ad=True)
                assert gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


@each([op for op in ALL if not all(sample.computes for sample in op.samples)])
def test_complex_gradcheck(op, device):
    sample = next(s for s in op.samples if not s.computes).with_numbers(torch.complex128)
    function = sample.function(pure=True)
    assert gradcheck(
        lambda x, *others: function(x.conj(), *others).conj(),
        sample.leaves(device),
        fast_mode=True,
        check_forward_ad=True,
    )


@each(ALL)
def test_sample_gradients_match_the_reference(op, device):
    for sample in op.samples:
        for dtype in FLOATS:
            assert_same_gradients(sample.with_numbers(dtype), device)


@each(ALL)
@settings(max_examples=settings().max_examples // 3)
@given(draws=st.data(), rng=st.randoms(use_true_random=True))
def test_random_gradients_match_the_reference(op, device, draws, rng):
    drawn = draws.draw(op.calls(sizes=(100, 2_000, 50_000)))
    dtype = rng.choice(FLOATS)
    if not drawn.computes:
        drawn = drawn.map(lambda o: o if o.numeric else o.but(dtype=dtype, numeric=True))
    result = drawn.function(oracle)(*drawn.tensors())
    grad = random_layout(rng, floats(*result.shape, dtype=result.dtype), writable=False)
    assert_same_gradients(drawn, device, grad.make())


@each([op for op in ALL if len(op.samples[0].operands) > 1 and op.name != "tin_shift"])
def test_each_input_gets_its_gradient_alone(op, device):
    sample = op.samples[0].with_numbers(torch.float64)
    function, tensors = sample.function(pure=True), sample.tensors(device)
    for k, tensor in enumerate(tensors):
        inputs = [*tensors[:k], tensor.clone().requires_grad_(), *tensors[k + 1 :]]
        assert gradcheck(function, inputs, fast_mode=True, check_forward_ad=True), k


@each(ALL)
def test_pure_moves_save_no_activations(op, device):
    saved = []
    for sample in op.samples:
        if not sample.computes or op.name == "seqlen2spatial":
            with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
                sample.function(pure=True)(*sample.leaves(device))
    assert not [tensor for tensor in saved if is_differentiable(tensor)]


@each(COPYING)
def test_nothing_is_recorded_without_grad(op):
    sample = op.samples[0]
    for mode in (torch.no_grad, torch.inference_mode):
        inputs = sample.leaves("cpu")
        with mode():
            assert not sample.function()(*inputs).requires_grad


def test_tin_shift_gradient_moves_the_other_way(device):
    x = torch.zeros(1, 3, 1, device=device, requires_grad=True)
    shift = torch.tensor([[1]], device=device)
    grad = torch.tensor([10.0, 20.0, 30.0], device=device).view(1, 3, 1)
    tensormove.tin_shift(x, shift).backward(grad)
    assert x.grad.flatten().tolist() == [20, 30, 0]
    assert torch.equal(torch.ops.tensormove.tin_shift_backward(grad, shift), x.grad)
    assert torch.equal(tensormove.reference.tin_shift_backward(grad, shift), x.grad)


@pytest.mark.parametrize("name", ["roll", "shift", "tin_shift"])
def test_overwriting_a_saved_shift_table_is_detected(name, device):
    x = torch.randn(2, 3, 1, device=device, requires_grad=True)
    shifts = torch.ones(2, 1, dtype=torch.int64, device=device)
    result = getattr(tensormove, name)(x, shifts, *([] if name == "tin_shift" else [1]))
    shifts += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_an_integer_offset_gets_the_right_hand_derivative(device):
    x = torch.randn(1, 5, 3, 4, dtype=torch.float64, device=device)
    offset = torch.tensor([[-1.0, 0.0, 2.0]], dtype=torch.float64, device=device)
    grad = torch.randn_like(x)
    result, _, actual = gradients(tensormove.temporal_interlace, [x, offset], grad)
    slope = (tensormove.temporal_interlace(x, offset + 0.5) - result) / 0.5
    torch.testing.assert_close(actual, (slope * grad).sum((1, 3)))

    # Forward mode and a recorded backward pass do without the backward kernel.
    function = functools.partial(tensormove.temporal_interlace, x)
    _, tangent = torch.func.jvp(function, (offset,), (torch.ones_like(offset),))
    torch.testing.assert_close(tangent, slope)
    offset.requires_grad_()
    (recorded,) = torch.autograd.grad(function(offset), offset, grad, create_graph=True)
    torch.testing.assert_close(recorded, actual)


@pytest.mark.filterwarnings("error")
def test_real_entries_of_a_complex_buffer_get_a_real_gradient(device):
    sample = call.shift_append_(floats(2, 5, dtype=torch.complex128), floats(2, 2), 1)
    buffer, new = sample.with_numbers(torch.float64).tensors(device)
    grad = torch.randn_like(buffer)
    *_, actual = gradients(sample.function(pure=True), [buffer, new], grad)
    assert torch.equal(actual, grad.real[:, 3:])


def test_nan_in_the_padding_of_windows_stays_out_of_gradients(device):
    padding = tensormove.window_partition(torch.ones(2, 5, 3, device=device), 4, 1) == 0
    windows = torch.randn(4, 4, 3, device=device).masked_fill(padding, math.nan)
    results = gradients(
        lambda w, scale: tensormove.window_merge(w, [5], 1, scale=scale),
        [windows, torch.tensor([2.0, 3.0], device=device)],
    )
    assert all(tensor.isfinite().all() for tensor in results)
    assert not results[1][padding].any()


@pytest.mark.parametrize("name", WITH_FLOAT_OPERANDS)
def test_reductions_are_deterministic(name, device):
    sample = BY_NAME[name].resized(30)
    tensors = sample.tensors(device)
    first, *others = (gradients(sample.function(), tensors) for _ in range(4))
    for other in others:
        for ours, theirs in zip(other, first, strict=True):
            assert_same_bits(ours, theirs)


def test_a_bias_gradient_is_summed_in_float32(device):
    tokens = torch.zeros(3, 7 * 49, 2, dtype=torch.bfloat16, device=device)
    bias = torch.zeros(2, device=device, requires_grad=True)
    tensormove.seqlen2spatial(tokens, bias, size=(7, 49)).sum().backward()
    assert bias.grad.tolist() == [1029, 1029]  # which bfloat16 cannot hold


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    "shape",
    [
        *[(3, 45, 67, 71), (1, 1, 601, 607), (5, 70001, 1, 1), (301, 24, 7, 7)],
        *[(2, 320, 24, 24), (3, 2060, 6, 10), (9, 6, 70, 75)],
    ],
)
def test_a_large_bias_gradient_is_exact_to_the_second_order(shape, dtype, layout, device):
    batch, channels, *size = shape
    grad = torch.randint(-8, 9, shape, device=device).to(dtype, memory_format=layout)
    tokens = torch.zeros(batch, math.prod(size), channels, dtype=dtype, device=device)
    bias = torch.zeros(channels, device=device, requires_grad=True)
    image = tensormove.seqlen2spatial(tokens, bias, size=size)
    (plain,) = torch.autograd.grad(image, bias, grad, retain_graph=True)
    assert torch.equal(plain, grad.float().sum((0, 2, 3)))
    (negated,) = torch.autograd.grad(image, bias, torch._neg_view(grad), retain_graph=True)
    assert torch.equal(negated, -plain)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(grad, 2 * grad)
        (summed,) = torch.autograd.grad(image, bias, dual, retain_graph=True)
        assert torch.equal(forward_ad.unpack_dual(summed).tangent, 2 * plain)
    (recorded,) = torch.autograd.grad(image, bias, grad.requires_grad_(), create_graph=True)
    assert torch.equal(recorded, plain)
    assert torch.autograd.grad(recorded.sum(), grad)[0].unique().tolist() == [1]


def test_a_long_chain_of_calls_is_freed():
    x = y = torch.arange(4.0, requires_grad=True)
    for _ in range(50_001):
        y = tensormove.roll(y, 1)
    y[0].backward()
    del y
    assert x.grad.tolist() == [0, 0, 0, 1]
