"""Each example's model gives the outputs and gradients of the model that it replaces."""

import copy
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tensormove
from examples import kv_window
from tensormove import reference

either_precision = pytest.mark.parametrize("autocast", [False, True], ids=["fp64", "autocast"])


def train_step(model, batch, autocast):
    """Returns the output, the input's gradient and all parameters' gradients as one vector."""
    dtype = torch.float32 if autocast else torch.float64
    model.to(batch.device, dtype)
    batch = batch.to(dtype, copy=True).requires_grad_()
    torch.manual_seed(1)
    with torch.autocast(batch.device.type, torch.bfloat16, enabled=autocast):
        output = model(batch)
    weights = torch.randn(output.shape, device=output.device)
    grad, *others = torch.autograd.grad((output * weights).sum(), [batch, *model.parameters()])
    return output, grad, torch.cat([other.flatten() for other in others])


def assert_same_training(before, after, batch, autocast):
    steps = [train_step(model, batch, autocast) for model in (before, after)]
    for wanted, got in zip(*steps, strict=True):
        assert got.dtype == wanted.dtype
        error = (got.double() - wanted.double()).norm() / wanted.double().norm()
        assert error < (0.03 if autocast else 1e-9)


def seeded(build, *args, **kwargs):
    torch.manual_seed(0)
    return build(*args, **kwargs)


@either_precision
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_tsm(device, autocast, layout):
    resnet = pytest.importorskip("torchvision.models.resnet")
    from examples import tsm

    def build(shift):
        blocks = torch.nn.Sequential(resnet.Bottleneck(24, 6), resnet.Bottleneck(24, 6))
        return tsm.add_shifts(blocks, shift)

    frames = seeded(torch.randn, 16, 24, 7, 5, device=device).contiguous(memory_format=layout)
    before, after = seeded(build, tsm.SlicedShift), seeded(build, tensormove.nn.TemporalShift)
    assert sum(isinstance(x, tensormove.nn.TemporalShift) for x in after.modules()) == 2
    assert "0.conv1.net.weight" in after.state_dict()
    assert_same_training(before, after, frames, autocast)


@either_precision
def test_tin(device, autocast):
    pytest.importorskip("torchvision")
    from examples import tin

    before = seeded(tin.tin_block, 32, 4, reference.temporal_interlace)
    after = seeded(tin.tin_block, 32, 4, tensormove.temporal_interlace)
    assert_same_training(before, after, torch.randn(8, 32, 5, 7, device=device), autocast)


@either_precision
@pytest.mark.parametrize("size", [(32, 32), (38, 26), (8, 44)], ids=["whole", "padded", "narrow"])
def test_swin(device, autocast, size):
    models = pytest.importorskip("torchvision.models")
    from examples import swin

    # Four-fold survival is exact in bf16, and drops some samples in every run.
    before = seeded(models.SwinTransformer, [2, 2], 8, [2, 2], [2, 4], [4, 4], 2.0, 0, 0, 0.75, 5)
    for parameter in before.parameters():  # the initial weights leave attention almost no effect
        torch.nn.init.normal_(parameter, std=0.3)
    after = swin.convert(copy.deepcopy(before))
    assert sum(isinstance(x, swin.Block | swin.PatchMerging) for x in after.modules()) == 5
    assert_same_training(before, after, torch.randn(6, 3, *size, device=device), autocast)


@either_precision
@pytest.mark.parametrize("linear", [True, False], ids=["linear", "convolution"])
def test_diffusion(device, autocast, linear):
    diffusers = pytest.importorskip("diffusers")
    from examples import diffusion

    before = seeded(diffusion.Block, diffusers.Transformer2DModel, 1, linear)
    after = seeded(diffusion.Block, diffusion.FusedTransformer, 1, linear)
    assert_same_training(before, after, torch.randn(2, 64, 5, 3, device=device), autocast)


def test_kv_window(device):
    wanted = seeded(torch.randn, 2, 4, 4096, 256, device=device)
    cache, token = wanted.clone(), torch.randn(2, 4, 1, 256, device=device)
    assert kv_window.peak_bytes(lambda: kv_window.usual(wanted, token), device) >= cache.nbytes
    assert kv_window.peak_bytes(lambda: kv_window.in_place(cache, token), device) <= 16 << 20
    assert torch.equal(cache, wanted)


def test_sharded_under_torchrun():
    root = Path(__file__).parents[1]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    done = subprocess.run(
        [sys.executable, *launch.split(), "-m", "examples.sharded"],
        cwd=root,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert "2 ranks, (Shard(dim=1),)" in done.stdout
