"""Scripted and traced code can call every op, and survives saving and loading."""

import pytest
import torch
from records import ALL, each
from support import oracle
from support.calls import Operand
from support.checks import (
    assert_same_result,
    gradients,
    needs_torchscript,
    noting,
    saved_and_loaded,
)

import tensormove

pytestmark = needs_torchscript


def _is_scriptable(call):
    """Shifts are all ints or all tensors, and TorchScript has no literal for the least int64."""
    mixed = any(
        isinstance(arg, list) and len({isinstance(entry, Operand) for entry in arg}) > 1
        for arg in call.args
    )
    return not mixed and str(2**63) not in call.source()


def _assert_matches_oracle(call, run, device):
    tensors = call.tensors()
    actual = run(*(tensor.to(device, copy=True) for tensor in tensors))
    assert_same_result(call, actual, call.function(oracle)(*tensors))


@each(ALL)
def test_script_save_and_load(op, device):
    for sample in filter(_is_scriptable, op.samples):
        with noting(sample):
            loaded = saved_and_loaded(torch.jit.script(sample.function()))
            assert f"tensormove::{op.name}" in str(loaded.inlined_graph)
            _assert_matches_oracle(sample, loaded, device)


@each(ALL)
def test_trace_save_and_load(op, device):
    for sample in filter(_is_scriptable, op.samples):
        with noting(sample):
            examples = sample.with_numbers().tensors(device)
            traced = torch.jit.trace(sample.function(pure=True), examples)
            _assert_matches_oracle(sample, saved_and_loaded(traced), device)


@each(ALL)
def test_scripted_gradients_survive_optimisation(op, device):
    sample = op.samples[0].with_numbers()
    scripted = torch.jit.script(sample.function(pure=True))
    for _ in range(3):  # The executor profiles the first runs, and then rewrites the graph.
        tensors = sample.tensors(device)
        expected = gradients(sample.function(pure=True), tensors)
        torch.testing.assert_close(gradients(scripted, tensors), expected)


def _overwrite(x):
    y = x + 1
    tensormove.roll_(y, 1, 0)
    tensormove.roll_(x[1:], 1, 0)
    return y


def test_an_in_place_call_whose_result_is_unused_is_kept(device):
    scripted = saved_and_loaded(torch.jit.script(_overwrite))
    for _ in range(3):
        x = torch.arange(4, device=device)
        assert scripted(x).tolist() == [4, 1, 2, 3]
        assert x.tolist() == [0, 3, 1, 2]


def _sized(x):
    windows = tensormove.window_partition(tensormove.roll(x, x.shape[1] // 2, 1), 2, 1)
    return tensormove.window_merge(windows, x.shape[1:3], 1)


@pytest.mark.parametrize("form", ["scripted", "traced"])
def test_arguments_can_come_from_shapes(form):
    example = torch.randn(2, 4, 3, 2)
    run = torch.jit.script(_sized) if form == "scripted" else torch.jit.trace(_sized, example)
    for height in (4, 7):
        x = torch.randn(2, height, 3, 2)
        assert torch.equal(run(x), x.roll(height // 2, 1))
