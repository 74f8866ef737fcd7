"""Ops that cast, scale or add: result dtypes, a single rounding, and values that are not finite."""

import itertools
import math

import pytest
import torch
from records import BY_NAME
from support import oracle
from support.calls import FLOATS, call, floats
from support.checks import assert_same_bits, check, every_kernel, gradients, instruction_sets

import tensormove
from tensormove import _tuning


@pytest.mark.parametrize("name", ["window_merge", "seqlen2spatial", "temporal_interlace"])
def test_every_mix_of_dtypes(name, device):
    sample = BY_NAME[name].resized(0)
    for dtypes in itertools.product(FLOATS, repeat=3):
        remaining = iter(dtypes)
        mixed = sample.map(lambda operand, remaining=remaining: operand.but(dtype=next(remaining)))
        check(mixed, device, every_kernel(device))


def test_only_the_data_and_the_residual_decide_the_dtype(device):
    tokens = torch.ones(1, 4, 2, dtype=torch.bfloat16, device=device)
    wide = torch.ones(2, dtype=torch.float64, device=device)
    assert tensormove.seqlen2spatial(tokens, wide, size=(2, 2)).dtype == torch.bfloat16
    assert tensormove.window_merge(tokens, [4], scale=wide[:1]).dtype == torch.bfloat16
    assert tensormove.temporal_interlace(tokens, wide[None]).dtype == torch.bfloat16
    assert tensormove.window_merge(tokens, [4], residual=tokens.float()).dtype == torch.float32
    assert tensormove.window_merge(tokens, [4], residual=tokens.half()).dtype == torch.float32


def test_sums_round_once(device):
    # In bfloat16, 256 + 1 is 256 again, while 258 exists.
    tokens = torch.full((1, 64, 40), 256.0, dtype=torch.bfloat16, device=device)
    ones = torch.ones_like(tokens)
    assert tensormove.seqlen2spatial(tokens, ones[0, 0], ones, (8, 8)).unique().tolist() == [258]


@pytest.mark.parametrize(("dtype", "bits"), [(torch.float16, 11), (torch.bfloat16, 8)])
def test_a_cast_from_float64_is_pytorchs(dtype, bits, device):
    # Just above a tie, where it shows whether this PyTorch casts by way of float32.
    x = torch.full((1, 4, 40), 1 + 2.0**-bits + 2.0**-40, dtype=torch.float64)
    assert_same_bits(tensormove.window_partition(x.to(device), 4, dtype=dtype), x.to(dtype))


def _assert_cast_like_pytorch(values, dtype, device):
    x, expected = values.view(1, -1, 64), values.to(dtype)
    for isa in instruction_sets(device):
        with _tuning.tuned(isa=isa):
            actual = tensormove.window_partition(x.to(device), 1, dtype=dtype).cpu().flatten()
        assert torch.equal(actual.isnan(), expected.isnan()), isa
        assert_same_bits(actual[~expected.isnan()], expected[~expected.isnan()])


@pytest.mark.parametrize("narrow", FLOATS[:2])
def test_every_16_bit_value_is_cast_like_pytorch(narrow, device):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(narrow)
    for dtype in FLOATS:
        _assert_cast_like_pytorch(every, dtype, device)

    # The ties between neighbours, and the floats on either side of them.
    ties = ((every.double() + every.roll(1).double()) / 2).float()
    limits = torch.tensor([65519.99, 65520.0, 3.4e38, 1e-45] * 16)
    near = [torch.nextafter(ties, torch.tensor(end)) for end in (-math.inf, math.inf)]
    _assert_cast_like_pytorch(torch.cat([ties, *near, limits, -limits]), narrow, device)


@pytest.mark.parametrize("narrow", FLOATS[:2])
def test_a_lone_nan_survives_a_cast_in_any_lane(narrow, device):
    # Rounding this payload like a number carries into the sign, and gives -0.0.
    nan = torch.tensor(2**31 - 1, dtype=torch.int32).view(torch.float32)
    _assert_cast_like_pytorch(torch.where(torch.eye(128) > 0, nan, 1.0).flatten(), narrow, device)


@pytest.mark.parametrize("offset", [math.nan, math.inf, -math.inf])
def test_an_offset_that_is_not_finite_spoils_only_its_group(offset, device):
    x = torch.randn(1, 4, 6, 33, device=device)
    offsets = torch.tensor([[offset, 0.0]], device=device)
    for library in (tensormove, oracle):
        result = library.temporal_interlace(x, offsets, channels=4)
        assert result[:, :, :2].isnan().all()
        assert torch.equal(result[:, :, 2:], x[:, :, 2:])
    _, grad, grad_offsets = gradients(tensormove.temporal_interlace, [x, offsets])
    assert grad[:, :, 3:].isfinite().all()
    assert grad_offsets[0, 1].isfinite()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_offsets_beyond_the_clip_give_zero(dtype, device):
    huge = torch.finfo(dtype).max
    offsets = torch.tensor([[4, -4, 2.0**31, -(2.0**63), huge, -huge]], dtype=dtype, device=device)
    assert not tensormove.temporal_interlace(torch.randn(1, 4, 6, 5, device=device), offsets).any()


def test_channels_that_interlace_leaves_alone_keep_their_bits(device):
    x = floats(2, 3, 8, 37, dtype=torch.float16).but(numeric=False).make().to(device)
    result = tensormove.temporal_interlace(x, torch.rand(2, 2, device=device), channels=2)
    assert_same_bits(result[:, :, 2:], x[:, :, 2:])


def test_a_cast_leaves_padding_zero(device):
    for dtype in FLOATS:
        described = call.window_partition(floats(2, 5, 9, 19), 4, 2, dtype=dtype)
        check(described, device, every_kernel(device))
