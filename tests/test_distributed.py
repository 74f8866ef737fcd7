"""DTensors, DDP and FSDP2 on 2, 3 and 4 gloo ranks, against the result in one process."""

import copy
import functools
import itertools
import subprocess
import sys
import warnings

import pytest
import torch
import torch.distributed as dist
from records import ALL, COPYING, IN_PLACE
from support import oracle
from support.calls import INT64_MIN, call, data
from support.checks import assert_same_bits, gradients, noting
from support.layouts import channels_last
from support.ranks import Traffic, run_on_ranks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import tensormove


@functools.cache
def _mesh(*shape):
    return init_device_mesh("cpu", shape)


def _spread(tensor, mesh, placements=None):
    placements = placements or [Replicate()] * mesh.ndim
    return distribute_tensor(tensor.clone(), mesh, placements, src_data_rank=None)


def _sharded(tensors, mesh, placements):
    return [_spread(tensors[0], mesh, placements), *(_spread(t, mesh) for t in tensors[1:])]


def _run(described, mesh, placements):
    """Checks the result and gradients. Returns the result, and the traffic of each direction."""
    described = described.with_numbers(torch.float64)
    function, tensors = described.function(pure=True), described.tensors()
    with noting(described, placements):
        grad = torch.randn_like(function(*tensors))
        expected = gradients(described.function(oracle, pure=True), tensors, grad)
        inputs = _sharded(tensors, mesh, placements)
        leaves = [t.requires_grad_() for t in inputs if t.is_floating_point()]
        with Traffic() as forward:
            result = function(*inputs)
        grad = _spread(grad, mesh, result.placements)
        with Traffic() as backward:
            grads = torch.autograd.grad(result, leaves, grad)
        torch.testing.assert_close([t.full_tensor() for t in (result, *grads)], expected)
    return result, forward, backward


def every_op_on_any_sharded_axis(world_size):
    for op in COPYING:
        # The later samples cover the op's arguments, which does not take every world size.
        for sample in op.samples if world_size == 2 else op.samples[:1]:
            for placement in [Replicate(), *map(Shard, range(len(sample.operands[0].shape)))]:
                _run(sample, _mesh(world_size), [placement])
        for axes in itertools.combinations(range(3), 2) if world_size == 4 else []:
            _run(op.samples[0], _mesh(2, 2), [Shard(axis) for axis in axes])


def batch_shards_stay_local(world_size):
    # The batch ops deal samples out across the batch, so for them it is the channels that stay.
    for op in ALL:
        axis = 3 if "batch" in op.name else 0
        sample = op.resized(10)  # 12 samples where it matters, so that shards hold whole ones
        result, forward, backward = _run(sample, _mesh(world_size), [Shard(axis)])
        assert result.placements == (Shard(axis),), op.name
        assert (forward.collectives, backward.collectives) == (0, 0), op.name


def _crossing(described, axis, world_size):
    """How many elements must change rank: found by moving each element's rank number."""
    shape = described.operands[0].shape
    owners = torch.zeros(shape)
    for rank, shard in enumerate(owners.chunk(world_size, axis), start=1):
        shard.fill_(rank)
    sources = described.function(oracle)(owners)
    return int(((sources != owners) & (sources > 0)).sum())


def _total(count):
    total = torch.tensor(count)
    dist.all_reduce(total)
    return total.item()


def only_crossing_slices_travel(world_size):
    calls = [(call.roll(data(2, 1024, 3), 3, 1), 1), (call.roll(data(7, 5), 11), 0)]
    for size in (2, 5, 12):  # empty, uneven and even shards
        x = data(3, size, 2)
        for amount in (0, 1, -2, size // 2 + 1, INT64_MIN):
            calls += [(call.roll(x, amount, 1), 1), (call.shift(x, amount, 1, -1), 1)]
        calls += [(call.fftshift(x), 1), (call.ifftshift(x, 1), 1)]
        calls.append((call.roll(channels_last(x), (1, 2, 1), (0, 1, 1)), 1))
    for clips, segments in [(1, 9), (2, 5), (5, 2), (1, 2)]:
        calls.append((call.temporal_shift(data(clips * segments, 9, 2), segments, 4), 0))
    for described, axis in calls:
        result, forward, backward = _run(described, _mesh(world_size), [Shard(axis)])
        with noting(described):
            assert result.placements == (Shard(axis),)
            nbytes = 8 * _crossing(described, axis, world_size)
            assert (_total(forward.nbytes), _total(backward.nbytes)) == (nbytes, nbytes)


def two_dimensional_meshes(world_size):
    mesh = _mesh(2, 2) if world_size == 4 else _mesh(1, world_size)
    x = data(16, 23, 2)
    for placements in [(Shard(0), Shard(1)), (Shard(1), Shard(1)), (Replicate(), Shard(1))]:
        for described in [
            call.roll(x, (1, -2), (0, 1)),
            call.shift(x, (-9, 13), (0, 1), 5),
            call.fftshift(x, (0, 1)),
        ]:
            assert _run(described, mesh, placements)[0].placements == placements
        _, forward, _ = _run(call.roll(x, (1, 1), (0, 1)), mesh, placements)
        assert forward.nbytes <= 8 * 2 * (16 + 23)  # a row and a column


def every_size_of_element_travels(world_size):
    for dtype in (torch.bool, torch.uint16, torch.float8_e5m2, torch.bfloat16, torch.complex128):
        x, mesh = data(12, 3, dtype=dtype).make(), _mesh(world_size)
        own, expected = (t.chunk(world_size)[mesh.get_rank()] for t in (x, oracle.roll(x, 5, 0)))
        result = tensormove.roll(DTensor.from_local(own, mesh, [Shard(0)]), 5, 0)
        assert_same_bits(result.to_local(), expected)


def pending_sums(world_size):
    for op in COPYING:
        sample, mesh = op.samples[0].with_numbers(torch.float64), _mesh(world_size)
        x, *others = sample.tensors()
        partial = DTensor.from_local(x * (mesh.get_rank() + 1), mesh, [Partial()])
        result = sample.function()(partial, *(_spread(t, mesh) for t in others))
        expected = sample.function(oracle)(x * sum(range(world_size + 1)), *others)
        with noting(sample):
            torch.testing.assert_close(result.full_tensor(), expected)

    # Each rank's term is too large for float16, while their sum is not.
    term = torch.full((1, 2, 1), 1e5 * (1 - world_size * (mesh.get_rank() == 0)))
    partial = DTensor.from_local(term, mesh, [Partial()])
    assert tensormove.window_partition(partial, 2).placements == (Partial(),)
    assert not tensormove.window_partition(partial, 2, dtype=torch.float16).full_tensor().any()


def one_step_is_cut_like_its_buffer(world_size):
    for dim, axis in itertools.permutations(range(3), 2):
        step = data(*(size for k, size in enumerate((5, 6, 7)) if k != dim))
        described = call.shift_append_(data(5, 6, 7), step, dim)
        assert _run(described, _mesh(world_size), [Shard(axis)])[0].placements == (Shard(axis),)


def in_place_only_where_no_sharded_axis_moves(world_size):
    for op in IN_PLACE:
        sample = op.resized(5).with_numbers()
        tensors = sample.tensors()
        moved, still = (0, 2) if op.name == "temporal_shift_" else (1, 0)
        if op.name == "temporal_shift_":
            sample = call.temporal_shift_(sample.operands[0], len(tensors[0]))

        inputs = _sharded(tensors, _mesh(world_size), [Shard(still)])
        shard = inputs[0].to_local()
        assert sample.function()(*inputs) is inputs[0]
        expected = sample.function(oracle, pure=True)(*tensors)
        assert_same_bits(inputs[0].full_tensor(), expected)
        assert inputs[0].to_local().data_ptr() == shard.data_ptr()

        inputs = _sharded(tensors, _mesh(world_size), [Shard(moved)])
        with Traffic() as traffic, pytest.raises(ValueError, match=f"{op.name}.*shard"):
            sample.function()(*inputs)
        assert traffic.collectives == 0
        assert_same_bits(inputs[0].full_tensor(), tensors[0])


def bad_calls_raise_before_any_traffic(world_size):
    for refusal in (refusal for op in ALL for refusal in op.refusals):
        # Spreading a tensor makes it dense, and so removes any overlap.
        if refusal.mentions != "overlap" and "out" not in refusal.call.kwargs:
            inputs = _sharded(refusal.call.tensors(), _mesh(world_size), [Shard(0)])
            with noting(refusal.call), Traffic() as traffic, pytest.raises(refusal.error):
                refusal.call.function()(*inputs)
            assert traffic.collectives == 0, refusal.call


class Model(torch.nn.Module):
    """Has parameters that feed the ops directly, so their gradients come from our backward."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(8, 8, 3, padding=1)
        self.position = torch.nn.Parameter(torch.randn(1, 8, 4, 6))
        self.residual = torch.nn.Parameter(torch.randn(2, 8, 4, 6))
        self.offset = torch.nn.Parameter(torch.randn(1, 2))
        self.bias = torch.nn.Parameter(torch.randn(8))

    def forward(self, x):
        x = self.conv(tensormove.temporal_shift(x, 2, 4)) + tensormove.roll(self.position, 1, 3)
        x = tensormove.temporal_interlace(x[None], self.offset)[0]
        windows = tensormove.window_partition(x.movedim(1, -1), 4, 1).sin()
        tokens = tensormove.window_merge(windows, (4, 6), 1).flatten(1, 2)
        return tensormove.seqlen2spatial(tokens, self.bias, self.residual).square().mean()


def _assert_trains_as_in_one_process(wrap, world_size, memory_format):
    model = Model().to(memory_format=memory_format)
    alone, wrapped = copy.deepcopy(model), wrap(model)
    batches = torch.randn(world_size, 2, 8, 4, 6)
    (sum(alone(batch) for batch in batches) / world_size).backward()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*strides")
        wrapped(batches[dist.get_rank()]).backward()
    for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
        grad = ours.grad.full_tensor() if isinstance(ours.grad, DTensor) else ours.grad
        torch.testing.assert_close(grad, theirs.grad, rtol=1e-4, atol=1e-4)


def ddp(world_size):
    for memory_format in (torch.contiguous_format, torch.channels_last):
        wrap = torch.nn.parallel.DistributedDataParallel
        _assert_trains_as_in_one_process(wrap, world_size, memory_format)


def fsdp2(world_size):
    wrap = functools.partial(fully_shard, mesh=_mesh(world_size))
    _assert_trains_as_in_one_process(wrap, world_size, torch.contiguous_format)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        batch_shards_stay_local,
        only_crossing_slices_travel,
        two_dimensional_meshes,
        every_size_of_element_travels,
        pending_sums,
        one_step_is_cut_like_its_buffer,
        in_place_only_where_no_sharded_axis_moves,
        bad_calls_raise_before_any_traffic,
        ddp,
        fsdp2,
        every_op_on_any_sharded_axis,
    )
}


@pytest.fixture(scope="module", params=[2, 3, 4], ids=lambda count: f"{count}-ranks")
def failures(request, tmp_path_factory):
    return run_on_ranks(SCENARIOS, request.param, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_every_rank(scenario, failures):
    if failures[scenario]:
        pytest.fail(failures[scenario], pytrace=False)


def test_importing_the_package_loads_nothing_heavy():
    script = (
        "import sys, torch; before = set(sys.modules); import tensormove;"
        "tensormove.roll(torch.ones(2), 1); print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("torch.distributed", "torch._dynamo", "torch._inductor", "sympy")
    assert "tensormove" in loaded
    assert not [name for name in loaded if name.startswith(heavy)]
