"""Every op gives the oracle's bits and strides, for any dtype, layout and kernel."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from records import ALL, COPYING, IN_PLACE, each
from support import oracle
from support.calls import DTYPES, FLOATS, ONE_OF_EACH_SIZE, call, data, on_meta, replica
from support.checks import assert_same_bits, check, every_kernel, noting
from support.layouts import READABLE, WRITABLE, column_major, guarded, strides_of

import tensormove
from tensormove import _tuning


def _layouts(op):
    return WRITABLE if op in IN_PLACE else READABLE


@each(ALL)
def test_samples_in_every_dtype(op, device):
    for sample in op.samples:
        for dtype in FLOATS if sample.computes else DTYPES:
            check(sample.typed(dtype), device)


@each(ALL)
def test_samples_in_every_layout_and_kernel(op, device):
    for sample in op.samples:
        for layout in _layouts(op):
            check(sample.map(layout).map(guarded), device, every_kernel(device))


@each(COPYING)
@given(draws=st.data(), chunk_bytes=st.sampled_from([0, 0, 0, 64, 512, 4096]))
def test_random_calls_on_every_kernel(op, device, draws, chunk_bytes):
    tunings = [{**tuning, "chunk_bytes": chunk_bytes} for tuning in every_kernel(device)]
    check(draws.draw(op.calls()), device, tunings)


@each(ALL)
def test_the_core_does_the_moving(op, device):
    assert check(op.samples[0], device)


@each(COPYING)
def test_results_own_their_memory(op, device):
    for sample in op.samples:
        tensors = sample.tensors(device)
        result = sample.function()(*tensors)
        with noting(sample):
            assert not result._is_view()
            if result.numel():
                assert result.untyped_storage().nbytes() == result.nbytes
                assert result.data_ptr() not in [t.untyped_storage().data_ptr() for t in tensors]


@each(ALL)
def test_meta_results_have_the_real_shape_and_strides(op):
    for sample in op.samples:
        for layout in _layouts(op):
            placed = sample.map(layout)
            tensors = placed.tensors()
            metas = list(map(on_meta, tensors))
            with noting(placed):
                meta, real = placed.function()(*metas), placed.function()(*tensors)
                assert meta.is_meta
                assert (meta.shape, meta.dtype) == (real.shape, real.dtype)
                assert strides_of(meta) == strides_of(real)


def _lazily_negated(tensor):
    return torch._neg_view(tensor) if tensor.is_floating_point() else tensor


@each(ALL)
@pytest.mark.parametrize("lazy", [torch.conj, _lazily_negated], ids=["conjugated", "negated"])
@pytest.mark.parametrize("operands", [slice(1), slice(1, None)], ids=["input", "others"])
def test_lazy_views_give_their_values(op, lazy, operands, device):
    for sample in op.samples:
        real = sample.computes or lazy is not torch.conj
        sample = sample.with_numbers(torch.float32 if real else torch.complex64)
        tensors = sample.tensors(device)
        tensors[operands] = map(lazy, tensors[operands])
        expected = sample.function(oracle)(*(t.clone().cpu() for t in tensors))
        with noting(sample):
            # Not by bits: a lazily negated zero is -0.0.
            torch.testing.assert_close(sample.function()(*tensors).cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int64, torch.complex128])
def test_drop_in_ops_equal_pytorch(dtype, device):
    x = data(3, 12, 18, 22, dtype=dtype).make().to(device)
    for module, name, args in [
        (torch, "roll", (1234,)),
        (torch, "roll", ((5, -40, 1), (2, -1, 2))),
        (torch.fft, "fftshift", ()),
        (torch.fft, "ifftshift", ((0, 3),)),
        (torch, "pixel_shuffle", (2,)),
        (torch, "pixel_unshuffle", (2,)),
    ]:
        with noting(name, args):
            assert_same_bits(getattr(tensormove, name)(x, *args), getattr(module, name)(x, *args))


@pytest.mark.parametrize(
    ("dtype", "fill_value"),
    [
        (torch.bool, True),
        (torch.uint8, 255),
        (torch.int8, -128),
        (torch.int64, 2**62 + 1),
        (torch.uint64, 2**64 - 1),
        (torch.float8_e4m3fn, -1.5),
        (torch.float16, float("-inf")),
        (torch.bfloat16, 0.1),
        (torch.float32, -0.0),
        (torch.float64, 0.1),
        (torch.complex64, 1 - 2j),
        (torch.complex128, 0.1 + 0.3j),
    ],
)
@pytest.mark.parametrize("name", ["shift", "shift_"])
def test_fill_values_are_exact(name, dtype, fill_value, device):
    x, moves = data(5, 70, dtype=dtype).make(), ((2, -33), (0, 1))
    actual = getattr(tensormove, name)(replica(x, device), *moves, fill_value)
    assert_same_bits(actual, oracle.shift(x, *moves, fill_value))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_high_ranks(dtype, device):
    tunings = every_kernel(device)
    unmoved = data(*[2, 1, 1] * 8, 3, dtype=dtype)
    check(call.roll(unmoved, (1, 1), (6, -1)), device, tunings)
    twelve = data(*[2] * 11, 3, dtype=dtype)
    check(call.roll(twelve, 1, list(range(12))), device, tunings)
    check(call.shift(twelve, [1, 0, 0, -1] * 3, list(range(12))), device, tunings)
    check(call.roll(column_major(twelve), 1001), device, tunings)
    check(call.roll_(twelve, 1, list(range(12))), device)


def _half_aligned(values, device):
    """A copy of contiguous complex128 numbers, at an address that is 8 modulo 16."""
    reals = torch.empty(2 * values.numel() + 1, dtype=torch.float64, device=device)
    reals[1:] = torch.view_as_real(values).flatten()
    empty = torch.empty(0, dtype=values.dtype, device=device)
    return empty.set_(reals.untyped_storage()[8:], 0, values.shape, values.stride())


def test_complex_numbers_that_start_on_half_their_size(device):
    values = torch.randn(3, 100, dtype=torch.complex128)
    assert_same_bits(tensormove.roll(_half_aligned(values, device), 7, 1), values.roll(7, 1))


@pytest.mark.parametrize("shifts", [(0, 1), (0, -37), (1, 7)], ids=str)
def test_a_fill_keeps_its_phase_in_such_numbers(shifts, device):
    values, move = torch.randn(3, 100, dtype=torch.complex128), (shifts, (0, 1), 1 - 2j)
    expected = oracle.shift(values, *move)
    assert_same_bits(tensormove.shift_(_half_aligned(values, device), *move), expected)
    for tuning in every_kernel(device):
        with _tuning.tuned(**tuning), noting(tuning):
            out = _half_aligned(values, device)
            assert_same_bits(tensormove.shift(values.to(device), *move, out=out), expected)
