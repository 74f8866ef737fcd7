"""The modules are their functions, in eager mode and in TorchScript."""

import pickle

import pytest
import torch
from support.calls import data, table
from support.checks import assert_same_bits, needs_torchscript, saved_and_loaded

from tensormove import nn, reference

IMAGES = data(6, 8, 4, 2)

# The module, its inputs, and the same in plain PyTorch.
MODULES = {
    "TINShift": (nn.TINShift(), [data(1, 3, 4, 5), table([[1, -1]])], reference.tin_shift),
    "TemporalShift": (nn.TemporalShift(3), [IMAGES], lambda x: reference.temporal_shift(x, 3, 8)),
    "TemporalShift-fold_div": (
        nn.TemporalShift(segments=2, fold_div=4),
        [IMAGES],
        lambda x: reference.temporal_shift(x, 2, 4),
    ),
    "PixelShuffle": (nn.PixelShuffle(2), [IMAGES], torch.nn.PixelShuffle(2)),
    "PixelUnshuffle": (nn.PixelUnshuffle(2), [IMAGES], torch.nn.PixelUnshuffle(2)),
}

FORMS = {
    "eager": lambda module, inputs: module,
    "pickled": lambda module, inputs: pickle.loads(pickle.dumps(module)),
    "scripted": lambda module, inputs: saved_and_loaded(torch.jit.script(module)),
    "traced": lambda module, inputs: saved_and_loaded(torch.jit.trace(module, inputs)),
}


@pytest.mark.parametrize(
    "form",
    [
        "eager",
        "pickled",
        pytest.param("scripted", marks=needs_torchscript),
        pytest.param("traced", marks=needs_torchscript),
    ],
)
@pytest.mark.parametrize("name", MODULES)
def test_module(name, form, device):
    module, operands, plain = MODULES[name]
    assert not module.state_dict()
    run = FORMS[form](module, [operand.make().to(device) for operand in operands])
    inputs = [operand.make() for operand in operands]
    moved = [tensor.to(device, copy=True) for tensor in inputs]
    assert_same_bits(run(*moved), plain(*inputs))
    assert_same_bits(moved[0], inputs[0])


def test_modules_print_their_settings():
    assert repr(nn.PixelShuffle(3)) == repr(torch.nn.PixelShuffle(3))
    assert repr(nn.PixelUnshuffle(3)) == repr(torch.nn.PixelUnshuffle(3))
    assert repr(nn.TemporalShift(3, 4)) == "TemporalShift(segments=3, fold_div=4)"
