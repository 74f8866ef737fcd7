"""The ops behave like built-in ones under PyTorch's modes, tracers and tensor subclasses."""

import pytest
import torch
from records import ALL, each
from support import oracle
from support.checks import assert_same_bits, assert_same_result, gradients, noting
from support.layouts import WRITABLE, strides_of
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import tensormove


class DispatchLog(TorchDispatchMode):
    """Records the calls of tensormove's registered ops."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "tensormove":
            self.calls.append((func, args, kwargs))
        return func(*args, **(kwargs or {}))


@each(ALL)
def test_opcheck_of_the_op_and_its_adjoint(op):
    sample = op.samples[0].with_numbers()
    with DispatchLog() as log:
        gradients(sample.function(pure=True), sample.tensors())
    assert len(log.calls) >= 2
    for k, (overload, args, kwargs) in enumerate(log.calls):
        # Compiling is the slow check, and compiling the op compiles its adjoint too.
        utils = {"test_utils": ("test_schema", "test_autograd_registration", "test_faketensor")}
        recorded = not overload._schema.is_mutable
        args = tree_map_only(
            torch.Tensor,
            lambda t, on=recorded: t.detach().clone().requires_grad_(on and t.is_floating_point()),
            args,
        )
        with noting(overload):
            torch.library.opcheck(
                overload, args, kwargs, atol=1e-3, rtol=1e-4, **(utils if k else {})
            )


def test_out_under_a_dispatch_mode():
    base = torch.arange(8.0)
    with DispatchLog() as log:
        tensormove.roll(base[:4], 1, 0, out=base[4:])
        with pytest.raises(ValueError, match="overlap"):
            tensormove.roll(base[:4], 1, 0, out=base[2:6])
    assert log.calls
    assert base.tolist() == [0, 1, 2, 3, 3, 0, 1, 2]


@each(ALL)
def test_fake_results_have_the_real_shape_and_strides(op, device):
    for sample in op.samples:
        for layout in WRITABLE[:3]:
            placed = sample.map(layout)
            tensors = placed.tensors(device)
            with noting(placed):
                with FakeTensorMode() as mode:
                    fake = placed.function()(*map(mode.from_tensor, tensors))
                real = placed.function()(*tensors)
                assert (fake.shape, fake.dtype, fake.device) == (
                    real.shape,
                    real.dtype,
                    real.device,
                )
                assert strides_of(fake) == strides_of(real)


@each(ALL)
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(op, use_reentrant):
    sample = op.samples[0].with_numbers()
    function, tensors = sample.function(pure=True), sample.tensors()
    inputs = [t.clone().requires_grad_(t.is_floating_point()) for t in tensors]
    checkpoint(lambda *t: function(*t).sin(), *inputs, use_reentrant=use_reentrant).sum().backward()
    _, *expected = gradients(lambda *t: function(*t).sin().sum(), tensors, torch.tensor(1.0))
    torch.testing.assert_close([t.grad for t in inputs if t.requires_grad], expected)


@each(ALL)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(op, dtype, device):
    sample = op.samples[0].with_numbers(dtype)
    function, tensors = sample.function(pure=True), sample.tensors(device)
    with torch.autocast(device, torch.bfloat16):
        actual = gradients(function, tensors)
    for ours, theirs in zip(actual, gradients(function, tensors), strict=True):
        assert_same_bits(ours, theirs)


@each(ALL)
def test_inference_mode(op, device):
    sample = op.samples[0]
    with torch.inference_mode():
        tensors = sample.tensors()
        result = sample.function()(*(tensor.to(device, copy=True) for tensor in tensors))
        assert result.is_inference()
        assert_same_result(sample, result, sample.function(oracle)(*tensors))


@each(ALL)
def test_fx_symbolic_trace(op):
    for sample in op.samples:
        with noting(sample):
            traced, tensors = torch.fx.symbolic_trace(sample.function(pure=True)), sample.tensors()
            expected = sample.function(oracle, pure=True)(*tensors)
            assert_same_result(sample, traced(*tensors), expected)


def test_fx_arguments_can_come_from_shapes():
    def run(x):
        windows = tensormove.window_partition(tensormove.roll(x, x.shape[1] // 2, 1), 2, 1)
        return tensormove.window_merge(windows, x.shape[1:3], 1)

    traced = torch.fx.symbolic_trace(run)
    for height in (4, 7):
        x = torch.randn(2, height, 3, 2)
        assert torch.equal(traced(x), x.roll(height // 2, 1))


class Tagged(torch.Tensor):
    pass


@each(ALL)
def test_a_subclass_keeps_its_type(op):
    sample = op.samples[0]
    input, *others = sample.tensors()
    expected = sample.function(oracle, pure=True)(input, *others)
    result = sample.function()(input.as_subclass(Tagged), *others)
    assert type(result) is Tagged
    assert_same_result(sample, result.as_subclass(torch.Tensor), expected)


@each(ALL)
def test_a_wrapper_subclass_gets_the_call(op):
    sample = op.samples[0].with_numbers()
    function, first, second = sample.function(pure=True), sample.tensors(), sample.tensors()
    result = function(*map(TwoTensor, first, second))
    assert_same_bits(result.a, function(*first))
    assert_same_bits(result.b, function(*second))


@each(ALL)
def test_a_function_mode_sees_the_call(op):
    class Log(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    seen, sample = [], op.samples[0]
    tensors = sample.tensors()
    with Log():
        sample.function()(*tensors)
    assert any(name.startswith(op.name) for name in seen)


@each(ALL)
def test_the_default_device_does_not_matter(op):
    sample = op.samples[0]
    function, tensors = sample.function(pure=True), sample.tensors()
    with torch.device("meta"):
        result = function(*tensors)
    assert_same_bits(result, function(*tensors))
