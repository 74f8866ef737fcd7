"""A device without kernels runs the reference, after the same checks.

To need no hardware, the function that is registered for MPS gets CPU tensors, and PyTorch's lazy
tensors stand for the backends that functionalize, such as XLA.
"""

import pytest
import torch
import torch._lazy.ts_backend
from records import ALL, each
from support import oracle
from support.checks import gradients, noting
from torch.utils._python_dispatch import TorchDispatchMode

from tensormove import _private, _tuning


class AsOnMps(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace != "tensormove":
            return func(*args, **(kwargs or {}))
        kernel = torch.library.get_kernel(func, "MPS")
        return kernel.call_boxed(_private.NO_DISPATCH_KEYS, *args, **(kwargs or {}))


@each(ALL)
def test_values_and_gradients(op):
    for sample in op.samples:
        sample = sample.with_numbers(torch.float64)
        tensors = sample.tensors()
        with noting(sample):
            with _tuning.tuned() as ran, AsOnMps():
                actual = gradients(sample.function(pure=True), tensors)
                # The gradient of interlace is composed of other ops, which here run on the CPU.
                assert ran() <= ({"runs"} if op.name == "temporal_interlace" else set())
            expected = gradients(sample.function(oracle, pure=True), tensors)
            torch.testing.assert_close(actual, expected)


@each(ALL)
def test_refusals(op):
    for refusal in op.refusals:
        tensors = refusal.call.tensors()
        with noting(refusal.call), AsOnMps(), pytest.raises(refusal.error, match=op.name):
            refusal.call.function()(*tensors)


@pytest.fixture(scope="module")
def lazy():
    torch._lazy.ts_backend.init()
    return "lazy"


@each(ALL)
def test_lazy_tensors(op, lazy):
    sample = op.samples[0].with_numbers()
    function, tensors = sample.function(pure=True), sample.tensors()
    actual = gradients(lambda *inputs: function(*(t.to(lazy) for t in inputs)).cpu(), tensors)
    expected = gradients(sample.function(oracle, pure=True), tensors)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
