"""Arguments work as users write them."""

import inspect

import numpy as np
import pytest
import torch
from records import ALL, COPYING, each
from support import oracle
from support.calls import Call
from support.checks import assert_same_bits, assert_same_result, noting

import tensormove
from tensormove import reference


def _respelled(value, integer, sequence):
    if isinstance(value, (list, tuple)):
        entries = [_respelled(entry, integer, sequence) for entry in value]
        flat = all(isinstance(entry, int) for entry in value)
        return sequence(entries) if flat else entries
    return integer(value) if type(value) is int else value


SPELLINGS = {
    "lists": (int, list),
    "tuples": (int, tuple),
    "sizes": (int, torch.Size),
    "numpy-integers": (np.int64, tuple),
    "numpy-arrays": (np.array, np.array),
}


@each(ALL)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_integers_in_any_spelling(op, spelling):
    class Respelling:
        def __getattr__(self, name):
            return lambda *args, **kwargs: getattr(tensormove, name)(
                *(_respelled(value, *SPELLINGS[spelling]) for value in args),
                **{key: _respelled(value, *SPELLINGS[spelling]) for key, value in kwargs.items()},
            )

    for sample in op.samples:
        tensors = sample.tensors()
        with noting(sample):
            actual = sample.function(Respelling(), pure=True)(*tensors)
            assert_same_result(sample, actual, sample.function(oracle, pure=True)(*tensors))


@each(ALL)
def test_every_argument_can_be_named(op):
    sample = op.samples[0]
    model = getattr(reference, op.name.rstrip("_"))
    names = inspect.signature(model).parameters
    named = Call(op.name, (), {**dict(zip(names, sample.args, strict=False)), **sample.kwargs})
    tensors = sample.tensors()
    assert_same_bits(named.function(pure=True)(*tensors), sample.function(pure=True)(*tensors))


@each(COPYING)
def test_the_reference_has_the_public_signature(op):
    def positional(library):
        parameters = inspect.signature(getattr(library, op.name)).parameters.values()
        return [
            (p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY and p.name != "out"
        ]

    assert positional(tensormove) == positional(reference)


def test_every_public_op_has_a_record():
    public = {name for name in tensormove.__all__ if inspect.isfunction(getattr(tensormove, name))}
    assert public - {"library_path"} == {op.name for op in ALL}


def test_parameters_give_plain_tensors():
    result = tensormove.roll(torch.nn.Parameter(torch.arange(3.0)), 1)
    assert type(result) is torch.Tensor
    assert result.requires_grad
    assert result.tolist() == [2, 0, 1]
