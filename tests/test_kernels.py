"""Each kind of kernel is chosen where it should be, and is right there.

The tests marked `kernels` are few enough to run under a sanitizer. Their inputs fill their
storages exactly, so with PYTORCH_NO_CUDA_MEMORY_CACHING=1 any access past an end is caught.
"""

import math
import random

import pytest
import torch
from records import BY_NAME, COPYING, each
from support.calls import ONE_OF_EACH_SIZE, call, data, floats, table
from support.checks import (
    SMALL_LIMITS,
    assert_same_gradients,
    check,
    every_kernel,
    in_place_tunings,
    instruction_sets,
    needs_cuda,
)
from support.layouts import channels_last, guarded, stepped

from tensormove import _tuning

BF16, U8 = torch.bfloat16, torch.uint8

FITTING = {
    "runs-rolled-image": call.roll(data(4, 28, 28, 96, dtype=BF16), (-3, -3), (1, 2)),
    "runs-unaligned-rows": call.roll(data(64, 4099, dtype=U8), 37, 1),
    "runs-table": call.tin_shift(data(2, 8, 8, 784), table([[1, 0, -1, 2], [0, -2, 1, 1]])),
    "runs-residual": call.window_merge(
        floats(32, 7, 7, 96, dtype=BF16), (28, 28), 3, residual=floats(2, 28, 28, 96)
    ),
    "slabs-rgb": call.batch_to_space(data(16, 54, 96, 3, dtype=U8), 2),
    "slabs-small-planes": call.roll(data(16, 256, 7, 7, dtype=BF16), (3, 3), (2, 3)),
    "slabs-interleave": call.pixel_shuffle(data(2, 128, 64, 16, dtype=BF16), 2),
    "tiles-transposition": call.spatial2seqlen(data(2, 160, 32, 32, dtype=BF16)),
    "slabs-blocks-far-apart": call.batch_to_space(
        data(16, 14, 14, 32).but(strides=(6272, 14, 1, 196)), 2, ((0, 0), (1, 1))
    ),
    "tiles-one-word-wide": call.spatial2seqlen(data(9, 16, 14, 14, dtype=U8)),
    "loops-small-blocks": call.pixel_unshuffle(data(1, 3, 32, 32, dtype=U8), 4),
    "tiles-small-cropped": call.batch_to_space(
        data(16, 3, 8, 8, dtype=U8), 4, ((1, 0), (0, 0)), True
    ),
    "tiles-residual": call.seqlen2spatial(floats(2, 900, 100), floats(100), floats(2, 100, 30, 30)),
    "hold-rows": call.roll_(data(128, 1024), 37, -1),
    "slabs-in-place": call.roll_(data(4001, 31, dtype=U8), -4, 1),
    "slabs-strided-in-place": call.shift_(stepped(data(3001, 30, dtype=BF16)), -2, 1),
    "slabs-new-entries": call.shift_append_(data(4001, 3), data(4001, 1), 1),
    "slabs-short-pieces": call.shift(data(8, 64, 32, 32, dtype=BF16), (3, 3), (2, 3), 1),
    "hold-folds": call.temporal_shift_(channels_last(data(16, 200, 5, 5, dtype=BF16)), 8),
    "interlace-clips": call.temporal_interlace(
        floats(2, 8, 16, 784), floats(2, 4), floats(2, 8, 4)
    ),
}


# The GPU gathers small moves whatever their runs, so it has larger cases of its own.
FITTING_ON_CUDA = {
    "gather-small-transposition": FITTING["tiles-transposition"],
    "gather-words": call.roll(data(16, 56, 56, 96, dtype=BF16), (-3, -3), (1, 2)),
    "gather-repeats": call.pixel_shuffle(data(5, 100, 97, 97, dtype=BF16), 2),
    "gather-packed-repeats": call.roll(data(400_003, 12, dtype=U8), 5, 1),
    "gather-repeats-in-place": call.shift_(data(400_003, 13, dtype=U8), 4, 1, 7),
    "gather-new-entries": call.shift_append_(
        data(3001, 200, 4, dtype=BF16), data(3001, 200, 1, dtype=BF16), 2
    ),
    "runs-unaligned-rows": call.roll(data(16384, 4099, dtype=U8), 37, 1),
    "gather-residual": FITTING["runs-residual"],
    "gather-few-channels": call.window_merge(
        floats(6400, 8, 8, 3), (64, 64), 4, residual=floats(100, 64, 64, 3), scale=floats(100)
    ),
    "gather-one-unaligned-image": call.window_partition(
        floats(1, 129, 130, 70).but(offset=1), 7, 3, dtype=BF16
    ),
    "gather-few-strips": call.roll_(data(2, 49, 49, 49, dtype=BF16), 27, 1),
    "squares-transposition": call.spatial2seqlen(data(16, 160, 32, 32, dtype=BF16)),
    "squares-residual": call.seqlen2spatial(
        floats(2, 1024, 100), floats(100), floats(2, 100, 32, 32)
    ),
    "tiles-transposition": call.spatial2seqlen(data(16, 160, 33, 33, dtype=BF16)),
    "tiles-residual": call.seqlen2spatial(
        floats(64, 900, 100), floats(100), floats(64, 100, 30, 30)
    ),
    "tiles-in-place": call.roll_(data(800, 334, 65, dtype=U8), (46, -2), (1, 2)),
    "slide-ragged-strips": call.shift_(data(5, 97, 97, 97, dtype=BF16), 4, 1),
    "slide-planes": call.shift_(data(50, 3, 224, 224, dtype=BF16), (4, 2), (2, 3)),
    "hold-in-two-rounds": call.roll_(data(200, 44_101, dtype=U8), 39_617, 1),
    "chains-strided": call.shift_(stepped(data(110_000, 21)), 30, 0),
    "chains-closed": call.roll_(data(9, 17, 17, 1004), -3, 1),
    "chains-three-axes": call.roll_(data(2, 97, 97, 97, dtype=torch.int64), (2, -2, 79), (1, 2, 3)),
    "gather-few-large-slabs": call.roll_(data(2, 256, 24, dtype=torch.int64).but(offset=1), 2, 1),
    "chains-far": call.roll_(data(3001, 4099), (1234, 1001), (0, 1)),
    "interlace-clips": FITTING["interlace-clips"],
}


@pytest.mark.kernels
@pytest.mark.parametrize("case", FITTING)
def test_the_fitting_cpu_kernel_is_chosen(case):
    for isa in instruction_sets("cpu"):
        assert case.split("-")[0] in check(FITTING[case], "cpu", [{"isa": isa}]), isa


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize("case", FITTING_ON_CUDA)
def test_the_fitting_cuda_kernel_is_chosen(case):
    assert case.split("-")[0] in check(FITTING_ON_CUDA[case], "cuda")


@pytest.mark.kernels
@pytest.mark.parametrize("case", FITTING)
def test_every_kernel_serves_every_case(case, device):
    check(FITTING[case], device, every_kernel(device))


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize(("channels", "length"), [(16, 16), (48, 80), (128, 192), (80, 1024)])
def test_squares_on_cuda(channels, length):
    image, tokens = (3, channels, 1, length), (3, length, channels)
    cases = [call.spatial2seqlen(data(*image, dtype=dtype)) for dtype in (U8, BF16, torch.float32)]
    for dtype in BF16, torch.float16, torch.float32:
        x = floats(*tokens, dtype=dtype)
        cases.append(call.seqlen2spatial(x, floats(channels), size=(1, length)))
        cases.append(call.seqlen2spatial(x, None, floats(*image, dtype=dtype)))
        cases.append(call.seqlen2spatial(x, floats(channels, dtype=dtype), floats(*image)))
    for case in cases:
        assert check(case, "cuda", [{"kernel": "squares"}]) == {"squares"}


@pytest.mark.parametrize("amount", [0, 1, 35, 35 * 24, -157_143, 2**63 - 1])
def test_flat_rolls_of_layouts_that_do_not_merge(amount, device):
    x = data(60, 24, 5, 7, dtype=BF16)
    for layout in channels_last(x), stepped(channels_last(x)):
        check(call.roll(layout, amount), device)
        check(call.roll(layout, amount, out=x), device)


@pytest.mark.parametrize("amount", [1, -1, 320, 12_345, -32_319])
def test_flat_rolls_of_rows_with_gaps(amount, device):
    rows = guarded(data(101, 320, dtype=U8).but(strides=(329, 1), offset=1))
    check(call.roll(rows, amount), device, [{}, *SMALL_LIMITS])


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [U8, BF16, torch.float32])
@pytest.mark.parametrize("rows", range(1_400_001, 1_400_004))
def test_repeats_that_end_inside_a_word(rows, dtype):
    x = data(rows, 3, dtype=dtype)
    for case in call.shift(x, 1, 1, 7), call.roll_(x, 1, 1):
        assert "gather" in check(case, "cuda")


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize("amounts", [(1, 1), (-2, 3), (3, -1), (-1, -4)], ids=str)
def test_short_rows_move_along_with_their_segments(amounts):
    x = guarded(data(1_000_003, 5, dtype=BF16))
    for case in call.roll_(x, amounts, (0, 1)), call.shift_(x, amounts, (0, 1), 7):
        assert check(case, "cuda") == {"gather", "hold"}


@needs_cuda
@pytest.mark.kernels
def test_rows_of_a_few_chunks_are_held_whole():
    x = data(600, 16_000, dtype=U8).but(offset=1)
    for case in call.roll_(x, -3, 1), call.shift_(x, -3, 1, 7):
        assert check(case, "cuda") == {"hold"}


@needs_cuda
@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [U8, BF16, torch.int64])
@pytest.mark.parametrize("block", [2, 3, 8])
def test_a_block_gathers_neighbours_that_go_to_different_planes(block, dtype):
    case = call.pixel_unshuffle(data(3, 5, 50 * block, 334 * block, dtype=dtype), block)
    assert check(case, "cuda", [{"kernel": "gather"}]) == {"gather"}


@pytest.mark.parametrize("dtype", [BF16, torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [1, 3, 15])
@pytest.mark.parametrize(("batch", "spatial"), [(70, (19, 14)), (2, (31, 401)), (9, (9, 10, 11))])
def test_arithmetic_on_few_channels(batch, spatial, channels, dtype, device):
    image = floats(batch, *spatial, channels)
    count = batch * math.prod(math.ceil(extent / 4) for extent in spatial)
    windows = floats(count, *[4] * len(spatial), channels, dtype=dtype)
    each_isa = [{"isa": isa} for isa in instruction_sets(device)]
    for case in [
        call.window_partition(image, 4, 1, dtype=torch.float16),
        call.window_partition(stepped(image), 4, dtype=BF16),
        call.window_merge(windows, spatial, 3, residual=image, scale=floats(batch)),
        call.window_merge(windows, spatial, residual=stepped(image)),
    ]:
        ran = check(case, device, each_isa)
        assert device == "cuda" or "slabs" in ran


@pytest.mark.parametrize("op", ["roll", "shift"])
@pytest.mark.parametrize(("length", "dtype"), [(2, BF16), (16, U8), (8, torch.int64), (65, U8)])
def test_short_rows_with_shifts_of_their_own(op, length, dtype, device):
    amounts = [*range(-2 * length - 1, 2 * length + 2), -(2**63), 2**63 - 1] * 30
    x = data(len(amounts), length, dtype=dtype)
    fill = [3] * (op == "shift")
    each_isa = [{"isa": isa} for isa in instruction_sets(device)]
    check(getattr(call, op)(x, table(amounts), 1, *fill), device, every_kernel(device) + each_isa)


@pytest.mark.parametrize("op", ["roll", "shift"])
@pytest.mark.parametrize("channels", [1, 5, 40])
@pytest.mark.parametrize("length", [6, 97])
def test_shifts_for_each_sample_of_a_time_major_batch(op, length, channels, device):
    amounts = table([*range(-150, 149), -(2**63), 2**63 - 1])
    x = data(301, length, channels).but(strides=(channels, 301 * channels, 1))
    fill = [3] * (op == "shift")
    for laid in guarded(x), guarded(stepped(data(301, length, channels))):
        check(getattr(call, op)(laid, amounts, 1, *fill), device, [{}, {"chunk_bytes": 256}])


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize(
    "strides", [(0, 0, 0, 0), (8, 1, 0, 0), (0, 0, 0, 1), (0, 0, 1, 0)], ids=str
)
def test_broadcast_inputs(strides, dtype, device):
    x = data(3, 8, 42, 38, dtype=dtype).but(strides=strides)
    each_isa = [{"isa": isa} for isa in instruction_sets(device)]
    for case in call.roll(x, 2, 1), call.shift(x, (3, -5), (2, 3), 1), call.pixel_shuffle(x, 2):
        check(case, device, each_isa)


@pytest.mark.parametrize("margins", [(0, 2), (2, 0), (1, 2)])
@pytest.mark.parametrize("block", [2, 3])
def test_long_rows_of_blocks_with_margins(block, margins, device):
    width = 1500 * block - sum(margins)
    pairs = ((1, block - 1), margins)
    check(call.space_to_batch(data(2, 5 * block, width, 3, dtype=U8), block, pairs), device)
    check(call.batch_to_space(data(2 * block**2, 5, 1500, 3, dtype=U8), block, pairs), device)


@pytest.mark.parametrize("shape", [(3, 2, 700, 24), (3, 150, 13, 24), (40, 13, 13, 70)], ids=str)
def test_narrow_innermost_groups_shift(shape, device):
    x = data(*shape, dtype=U8)
    check(call.group_shift(x, ((0, 1), (0, -1), (1, 0), (-1, 0)), (1, 2), 3), device)
    for dim in 1, 2:
        check(call.group_shift(x, (-3, -2, -1, 0, 1, 2, 3), dim, 3), device)
        check(call.group_shift(x, (1, 2, 5), dim, 3), device)


@pytest.mark.parametrize("megabytes", [2, 25])
def test_sizes_that_are_fetched_ahead_and_streamed(megabytes, device):
    each_isa = [{"isa": isa} for isa in instruction_sets(device)]
    x = data(megabytes * 2, 61, 67, 64, dtype=BF16)
    for case in [
        call.shift(x, (2, -3), (1, 2), 5),
        call.window_partition(x, 7, 3),
        call.window_partition(x, 7, 3, dtype=torch.float32),
        call.space_to_batch(x, 2, ((1, 0), (0, 1))),
        call.spatial2seqlen(x),
        call.spatial2seqlen(data(megabytes * 2, 64, 61, 67, dtype=BF16)),
        call.pixel_shuffle(data(megabytes * 2, 64, 64, 64, dtype=BF16), 2),
        call.pixel_shuffle(data(megabytes * 2, 64, 61, 67, dtype=BF16), 2),
    ]:
        check(case, device, each_isa)


@pytest.mark.kernels
@pytest.mark.parametrize("amount", [1, -7])
def test_short_rows_along_one_long_axis(amount, device):
    x = data(40001, 5, dtype=U8)
    check(call.roll(x, (amount, 2), (0, 1)), device)
    check(call.shift(x, (amount, 2), (0, 1), 3), device)


def test_a_forced_kernel_runs_on_tiny_tensors(device):
    for tuning in every_kernel(device)[1:]:
        shape = (2, 8, 4) if tuning["kernel"] == "squares" else (2, 5, 3)  # squares are whole words
        assert check(call.spatial2seqlen(data(*shape)), device, [tuning]) == {tuning["kernel"]}


def test_tuning_ends_with_its_block(device):
    tiny = call.roll(data(2, 5, 3), 1, 1)
    with pytest.raises(KeyError), _tuning.tuned(kernel="slabs"):
        raise KeyError
    assert check(tiny, device) == {"gather" if device == "cuda" else "runs"}


@pytest.mark.kernels
@each(COPYING)
def test_copying_kernels(op, device):
    rng = random.Random(0)
    for nbytes in (300, 3_000, 3_000, 30_000, 30_000):
        drawn = op.random_call(rng, nbytes)
        check(drawn, device, [*every_kernel(device), {"kernel": "gather", "chunk_bytes": 512}])


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_unaligned_ends_of_the_storage(dtype, device):
    for offset, size in [(0, 61), (1, 333), (3, 1021)]:
        x = data(5, size, dtype=dtype).but(offset=offset)
        check(call.roll(x, (1, 7), (0, 1)), device, every_kernel(device))
        check(call.shift(x, -5, 1, out=x.but(offset=5)), device, every_kernel(device))
        check(call.roll_(x, 7, 1), device, in_place_tunings(device, []))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [BF16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("groups", "width", "rest"),
    [
        *[(2, 2, 0), (4, 4, 48), (3, 7, 1), (9, 5, 0), (2, 8, 16), (4, 75, 3), (17, 2, 1)],
        *[(4, 1, 13), (2, 1, 1), (8, 3, 0), (1, 5, 14), (3, 15, 0)],
    ],
)
def test_innermost_groups_interlace(groups, width, rest, dtype, device):
    total = groups * width + rest
    strides = (5 * 323 * total, 323 * total, 1, 19 * total, total)
    x = floats(3, 5, total, 17, 19, dtype=dtype).but(strides=strides)
    case = call.temporal_interlace(
        x, floats(3, groups), floats(3, 5, groups), channels=groups * width
    )
    each_isa = [{"isa": isa} for isa in instruction_sets(device)]
    check(case, device, [*each_isa, {"chunk_bytes": 64}])
    assert_same_gradients(case, device)
    for tuning in each_isa:
        with _tuning.tuned(**tuning):
            assert_same_gradients(case, device, x.make())


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [BF16, torch.float16, torch.float32])
@pytest.mark.parametrize("channels", [20, 24])
def test_interlace_of_inputs_that_are_not_whole_words(channels, dtype, device):
    x = floats(2, 5, 24, 6, 8, dtype=dtype)
    for laid in x.but(offset=1), stepped(x), x.but(strides=(5760, 1152, 1, 192, 24), offset=3):
        case = call.temporal_interlace(laid, floats(2, 4), floats(2, 5, 4), channels=channels)
        check(case, device, [{"chunk_bytes": 64}])
        with _tuning.tuned(chunk_bytes=64):
            assert_same_gradients(case, device)
            assert_same_gradients(case, device, laid.make())


@pytest.mark.kernels
def test_interlace_backward_kernel(device):
    op, rng = BY_NAME["temporal_interlace"], random.Random(1)
    for nbytes in (300, 3_000, 3_000, 30_000, 100_000):
        assert_same_gradients(op.random_call(rng, nbytes), device)
    assert_same_gradients(FITTING["interlace-clips"], device)
