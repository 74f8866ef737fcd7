"""The in-place ops give the copying op's bits on every path, and follow autograd's rules."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from records import IN_PLACE, each
from support import oracle
from support.calls import call, data
from support.checks import (
    COPYING_KERNELS,
    assert_same_bits,
    check,
    gradients,
    in_place_tunings,
    instruction_sets,
)
from support.layouts import column_major, contiguous, guarded, sliced, stepped

import tensormove

# Limits this small send small tensors down the paths of huge ones.
LIMITS = [
    {"chunk_bytes": 64},
    {"chunk_bytes": 512, "scratch_bytes": 4096},
    {"chunk_bytes": 128, "scratch_bytes": 512},
    {"chunk_bytes": 64, "scratch_bytes": 64},
]


def hard_shifts(n):
    near = [n // 2, n // 2 + 1, n // 3 - 1, n // 3, n // 3 + 1, 2 * n // 5, 2 * n // 5 + 1]
    return [1, -1, 16, -17, n - 1, *near]


@each(IN_PLACE)
@given(draws=st.data())
def test_random_calls_on_every_instruction_set(op, device, draws):
    check(draws.draw(op.calls()), device, [{"isa": isa} for isa in instruction_sets(device)])


@each(IN_PLACE)
@settings(max_examples=settings().max_examples * 2)
@given(
    draws=st.data(),
    chunk_bytes=st.sampled_from([0, 64, 100, 256, 512]),
    scratch_bytes=st.sampled_from([0, 64, 300, 1024, 4096]),
)
def test_random_calls_under_small_limits(op, device, draws, chunk_bytes, scratch_bytes):
    drawn = draws.draw(op.calls(sizes=(500, 3_000, 20_000)))
    limits = {"chunk_bytes": chunk_bytes, "scratch_bytes": scratch_bytes}
    kernels = [None, *COPYING_KERNELS[device]] if device == "cuda" else [None]
    check(drawn, device, [{"kernel": kernel, **limits} for kernel in kernels])


@pytest.mark.parametrize("length", [1009, 2048, 3000])
@pytest.mark.parametrize(
    ("dtype", "offset"), [(torch.uint8, 0), (torch.uint8, 5), (torch.int16, 1), (torch.int64, 0)]
)
def test_hard_shifts_of_long_rows(length, dtype, offset, device):
    rows = guarded(data(2, length, dtype=dtype).but(offset=offset))
    for amount in hard_shifts(length):
        check(call.roll_(rows, amount, 1), device, in_place_tunings(device, LIMITS))
        check(call.shift_(rows, amount, 1, 1), device, in_place_tunings(device, LIMITS))


@pytest.mark.parametrize("layout", [contiguous, column_major, sliced, stepped])
def test_hard_shifts_of_flattened_views(layout, device):
    view = guarded(layout(data(7, 11, 13, dtype=torch.int16)))
    for amount in hard_shifts(7 * 11 * 13):
        check(call.roll_(view, amount), device, in_place_tunings(device, LIMITS))


@pytest.mark.parametrize("layout", [contiguous, column_major, sliced])
def test_hard_shifts_of_two_axes(layout, device):
    view = guarded(layout(data(2, 31, 37, 3, dtype=torch.uint8)))
    for pair in zip(hard_shifts(31), reversed(hard_shifts(37)), strict=True):
        check(call.roll_(view, pair, (1, 2)), device, in_place_tunings(device, LIMITS))
        check(call.shift_(view, pair, (1, 2)), device, in_place_tunings(device, LIMITS))


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((3, 200_003), (1,)),
        ((2, 1021, 512), (1,)),
        ((2, 701, 523), (1, 2)),
        ((2, 2_000_003), (1,)),
        ((5_000_011,), (0,)),
        ((2503, 2001), (0, 1)),
    ],
    ids=str,
)
def test_hard_shifts_of_slabs_that_many_threads_share(shape, dims, device):
    x = torch.randint(2**31, shape, dtype=torch.int32, device=device)
    for shifts in zip(*(hard_shifts(shape[dim]) for dim in dims), strict=True):
        expected = x.roll(shifts, dims)
        assert torch.equal(tensormove.roll_(x, shifts, dims), expected), shifts
        expected = tensormove.shift(x, shifts, dims)
        assert torch.equal(tensormove.shift_(x.clone(), shifts, dims), expected), shifts


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("shape", [(6, 301, 201), (1, 11, 100_003), (2, 400, 512)])
def test_slabs_and_strips_that_one_thread_owns(shape, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for amount in (1, -1, shape[1] // 3 + 1, 1 - shape[1] // 2):
            # A thread cannot keep so large a piece that wraps, unless it is cut into strips.
            far = abs(amount) > 1 and abs(amount) * shape[2] > 2**16
            for shifts, dims in [(amount, 1), ((amount, -37), (1, 2))]:
                in_strips = dims == 1 and shape[2] > 2**16
                rolls_by = "chains" if far and not in_strips else "slide"
                assert rolls_by in check(call.roll_(data(*shape), shifts, dims), "cpu")
                assert "slide" in check(call.shift_(data(*shape), shifts, dims, 2), "cpu")
    finally:
        torch.set_num_threads(before)


def test_a_lazily_negated_tensor_gets_the_plain_fill(device):
    frames = torch.randn(4, 8, 3, dtype=torch.complex64, device=device).conj().imag
    wanted = oracle.temporal_shift(frames.cpu().resolve_neg(), 2, 4)
    assert frames.is_neg()
    assert_same_bits(tensormove.temporal_shift_(frames, 2, 4), wanted)
    counts = torch._neg_view(torch.arange(3, device=device))
    assert tensormove.shift_(counts, 1, 0, True).tolist() == [1, 0, -1]


def test_a_window_keeps_the_latest_entries(device):
    history = torch.randn(2, 3, 60, 8, device=device)
    window, end = history[:, :, :16].clone(), 16
    for count in (1, 1, 5, 16, 20, 1):
        tensormove.shift_append_(window, history[:, :, end : end + count], 2)
        end += count
        assert_same_bits(window, history[:, :, end - 16 : end])


def test_new_entries_that_overlap_the_buffer_are_refused(device):
    base = torch.randn(4, 8, device=device)
    before = base.clone()
    for buffer, new in [(base, base[:, -1]), (base, base[:, :2]), (base[:, :6], base[:, 5:])]:
        with pytest.raises(ValueError, match=r"shift_append_.*overlap"):
            tensormove.shift_append_(buffer, new, 1)
    assert_same_bits(base, before)
    tensormove.shift_append_(base[:, :6], base[:, 6:], 1)
    assert_same_bits(base[:, :6], before[:, 2:])


@each(IN_PLACE)
def test_the_input_is_returned_with_a_new_version(op, device):
    for sample in op.samples:
        tensors = sample.tensors(device)
        versions = [tensor._version for tensor in tensors]
        assert sample.function()(*tensors) is tensors[0]
        assert tensors[0]._version > versions[0]
        assert [tensor._version for tensor in tensors[1:]] == versions[1:]


def _typical(op, device):
    sample = op.samples[0].with_numbers(torch.float64)
    return sample, *sample.tensors(device)


@each(IN_PLACE)
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:]], ids=["leaf", "view-of-leaf"])
def test_a_leaf_that_requires_grad_is_refused(op, view, device):
    sample, leaf, *others = _typical(op, device)
    before = leaf.clone()
    leaf.requires_grad_()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        sample.function()(view(leaf), *others)
    assert_same_bits(leaf, before)
    with torch.no_grad():
        sample.function()(view(leaf), *others)
    assert_same_bits(leaf, sample.function(oracle)(before, *others))


@each(IN_PLACE)
def test_one_of_several_views_is_refused(op, device):
    sample, x, *others = _typical(op, device)
    first, _ = torch.stack([x.requires_grad_(), x]).unbind()
    with pytest.raises(RuntimeError, match="multiple views"):
        sample.function()(first, *others)
    assert_same_bits(first, x)


@each(IN_PLACE)
def test_changing_a_view_changes_the_gradient_of_its_base(op, device):
    sample, *tensors = _typical(op, device)

    def through_base(library):
        def run(x, *others):
            base = torch.stack([x, 2 * x], -1)
            sample.function(library)(base[..., 1], *others)
            return base.sin()

        return run

    expected = gradients(through_base(oracle), tensors)
    torch.testing.assert_close(gradients(through_base(tensormove), tensors), expected)
    leaves = [tensor.requires_grad_() for tensor in tensors]
    assert torch.autograd.gradcheck(
        through_base(tensormove), leaves, fast_mode=True, check_forward_ad=True
    )


@each(IN_PLACE)
def test_overwriting_a_saved_tensor_is_detected(op, device):
    sample, x, *others = _typical(op, device)
    saved = x.requires_grad_().exp()
    sample.function()(saved, *others)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


@each(IN_PLACE)
def test_backward_leaves_the_incoming_gradient_alone(op, device):
    sample, x, *others = _typical(op, device)
    grad = torch.randn_like(x)
    before = grad.clone()
    sample.function(pure=True)(x.requires_grad_(), *others).backward(grad)
    assert_same_bits(grad, before)


@each(IN_PLACE)
def test_an_inference_tensor_changes_only_in_inference_mode(op, device):
    with torch.inference_mode():
        sample, x, *others = _typical(op, device)
        expected = sample.function(oracle, pure=True)(x, *others)
        assert_same_bits(sample.function()(x, *others), expected)
    with pytest.raises(RuntimeError, match=r"(?i)inference"):
        sample.function()(x, *others)


def test_a_buffer_joins_the_graph_of_its_new_entries(device):
    buffer = torch.zeros(3, device=device)
    steps = torch.arange(4.0, device=device, requires_grad=True)
    for step in steps:
        tensormove.shift_append_(buffer, step, 0)
    buffer.backward(torch.tensor([10.0, 20.0, 30.0], device=device))
    assert steps.grad.tolist() == [0, 10, 20, 30]
