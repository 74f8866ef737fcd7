"""Comparisons with the oracle, which always runs on the CPU."""

import contextlib
import io

import pytest
import torch

from tensormove import _tuning

from . import oracle
from .calls import is_differentiable, replica, storage_bytes
from .layouts import strides_of

COPYING_KERNELS = {
    "cpu": ("runs", "slabs", "tiles"),
    "cuda": ("runs", "gather", "tiles", "squares"),
}

# Tunings under which small tensors take the paths of large ones.
SMALL_LIMITS = [{"chunk_bytes": 256}, {"chunk_bytes": 128, "scratch_bytes": 1024}]

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() and _tuning.has_cuda() else ["cpu"]

needs_cuda = pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU and the CUDA kernels")

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"
)


def instruction_sets(device):
    return _tuning.instruction_sets() if device == "cpu" else [None]


def every_kernel(device):
    """Tunings for the default choice and for each forced kernel, on each instruction set."""
    kernels = COPYING_KERNELS[device]
    forced = [{"isa": isa, "kernel": k} for isa in instruction_sets(device) for k in kernels]
    return [{}, *forced]


def in_place_tunings(device, limits):
    """`limits`, which on the CPU decide the kernel too. The GPU's are forced in turn."""
    if device == "cpu":
        return [{}, *limits]
    forced = [{"kernel": kernel, **limit} for kernel in ("runs", "gather") for limit in limits]
    return [*every_kernel(device), *forced]


@contextlib.contextmanager
def noting(*context):
    """Says in which case of a loop an error arose."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        raise AssertionError("\n".join(map(str, [error, *context]))) from error


def _bits(tensor):
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    flat = torch.empty(plain.numel(), dtype=plain.dtype)
    flat.view(plain.shape).copy_(plain)
    return flat.view(torch.uint8)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    ours, theirs = _bits(actual), _bits(expected)
    if not torch.equal(ours, theirs):
        wrong = (ours != theirs).view(*actual.shape, -1).any(-1).nonzero()
        raise AssertionError(
            f"{len(wrong)} of {actual.numel()} elements differ, "
            f"from {wrong[0].tolist()} to {wrong[-1].tolist()}"
        )


def assert_close(actual, expected, terms=1, data_dtype=None):
    """Equal but for rounding, after summing `terms` numbers of the operands' usual size.

    The sums are in float64 only if the op's data is, whatever the dtype of this result.
    """
    exact = (data_dtype or expected.dtype) == torch.float64
    rtol = max(torch.finfo(expected.dtype).eps, 1e-12 if exact else 1e-6)
    atol = (1e-12 if exact else 2e-5) * terms**0.5
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=rtol, atol=atol, equal_nan=True)


def assert_same_result(call, actual, expected):
    # Every other op has a fixed order of operations, and so has exactly one right answer.
    same = assert_close if call.name == "temporal_interlace" else assert_same_bits
    same(actual, expected)


def _poison(nbytes, device):
    """Frees junk for the next result to land on, lest it find right values already there."""
    blocks = [torch.full((nbytes,), 0xA5, dtype=torch.uint8, device=device) for _ in range(2)]
    del blocks


def check(call, device, tunings=({},)):
    """Runs `call` under each tuning, and returns the names of the kernels that ran.

    The result must have the oracle's bits and strides, and so must the whole storage of every
    argument afterwards: that catches writes to inputs and around views.
    """
    originals = call.tensors()
    after = [replica(tensor, "cpu") for tensor in originals]
    expected = call.function(oracle)(*after)
    function, kernels = call.function(), set()
    for tuning in tunings:
        with noting(call, f"on {device} with {tuning}"):
            inputs = [replica(tensor, device) for tensor in originals]
            _poison(expected.nbytes, device)
            with _tuning.tuned(**tuning) as ran:
                actual = function(*inputs)
                kernels |= ran()
            assert actual.device == inputs[0].device
            assert_same_result(call, actual, expected)
            assert strides_of(actual) == strides_of(expected)
            for ours, theirs in zip(inputs, after, strict=True):
                assert_same_bits(storage_bytes(ours), storage_bytes(theirs))
    return kernels


def gradients(function, inputs, grad=None):
    """The result, then the gradients of the floating-point and complex inputs."""
    inputs = [t.detach().requires_grad_(is_differentiable(t)) for t in inputs]
    result = function(*inputs)
    if grad is None:
        generator = torch.Generator().manual_seed(1)
        grad = torch.randn(result.shape, generator=generator).to(result.dtype)
    wanted = [t for t in inputs if t.requires_grad]
    return [result, *torch.autograd.grad(result, wanted, replica(grad, result.device))]


def assert_same_gradients(call, device, grad=None):
    """Compares the result and all gradients with the oracle's."""
    tensors = call.tensors()
    with noting(call, f"gradient strides: {None if grad is None else grad.stride()}"):
        actual = gradients(call.function(pure=True), [replica(t, device) for t in tensors], grad)
        expected = gradients(call.function(oracle, pure=True), tensors, grad)
        for ours, theirs in zip(actual, expected, strict=True):
            if len(actual) == 2:  # a pure move or a cast
                assert torch.equal(ours.cpu(), theirs)
            else:
                terms = 10 * max(tensors[0].numel() // max(theirs.numel(), 1), 1)
                assert_close(ours, theirs, terms, expected[0].dtype)


def peak_bytes(function, device):
    """The most memory that PyTorch's allocator had lent to `function` at any one time."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        function()
        return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def saved_and_loaded(scripted):
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    file.seek(0)
    return torch.jit.load(file)
