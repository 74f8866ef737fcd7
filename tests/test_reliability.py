"""Threads, forked workers, long runs, and sizes that cannot be served."""

import concurrent.futures
import gc
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from records import ALL, BY_NAME
from support import oracle
from support.calls import call, data
from support.checks import assert_same_bits, assert_same_result, gradients

import tensormove


def test_many_threads_at_once(device):
    def work(op):
        sample = op.resized(12).with_numbers()
        function, tensors = sample.function(pure=True), sample.tensors(device)
        refusal = op.refusals[0]
        first = gradients(function, tensors)
        assert_same_result(sample, first[0], sample.function(oracle, pure=True)(*tensors))
        for _ in range(10):
            for ours, theirs in zip(gradients(function, tensors), first, strict=True):
                assert_same_bits(ours, theirs)
            # Each thread must get its own message.
            with pytest.raises(refusal.error, match=op.name):
                refusal.call.function()(*refusal.call.tensors(device))

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        assert len(list(pool.map(work, ALL))) == len(ALL)


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_results_do_not_depend_on_the_thread_count(threads):
    before = torch.get_num_threads()
    for op in ALL:
        sample = op.resized(40).with_numbers()
        function, tensors = sample.function(pure=True), sample.tensors()
        expected = gradients(function, tensors)
        torch.set_num_threads(threads)
        try:
            actual = gradients(function, tensors)
        finally:
            torch.set_num_threads(before)
        # The other operands' gradients are sums, and PyTorch orders its sums by thread.
        for ours, theirs in zip(actual[:2], expected[:2], strict=True):
            assert_same_bits(ours, theirs)


class Augmented(torch.utils.data.Dataset):
    def __init__(self, image):
        self.image = image

    def __len__(self):
        return 6

    def __getitem__(self, k):
        return tensormove.roll_(tensormove.roll(self.image, k, 1), -k, 2)


def test_forked_data_loader_workers():
    dataset = Augmented(torch.randint(256, (3, 700, 700), dtype=torch.uint8))
    dataset[1]  # The parent's thread pool is now running, and its threads do not survive a fork.
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    for k, image in zip(range(len(dataset)), loader, strict=True):
        assert torch.equal(image, dataset.image.roll((k, -k), (1, 2)))


def _resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_memory_does_not_grow_over_100_000_calls():
    good = [(op.samples[0].function(pure=True), op.samples[0].leaves()) for op in ALL]
    bad = [(r, r.call.function(), r.call.tensors()) for r in BY_NAME["roll"].refusals[:5]]
    watched = [tensors[0] for _, tensors in good]

    def run(rounds):
        for k in range(rounds):
            for function, tensors in good:
                result = function(*tensors)
                if k % 20 == 0:
                    result.sum().backward()
            refusal, function, tensors = bad[k % len(bad)]
            with pytest.raises(refusal.error):
                function(*tensors)

    def references():
        return [(sys.getrefcount(tensor), tensor._use_count()) for tensor in watched]

    run(200)
    resident, counts = _resident_bytes(), references()
    run(100_000 // len(good) + 1)
    assert _resident_bytes() - resident < 2**20  # about ten bytes a call
    assert references() == counts


def _huge(*shape):
    return data(*shape).but(strides=(0,) * len(shape))


OVERFLOWING = [
    call.space_to_batch(data(2, 2, 2, 1), 2, [[2**40, 0], [2**40, 0]]),
    call.space_to_batch(_huge(2**40, 0, 0, 1), 2**20),
    call.batch_to_space(_huge(0, 2**40, 1), [2**40]),
    call.depth_to_space(_huge(1, 2**40, 0), 2**40),
    call.space_to_depth(_huge(1, 0, 2**40), 2**40),
    call.pixel_shuffle(_huge(0, 2**40, 1), 2**30),
    call.pixel_unshuffle(_huge(2**40, 0, 0), 2**30),
    call.window_partition(data(2, 2, 2, 1), 2**32),
    call.window_merge(data(4, 1, 1, 1), (2**32 + 1, 2**32)),
    call.window_merge(data(4, 0, 1), (2, 2), size=2**32),
    call.seqlen2spatial(data(1, 0, 3), size=(2**32, 2**32)),
]


@pytest.mark.parametrize("described", OVERFLOWING, ids=lambda described: described.name)
def test_sizes_whose_product_overflows_are_refused(described, device):
    with pytest.raises(ValueError, match=described.name):
        described.function()(*described.tensors(device))


UNDER_A_MEMORY_CAP = """
import resource, torch, tensormove

x = torch.arange(6.0).view(1, 2, 3, 1)
tensormove.roll(x, 1)
pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for attempt in (
    lambda: tensormove.roll(x.expand(2**28, 2, 3, 1), 1, 1),
    lambda: tensormove.window_partition(x, 2**16),
    lambda: tensormove.space_to_batch(x, 1, [[2**30, 0], [0, 0]]),
):
    try:
        attempt()
    except RuntimeError as error:
        print("allocate" in str(error), tensormove.roll(x, 1).flatten().int().tolist())
"""


def test_a_result_too_big_to_allocate_is_an_error_and_the_next_call_works():
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_MEMORY_CAP], capture_output=True, text=True, timeout=120
    )
    assert run.stdout.splitlines() == ["True [5, 0, 1, 2, 3, 4]"] * 3, run.stderr
