"""The methods that only the CPU's kernels have are right on the shapes that take them."""

import platform

import pytest
import torch
from support.calls import ONE_OF_EACH_SIZE, call, data, floats, table
from support.checks import check, every_kernel, instruction_sets
from support.layouts import channels_last, guarded, stepped

import tensormove
from tensormove import _tuning, reference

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


def assert_woven(case):
    for isa in instruction_sets("cpu"):
        ran = check(case, "cpu", [{"isa": isa, "chunk_bytes": 4096}])
        assert ("weave" in ran) == (isa != "baseline" or platform.machine() == "aarch64"), isa


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("width", [33, 64, 4099 * 3])  # the last is cut into pieces
@pytest.mark.parametrize("block", [2, 3, 4, 8])
def test_strands_are_woven_and_parted(block, width, dtype):
    height = 3 if width < 100 else 1
    assert_woven(call.pixel_shuffle(guarded(data(3, block**2, height, width, dtype=dtype)), block))
    image = data(3, 1, height * block, width * block, dtype=dtype)
    assert_woven(call.pixel_unshuffle(guarded(image), block))
    assert_woven(call.spatial2seqlen(data(2, block, height, width, dtype=dtype)))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("margins", [(0, 1), (1, 0), (5, 4)])
@pytest.mark.parametrize("block", [2, 3, 4, 8])
def test_woven_rows_with_margins(block, margins, dtype):
    pairs = ((block + 1, block - 1), margins)
    blocks = data(2 * block**2, 2, 70, 41, dtype=dtype)
    assert_woven(call.batch_to_space(guarded(blocks), block, pairs, True))
    image = data(2, 2, 70 * block, 41 * block - sum(margins), dtype=dtype)
    assert_woven(call.space_to_batch(guarded(image), block, pairs, True))


@pytest.mark.parametrize("count", [*range(1, 19), 100])
def test_any_number_of_strands(count):
    across = data(200, count).but(strides=(1, 200))
    each_isa = [{"isa": isa} for isa in instruction_sets("cpu")]
    for case in [
        call.batch_to_space(data(count, 4, 64), [count], [(1, count - 1)], True),
        call.space_to_batch(data(2, 4, 64 * count - 1), [count], [(1, 0)], True),
        call.roll(across, -3, out=data(200, count)),
        call.window_merge(data(50, count, 1).but(strides=(1, 50, 1)), [50 * count - (count > 1)]),
    ]:
        check(case, "cpu", [*each_isa, {"chunk_bytes": 64}])


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_blocks_of_innermost_channels_are_woven(dtype):
    assert_woven(call.pixel_shuffle(channels_last(data(2, 4 * 37, 5, 7, dtype=dtype)), 2))
    assert_woven(call.pixel_unshuffle(channels_last(data(2, 37, 10, 14, dtype=dtype)), 2))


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


@pytest.mark.parametrize(("side", "dtype"), [(3, U8), (13, U8), (7, BF16), (3, torch.float32)])
def test_rows_shorter_than_a_word_with_gaps(side, dtype):
    x = guarded(
        data(1501, side, side, dtype=dtype).but(strides=(side * (side + 2) + 1, side + 2, 1))
    )
    each_isa = [{"isa": isa} for isa in instruction_sets("cpu")]
    for case in [
        call.roll_(x, (-2, 1), (1, 2)),
        call.shift_(x, 1, 2, 7),
        call.shift(data(*x.shape, dtype=dtype), (1, -1), (1, 2), 7, out=x),
    ]:
        check(case, "cpu", [*each_isa, {"kernel": "slabs"}])


@pytest.mark.parametrize("dtype", [torch.int64, torch.complex128])
def test_wide_elements_with_gaps_are_read_in_order(dtype):
    x = guarded(stepped(data(5, 20_011, dtype=dtype)))
    for case in call.roll(x, 2, 0), call.shift(x, -77, 1, 3):
        assert "slabs" not in check(case, "cpu")


def test_a_few_short_lines_with_gaps_are_packed():
    x = guarded(floats(3, 64, 64, 24).but(strides=(64 * 64 * 25, 64 * 25, 25, 1)))
    assert check(call.window_partition(x, 4, 1, dtype=BF16), "cpu") == {"slabs"}


@pytest.mark.parametrize("dtype", [U8, BF16, torch.complex128])
def test_large_transposes_into_rows_that_alias(dtype):
    x = data(16 // dtype.itemsize, 1024, 521, dtype=dtype)
    assert check(call.seqlen2spatial(x, size=(32, 32)), "cpu") == {"tiles"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_blocks_of_transposed_planes(dtype):
    x = guarded(data(2, 5, 44, 144, dtype=dtype).but(strides=(5 * 44 * 144, 44 * 144, 1, 44)))
    for block in 2, 4:
        check(call.pixel_unshuffle(x, block), "cpu", [{}, {"kernel": "tiles"}])


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize(("length", "pitch"), [(3, 4), (5, 6), (64, 64)])
def test_fills_of_complex_numbers_at_half_alignment(length, pitch, dtype):
    x = torch.randn(40, 400, length, dtype=dtype)
    half = dtype.itemsize // 2
    storage = bytearray(40 * 400 * pitch * dtype.itemsize + half)
    out = torch.frombuffer(storage, dtype=dtype, offset=half).view(40, 400, pitch)[..., :length]
    for shifts in (1, 200, 0), (-1, 1, 1):
        wanted = reference.shift(x, shifts, (0, 1, 2), 1 + 2j)
        for tuning in every_kernel("cpu"):
            with _tuning.tuned(**tuning):
                tensormove.shift(x, shifts, (0, 1, 2), 1 + 2j, out=out.zero_())
            assert torch.equal(out, wanted), tuning
