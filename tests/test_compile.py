"""torch.compile: whole graphs, forward and backward, at any size.

`aot_eager` traces exactly what Inductor is given and is quick, so it runs on every sample.
"""

import pytest
import torch
from records import ALL, BY_NAME, COPYING, IN_PLACE, each
from support import oracle
from support.calls import call, data, table
from support.checks import assert_same_bits, gradients, needs_cuda, noting, peak_bytes
from support.layouts import channels_last, sliced, strides_of
from torch._dynamo.testing import CompileCounterWithBackend

import tensormove
from tensormove import _compile
from tensormove._records import RECORDS


@pytest.fixture(autouse=True)
def fresh_compiler():
    # The autograd cache does not see decompositions, so it could answer with those of older code.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield
    torch.compiler.reset()


@pytest.fixture(params=["never", "always"], ids=["kernel", "decomposed"])
def either_form(request, monkeypatch):
    """Whether the compiler sees our kernel or the reference is tuning: both must be right."""
    for device in _compile.DECOMPOSE:
        monkeypatch.setitem(_compile.DECOMPOSE, device, dict.fromkeys(RECORDS, request.param))


def _assert_like_eager(sample, compiled, device):
    tensors = sample.tensors(device)
    with noting(sample):
        actual, expected = (gradients(f, tensors) for f in (compiled, sample.function(pure=True)))
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
        assert strides_of(actual[0]) == strides_of(expected[0])


def _assert_one_graph_is_like_eager(samples, device, **options):
    """Compiles all the calls as one graph, which is much quicker than one graph each."""
    functions = [sample.function(pure=True) for sample in samples]
    inputs = [sample.leaves(device) for sample in samples]
    leaves = [t for tensors in inputs for t in tensors if t.requires_grad]

    def run(inputs):
        return [function(*tensors) for function, tensors in zip(functions, inputs, strict=True)]

    expected, actual = run(inputs), torch.compile(run, fullgraph=True, **options)(inputs)
    for sample, ours, theirs in zip(samples, actual, expected, strict=True):
        with noting(sample):
            torch.testing.assert_close(ours, theirs)
            assert strides_of(ours) == strides_of(theirs)
    grads = [torch.randn_like(result) for result in expected]
    torch.testing.assert_close(
        torch.autograd.grad(actual, leaves, grads),
        torch.autograd.grad(expected, leaves, grads),
        rtol=1e-4,
        atol=1e-3,
    )


@each(ALL)
@pytest.mark.usefixtures("either_form")
def test_every_sample_traces(op):
    samples = [*op.samples, op.samples[0].map(channels_last), op.samples[0].map(sliced)]
    samples = [sample.with_numbers() for sample in samples]
    _assert_one_graph_is_like_eager(samples, "cpu", backend="aot_eager")


@each(ALL)
def test_one_graph_serves_every_size(op):
    counter = CompileCounterWithBackend("aot_eager")
    function = op.resized(0).function(pure=True)
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    # Otherwise sizes that happen to be equal in the first call are taken to be always equal.
    with torch.fx.experimental._config.patch(use_duck_shape=False):
        for k in (0, 1, 2, 7):
            _assert_like_eager(op.resized(k).with_numbers(), compiled, "cpu")
    assert counter.frame_count == 1


def _swin_block(ops, x):
    windows = ops.window_partition(ops.roll(x, x.shape[1] // 3, 1), 4, 2).sin()
    return ops.window_merge(windows, x.shape[1:3], 2, residual=x)


def test_arguments_computed_from_symbolic_sizes(device):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(
        lambda x: _swin_block(tensormove, x), backend=counter, fullgraph=True, dynamic=True
    )
    for height, width in [(9, 14), (12, 16), (21, 10)]:
        x = torch.randn(2, height, width, 3, device=device)
        expected = gradients(lambda x: _swin_block(oracle, x), [x])
        torch.testing.assert_close(gradients(compiled, [x]), expected)
    assert counter.frame_count == 1


def test_a_shift_that_varies_between_calls_compiles_once():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        lambda x, s: tensormove.shift(tensormove.roll(x, s, 1), -s, 0),
        backend=counter,
        fullgraph=True,
        dynamic=True,
    )
    x = torch.randn(6, 5)
    for amount in (2, 3, -4, 11):
        assert torch.equal(compiled(x, amount), oracle.shift(x.roll(amount, 1), -amount, 0))
    assert counter.frame_count == 1


def test_a_fill_value_may_vary_between_calls():
    compiled = torch.compile(
        lambda x, fill_value: tensormove.shift(x, 1, 1, fill_value),
        backend="aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    x = torch.randn(6, 5)
    for fill_value in (2, 3, -1.5):
        assert torch.equal(compiled(x, fill_value), oracle.shift(x, 1, 1, fill_value))


@pytest.mark.usefixtures("either_form")
def test_inductor_on_every_op(device):
    samples = [op.samples[0].with_numbers() for op in ALL]
    samples.append(call.roll(data(3, 5), table([1, -2, 7]), 1).with_numbers())
    _assert_one_graph_is_like_eager(samples, device)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, torch.float8_e5m2, torch.complex64])
@pytest.mark.usefixtures("either_form")
def test_unusual_dtypes_keep_their_bits(dtype, device):
    def run(x):
        return tensormove.pixel_unshuffle(tensormove.shift(tensormove.roll(x, 1, 2), 1, 1, 1), 2)

    x = data(2, 4, 6, dtype=dtype).make().to(device)
    assert_same_bits(torch.compile(run, backend="aot_eager", fullgraph=True)(x), run(x))


@each(IN_PLACE)
def test_in_place_ops_stay_in_place(op, device):
    sample = op.resized(20).with_numbers()
    function = sample.function()
    compiled = torch.compile(lambda x, *others: function(x[:], *others).shape, fullgraph=True)
    tensors = sample.tensors(device)
    expected = sample.function(oracle, pure=True)(*tensors)
    compiled(*tensors)
    assert_same_bits(tensors[0], expected)
    eager = peak_bytes(lambda: function(*tensors), device)
    assert peak_bytes(lambda: compiled(*tensors), device) <= eager < tensors[0].nbytes


@each([BY_NAME["roll"], BY_NAME["shift"]])
def test_out_is_written(op, device):
    def run(x, out):
        return getattr(tensormove, op.name)(x, 2, 1, out=out[:, 1:]) + 1

    x, out = torch.randn(3, 5, device=device), torch.zeros(3, 6, device=device)
    result = torch.compile(run, backend="aot_eager", fullgraph=True)(x, out)
    expected = getattr(oracle, op.name)(x, 2, 1)
    assert torch.equal(result, expected + 1)
    assert torch.equal(out, torch.nn.functional.pad(expected, (1, 0)))


@each(ALL)
def test_compiled_autograd(op):
    sample = op.samples[0].with_numbers()
    function, tensors = sample.function(pure=True), sample.tensors()
    counter = CompileCounterWithBackend("aot_eager")
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend=counter, fullgraph=True)):
        actual = gradients(function, tensors)
    torch.testing.assert_close(actual, gradients(function, tensors), rtol=1e-4, atol=1e-3)
    assert counter.frame_count == 1


def test_compiled_autograd_tells_calls_apart():
    x = torch.randn(4, 6)
    calls = [call.roll(data(4, 6), s, d) for s, d in [(1, 1), (2, 1), (2, 0)]]
    calls.append(call.shift(data(4, 6), 2, 0))
    for described in calls:
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            actual = gradients(described.function(), [x])
        torch.testing.assert_close(actual, gradients(described.function(oracle), [x]))


@each(COPYING)
def test_bad_arguments_are_refused_while_compiling(op):
    for refusal in op.refusals:
        compiled = torch.compile(refusal.call.function(), backend="aot_eager")
        with noting(refusal.call), pytest.raises(Exception, match=op.name):
            compiled(*refusal.call.tensors())


@needs_cuda
def test_reduce_overhead_on_cuda():
    def step(ops, x, shifts):
        moved = ops.roll_(ops.roll(x.sin(), shifts, 1), 2, 2)
        return ops.window_partition(moved, 4, 1).cos()

    compiled = torch.compile(
        lambda *tensors: step(tensormove, *tensors), mode="reduce-overhead", fullgraph=True
    )
    for _ in range(4):  # Warm up, record, and replay twice.
        tensors = [torch.randn(2, 9, 8, 16).cuda(), torch.randint(-9, 9, (2,)).cuda()]
        torch.compiler.cudagraph_mark_step_begin()
        actual = [tensor.detach().clone() for tensor in gradients(compiled, tensors)]
        torch.testing.assert_close(actual, gradients(lambda *t: step(oracle, *t), tensors))
