"""The methods that only the CPU's kernels have are right on the shapes that take them."""

import pytest
import torch
from support.calls import ONE_OF_EACH_SIZE, call, data, floats, table
from support.checks import check, instruction_sets
from support.layouts import channels_last, guarded

BF16, U8 = torch.bfloat16, torch.uint8


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [U8, BF16, torch.complex128])
@pytest.mark.parametrize("gap", [0, 5])
def test_innermost_groups_are_dealt_out(gap, dtype):
    height, width, channels = 9, 23, 200
    pixel = channels + gap
    plane = (1, width * pixel, pixel)
    frame = height * width * pixel
    images = guarded(data(6, channels, height, width, dtype=dtype).but(strides=(frame, *plane)))
    clips = data(2, 3, channels, height, width, dtype=dtype).but(strides=(3 * frame, frame, *plane))
    for case in [
        call.temporal_shift(images, 3, 4),
        call.group_shift(images, ((0, 1), (2, -23), (-9, 0), (-1, 30), (8, -22)), (2, 3), 1),
        call.tin_shift(clips, table([[1, 0, -2, 3], [-(2**63), -1, 2, 0]])),
    ]:
        for isa in instruction_sets("cpu"):
            assert check(case, "cpu", [{"isa": isa}, {"isa": isa, "chunk_bytes": 64}]) == {"deal"}


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("channels", [49, 130])
def test_transposes_into_rows_a_kibibyte_apart(channels, dtype):
    case = call.seqlen2spatial(data(2, 1024, channels, dtype=dtype), size=(32, 32))
    streamed = {"kernel": "tiles", "chunk_bytes": 4096}
    check(case, "cpu", [{"isa": isa, **streamed} for isa in instruction_sets("cpu")])


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("channels", [3, 8, 17, 24, 67])
def test_transposes_narrower_than_a_cache_line(channels, dtype):
    """Each has many tiles, of which some end one image and start the next."""
    planes = data(3, channels, 45, 51, dtype=dtype)
    for case in [
        call.spatial2seqlen(planes),
        call.seqlen2spatial(data(3, 45 * 51, channels, dtype=dtype), size=(45, 51)),
        call.depth_to_space(data(2, 3, 190, 9 * channels, dtype=dtype), 3, False, "crd"),
        call.space_to_depth(data(2, 8, 164, channels, dtype=dtype), 4, False, "crd"),
        call.space_to_batch(
            planes.but(shape=(3, 45, 51, channels), strides=(45 * 51 * channels, 51, 1, 45 * 51)),
            2,
            ((1, 0), (2, 3)),
            False,
        ),
    ]:
        check(case, "cpu", [{"isa": isa, "kernel": "tiles"} for isa in instruction_sets("cpu")])


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("block", [2, 3])
def test_blocks_streamed_to_aligned_planes(block, dtype):
    x = data(3, 2, 6 * block, 192 * block, dtype=dtype)
    streamed = {"kernel": "slabs", "chunk_bytes": 4096}
    for case in [
        call.pixel_unshuffle(x, block),
        call.space_to_batch(x, block, ((block, 2 * block), (0, 0)), True),
    ]:
        check(case, "cpu", [{"isa": isa, **streamed} for isa in instruction_sets("cpu")])


@pytest.mark.parametrize("images", [48, 131])
@pytest.mark.parametrize("side", [5, 13])
def test_small_images_share_their_runs(side, images):
    x = guarded(data(images, side, side, 40, dtype=BF16))
    for case in [
        call.window_partition(x, 4, 1),
        call.space_to_batch(x, 2, ((1, 0), (0, 1)), False),
        call.batch_to_space(data(4 * images, side, side, 40), 2, ((1, 2), (0, 1)), False),
        call.shift(x, (2, -1), (1, 2), 7),
    ]:
        assert check(case, "cpu", [{"kernel": "runs"}]) == {"runs"}


@pytest.mark.parametrize("images", [4, 37])
@pytest.mark.parametrize("side", [7, 50])  # the second has too many sheets to keep
def test_small_images_share_their_sheets(side, images):
    x = guarded(floats(images, side, side, 24))
    windows = floats(images * (side // 4 + 1) ** 2, 4, 4, 24, dtype=BF16)
    for case in [
        call.window_partition(x, 4, 1, dtype=BF16),
        call.window_merge(windows, (side, side), 3, residual=x, scale=floats(images)),
    ]:
        assert check(case, "cpu", [{}, {"kernel": "runs", "chunk_bytes": 256}]) == {"runs"}


@pytest.mark.parametrize("dtype", [U8, torch.float32])
def test_one_clip_slides_in_strips_of_pixels(dtype):
    frames = guarded(channels_last(data(4, 96, 61, 67, dtype=dtype)))
    gapped = guarded(data(5, 3001, 40, dtype=dtype).but(strides=(3001 * 44, 44, 1)))
    for case in [
        call.temporal_shift_(frames, 4, 4),
        call.roll_(gapped, 1, 0),
        call.roll_(gapped, (-2, 3), (0, 2)),
    ]:
        assert "slide" in check(case, "cpu")
