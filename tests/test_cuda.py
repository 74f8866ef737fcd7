"""What only CUDA has: streams, graphs and several devices."""

import pytest
import torch
from records import ALL, each
from support import oracle
from support.checks import assert_same_result, gradients, needs_cuda

import tensormove

pytestmark = needs_cuda

# Shapes and dims whose slabs take one block, a team of blocks, and a slide or chains.
SLABS = [((512, 1024), 1), ((8, 300_007), 1), ((6_000_011,), 0)]


def _captured(function):
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph would also collect garbage, which takes longer than the rest of a test.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        graph.capture_begin()
        try:
            result = function()
        finally:
            graph.capture_end()
    torch.cuda.current_stream().wait_stream(stream)
    return graph, result


def _delay():
    """Keeps the current stream busy for some milliseconds, so that other streams overtake it."""
    torch.cuda._sleep(10_000_000)


@each(ALL)
def test_graph_replays_read_new_inputs(op):
    sample = op.resized(5)
    function, static = sample.function(), sample.tensors("cuda")
    graph, result = _captured(lambda: function(*static))
    for _ in range(2):
        fresh = sample.tensors()
        for target, tensor in zip(static, fresh, strict=True):
            target.copy_(tensor)
        graph.replay()
        assert_same_result(sample, result, sample.function(oracle)(*fresh))


@pytest.mark.parametrize("name", ["roll", "shift", "tin_shift"])
def test_graph_replays_read_new_shifts(name):
    x = torch.randn(4, 9, 1, 40, device="cuda")
    shifts = torch.zeros(4, 1, dtype=torch.int64, device="cuda")
    dims = [] if name == "tin_shift" else [1]
    graph, result = _captured(lambda: getattr(tensormove, name)(x, shifts, *dims))
    for _ in range(3):
        shifts.random_(-10, 10)
        graph.replay()
        assert torch.equal(result.cpu(), getattr(oracle, name)(x.cpu(), shifts.cpu(), *dims))


@pytest.mark.parametrize(("shape", "dim"), SLABS, ids=str)
@pytest.mark.parametrize("fraction", [0.001, 0.4])
def test_graph_replays_of_an_in_place_roll_add_up(shape, dim, fraction):
    x = torch.randn(shape, device="cuda")
    amount = int(fraction * shape[dim])
    expected = x.roll(3 * amount, dim)
    graph, _ = _captured(lambda: tensormove.roll_(x, amount, dim))
    for _ in range(3):
        graph.replay()
    assert torch.equal(x, expected)


@each(ALL)
def test_no_call_waits_for_the_device(op):
    sample = op.resized(5).with_numbers()
    function, inputs = sample.function(pure=True), sample.leaves("cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        function(*inputs).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert inputs[0].grad.any()


@each(ALL)
def test_work_goes_to_the_current_stream(op):
    sample = op.resized(5)
    function, originals = sample.function(), sample.tensors()
    sources = [tensor.cuda() for tensor in originals]
    inputs = [torch.zeros_like(tensor) for tensor in sources]
    function(*inputs)  # The first launch of a kernel loads it, and that waits for the device.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        _delay()
        for target, source in zip(inputs, sources, strict=True):
            target.copy_(source)
        result = function(*inputs).cpu()
    assert_same_result(sample, result, sample.function(oracle)(*originals))


def test_in_place_ops_on_several_streams_at_once():
    rounds = 8
    jobs = [
        (torch.cuda.Stream(), torch.randn(shape, device="cuda"), amount, dim)
        for shape, dim in SLABS
        for amount in (37, 12_345, 2 * shape[dim] // 5)
    ]
    expected = [x.roll(rounds * amount, dim) for _, x, amount, dim in jobs]
    busy = torch.randn(2048, 2048, device="cuda")
    torch.cuda.synchronize()
    for _ in range(rounds):
        busy.sin_().cumsum_(1)
        for stream, x, amount, dim in jobs:
            with torch.cuda.stream(stream):
                tensormove.roll_(x, amount, dim)
    torch.cuda.synchronize()
    for (_, x, amount, _), wanted in zip(jobs, expected, strict=True):
        assert torch.equal(x, wanted), (x.shape, amount)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
@each(ALL)
def test_a_tensor_on_a_device_that_is_not_current(op):
    sample = op.samples[0].with_numbers()
    function, tensors = sample.function(pure=True), sample.tensors()
    with torch.cuda.device(0):
        actual = gradients(function, [tensor.to("cuda:1") for tensor in tensors])
        assert torch.cuda.current_device() == 0
    assert {tensor.device for tensor in actual} == {torch.device("cuda:1")}
    torch.testing.assert_close(actual, gradients(function, tensors), check_device=False)
