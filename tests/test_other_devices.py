"""A device without kernels runs the reference, after the same checks.

No such device is at hand, so the function that is registered for one gets CPU tensors.
"""

import pytest
import torch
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
    # `out=` takes another route under a dispatch mode, which has its own test.
    for refusal in (refusal for refusal in op.refusals if "out" not in refusal.call.kwargs):
        tensors = refusal.call.tensors()
        with noting(refusal.call), AsOnMps(), pytest.raises(refusal.error, match=op.name):
            refusal.call.function()(*tensors)
