"""torch.func: every transform of an op equals the same transform of the oracle."""

import itertools

import pytest
import torch
from records import ALL, COPYING, IN_PLACE, each
from support import oracle
from support.checks import noting
from torch import func

import tensormove


@pytest.fixture
def no_vmap_fallback():
    """Makes a missing batching rule an error, where PyTorch would loop over the batch."""
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


def _batch_of(sample, device, count=3):
    """For each operand, `count` different tensors."""
    draws = [sample.tensors(device) for _ in range(count)]
    return [
        [t if t.is_floating_point() else t + k for k, t in enumerate(tensors)]
        for tensors in zip(*draws, strict=True)
    ]


def _assert_vmap_is_a_loop(function, batches, in_dims):
    pairs = list(zip(batches, in_dims, strict=True))
    inputs = [batch[0] if dim is None else torch.stack(batch, dim) for batch, dim in pairs]
    looped = [
        function(*(batch[0 if dim is None else k] for batch, dim in pairs))
        for k in range(len(batches[0]))
    ]
    torch.testing.assert_close(func.vmap(function, in_dims)(*inputs), torch.stack(looped))


@each(ALL)
@pytest.mark.usefixtures("no_vmap_fallback")
def test_vmap_over_any_operands(op, device):
    for sample in op.samples:
        sample = sample.with_numbers()
        batches = _batch_of(sample, device)
        for in_dims in itertools.product((0, -1, None), repeat=len(batches)):
            if in_dims[0] is not None or (not sample.in_place and set(in_dims) != {None}):
                with noting(sample, f"in_dims {in_dims}"):
                    _assert_vmap_is_a_loop(sample.function(pure=True), batches, in_dims)


@each(ALL)
@pytest.mark.usefixtures("no_vmap_fallback")
def test_nested_vmap(op):
    sample = op.samples[0].with_numbers()
    batches = [[torch.stack(b), torch.stack(b[::-1])] for b in _batch_of(sample, "cpu")]
    _assert_vmap_is_a_loop(func.vmap(sample.function(pure=True)), batches, (1,) * len(batches))


@each(IN_PLACE)
def test_vmap_changes_the_batched_tensor_itself(op, device):
    sample = op.samples[0].with_numbers()
    batches = _batch_of(sample, device)
    expected = [sample.function(oracle, pure=True)(*t) for t in zip(*batches, strict=True)]
    inputs = [torch.stack(batch, 1) for batch in batches]
    func.vmap(sample.function(), in_dims=1)(*inputs)
    assert torch.equal(inputs[0], torch.stack(expected, 1))


@each(ALL)
def test_vmap_over_an_empty_batch(op):
    sample = op.samples[0]
    function, tensors = sample.function(pure=True), sample.tensors()
    result = func.vmap(function)(*(t.new_empty(0, *t.shape) for t in tensors))
    assert result.shape == (0, *function(*tensors).shape)


@each(ALL)
def test_vmap_refuses_what_one_sample_would(op):
    # Six samples together have a batch that blocks and segments divide, and one more axis.
    for refusal in op.refusals:
        # Stacking makes a tensor dense, and so removes any overlap.
        if refusal.mentions != "overlap":
            batches = [torch.stack([tensor] * 6) for tensor in refusal.call.tensors()]
            with noting(refusal.call), pytest.raises(refusal.error, match=op.name):
                func.vmap(refusal.call.function())(*batches)


def test_a_batch_of_entries_cannot_go_into_one_buffer():
    buffer = torch.zeros(4)
    with pytest.raises((RuntimeError, ValueError), match="shift_append_"):
        func.vmap(lambda new: tensormove.shift_append_(buffer, new, 0))(torch.ones(3, 2))
    assert not buffer.any()


def _loss(function):
    return lambda *inputs: function(*inputs).sin().sum()


def _jvp(function, argnums):
    def run(*inputs):
        def of_floats(*floats):
            return function(*floats, *inputs[len(floats) :])

        floats = inputs[: len(argnums)]
        return func.jvp(of_floats, floats, tuple(x.cos() for x in floats))

    return run


def _per_sample_grads(function, argnums):
    def run(*inputs):
        batches = [torch.stack([x, x + 1]) for x in inputs]
        return func.vmap(func.grad(_loss(function), argnums))(*batches)

    return run


TRANSFORMS = {
    "grad": lambda f, argnums: func.grad(_loss(f), argnums),
    "jvp": _jvp,
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": lambda f, argnums: func.hessian(_loss(f), argnums),
    "jacfwd-of-jacfwd": lambda f, argnums: func.jacfwd(func.jacfwd(_loss(f), argnums[-1]), 0),
    "vmap-of-grad": _per_sample_grads,
}


@each(ALL)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.usefixtures("no_vmap_fallback")
def test_transform(op, transform, device):
    sample = op.samples[0].with_numbers(torch.float64)
    tensors = sample.tensors(device)
    argnums = tuple(k for k, tensor in enumerate(tensors) if tensor.is_floating_point())
    actual = TRANSFORMS[transform](sample.function(pure=True), argnums)(*tensors)
    expected = TRANSFORMS[transform](sample.function(oracle, pure=True), argnums)(*tensors)
    torch.testing.assert_close(actual, expected)


@each(COPYING)
def test_functionalize(op):
    sample = op.samples[0].with_numbers()
    tensors = sample.tensors()
    expected = sample.function(oracle)(*tensors)
    torch.testing.assert_close(func.functionalize(sample.function())(*tensors), expected)


@each(ALL)
def test_batched_gradients(op):
    sample = op.samples[0].with_numbers(torch.float64)
    assert torch.autograd.gradcheck(
        sample.function(pure=True), sample.leaves(), fast_mode=True, check_batched_grad=True
    )
