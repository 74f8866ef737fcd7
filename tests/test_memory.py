"""Ops allocate their result and nothing else; in place, only a bounded scratch."""

import pytest
import torch
from records import COPYING, each
from support.calls import call, data, floats, replica
from support.checks import peak_bytes
from support.layouts import contiguous, expanded, sliced, stepped

import tensormove

MIB = 2**20


def test_the_meter_sees_a_temporary(device):
    x = torch.ones(1000, device=device)
    assert peak_bytes(lambda: (x + x) + x, device) == 2 * x.nbytes


@each(COPYING)
@pytest.mark.parametrize("layout", [contiguous, stepped, expanded])
def test_only_the_result_is_allocated(op, layout, device):
    sample = op.resized(4).map(layout)
    function, tensors = sample.function(), sample.tensors(device)
    assert peak_bytes(lambda: function(*tensors), device) == function(*tensors).nbytes


@each(COPYING)
def test_backward_makes_no_copy_of_a_strided_gradient(op, device):
    sample = op.resized(12)
    input, *others = sample.tensors(device)
    result = sample.function()(input.requires_grad_(), *others)
    grad = replica(stepped(floats(*result.shape)).make(), device)
    peak = peak_bytes(lambda: torch.autograd.grad(result, input, grad), device)
    assert peak < input.nbytes + grad.nbytes // 2


def test_the_bias_gradient_needs_no_copy_of_the_image(device):
    sample = call.seqlen2spatial(
        floats(8, 4096, 160, dtype=torch.bfloat16), floats(160), size=(64, 64)
    )
    inputs = [t.requires_grad_() for t in sample.tensors(device)]
    result = sample.function()(*inputs)
    grad = torch.ones_like(result)
    peak = peak_bytes(lambda: torch.autograd.grad(result, inputs, grad), device)
    assert peak <= inputs[0].nbytes + 4 * MIB


def test_out_allocates_nothing(device):
    x, out = (replica(sliced(data(20, 30)).make(), device) for _ in range(2))
    assert peak_bytes(lambda: tensormove.roll(x, 3, 1, out=out), device) == 0


IN_PLACE_CALLS = {
    "flat": lambda x: tensormove.roll_(x, 12345),
    "flat-by-half": lambda x: tensormove.roll_(x, x.numel() // 2 + 1),
    "flat-by-two-fifths": lambda x: tensormove.roll_(x, 2 * x.numel() // 5),
    "flat-transposed": lambda x: tensormove.roll_(x.t(), x.numel() // 3),
    "rows": lambda x: tensormove.roll_(x, 37, 1),
    "columns": lambda x: tensormove.roll_(x, len(x) // 2, 0),
    "two-axes": lambda x: tensormove.roll_(x, (1500, -999), (0, 1)),
    "sliced": lambda x: tensormove.roll_(x[:, 1:], (1500, -999), (0, 1)),
    "shift": lambda x: tensormove.shift_(x, (-1500, 999), (0, 1)),
    "append": lambda x: tensormove.shift_append_(x[:2000], x[2000:], 0),
    "temporal": lambda x: tensormove.temporal_shift_(x, len(x), 2),
}


@pytest.mark.parametrize("case", IN_PLACE_CALLS)
def test_scratch_is_at_most_16_mib(case, device):
    x = torch.zeros(3001, 2003, dtype=torch.float64, device=device)
    assert peak_bytes(lambda: IN_PLACE_CALLS[case](x), device) <= 16 * MIB


def test_new_entries_are_cast_without_a_copy(device):
    buffer = torch.zeros(3001, 2003, device=device)
    new = torch.ones(3000, 2003, dtype=torch.bfloat16, device=device)
    assert peak_bytes(lambda: tensormove.shift_append_(buffer, new, 0), device) <= 16 * MIB
