"""Bad calls raise the right error, name their cause, and write nothing, on every device."""

import re

import numpy as np
import pytest
import torch
from records import ALL, each
from support.calls import on_meta, replica, storage_bytes
from support.checks import assert_same_bits, needs_cuda

import tensormove

REFUSALS = [
    pytest.param(refusal, id=f"{op.name}-{k}")
    for op in ALL
    for k, refusal in enumerate(op.refusals)
]


def _raised(refusal, tensors):
    with pytest.raises(refusal.error) as caught:
        refusal.call.function()(*tensors)
    return caught.value


@pytest.mark.parametrize("refusal", REFUSALS)
def test_refusal(refusal, device):
    originals = refusal.call.tensors()
    tensors = [replica(tensor, device) for tensor in originals]
    error = _raised(refusal, tensors)
    assert refusal.call.name in str(error), refusal.call
    assert re.search(refusal.mentions, str(error)), refusal.call
    for tensor, original in zip(tensors, originals, strict=True):
        assert_same_bits(storage_bytes(tensor), storage_bytes(original))

    meta_error = _raised(refusal, map(on_meta, tensors))
    assert (type(meta_error), str(meta_error)) == (type(error), str(error))


@each(ALL)
def test_an_input_that_is_no_tensor_is_refused(op):
    sample = op.samples[0]
    input, *others = sample.tensors()
    with pytest.raises(TypeError, match=f"{op.name}.*list"):
        sample.function()(input.tolist(), *others)


@each(ALL)
def test_sparse_tensors_are_refused(op):
    sample = op.samples[0].with_numbers()
    input, *others = sample.tensors()
    with pytest.raises((TypeError, NotImplementedError), match=r"(?i)sparse"):
        sample.function()(input.to_sparse(), *others)


def test_new_entries_count_towards_the_limit_of_axes(device):
    buffer = torch.zeros(*[2] * 18, 3, dtype=torch.uint8, device=device)
    new = torch.ones_like(buffer[..., :1]).permute(*[axis ^ 1 for axis in range(18)], 18)
    with pytest.raises(ValueError, match="too many axes"):
        tensormove.shift_append_(buffer, new, -1)
    assert not buffer.any()


def test_a_shift_beyond_int64_is_refused():
    with pytest.raises((ValueError, OverflowError), match="roll"):
        tensormove.roll(torch.ones(3), 2**63, 0)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(torch.uint8, 256), (torch.int64, 2**63), (torch.uint64, 2**64), (torch.float32, 1j)],
)
def test_a_fill_value_that_does_not_fit_is_refused(dtype, value, device):
    x = torch.ones(4, dtype=dtype, device=device)
    with pytest.raises((TypeError, ValueError), match="shift_"):
        tensormove.shift_(x, 1, 0, value)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("name", "value"),
    [("shifts", np.array(1.5)), ("shifts", np.array([[1, 2]])), ("fill_value", np.str_("zero"))],
    ids=["float", "nested", "text"],
)
def test_a_numpy_value_of_the_wrong_kind_is_named(name, value):
    with pytest.raises(TypeError, match=f"shift: .* for {name}, expected"):
        tensormove.shift(torch.ones(3, 4), **{"shifts": 1, "dims": 0, name: value})


@needs_cuda
@each([op for op in ALL if len(op.samples[0].operands) > 1])
def test_operands_split_between_cpu_and_cuda_are_refused(op):
    sample = op.samples[0]
    input, *others = sample.tensors()
    with pytest.raises(ValueError, match="device"):
        sample.function()(input, *(t.cuda() for t in others))
