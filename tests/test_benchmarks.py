"""The benchmarks' figures rest on peers that compute the op, and on the count of bytes."""

import math
import re
from argparse import Namespace

import pytest
import torch

from benchmarks import eager, rows, sweep
from benchmarks.cases import Operand, call, dense
from benchmarks.draw import draw
from benchmarks.measure import bound, measure
from tensormove import _selfcheck


def test_eager_peers_compute_the_ops():
    for index in range(400):
        case = draw(0, index, 20_000, 100_000)
        tensors = case.make("cpu")
        args, kwargs = case.bind(tensors)
        wanted = _selfcheck.expected(case.op, *args, **kwargs)
        result = bound(case, getattr(eager, case.op))(*tensors)
        assert _selfcheck.agrees(case.op, result, wanted), str(case)
        assert (result.data_ptr() == tensors[0].data_ptr()) == case.in_place, str(case)


@pytest.mark.parametrize(
    ("case", "moved"),
    [
        (call("roll", dense(torch.float32, 8, 64), 1, 1), 2 * 2048),
        (call("shift", dense(torch.float32, 8, 64), 2, 0), 1536 + 2048),
        (call("roll", Operand(torch.float32, (8, 64), (128, 2)), 1, 1), 4096 + 2048),
        (call("roll", Operand(torch.float32, (8, 16), (64, 1), 1), 1, 1), 8 * 128 + 512),
        (call("temporal_shift_", dense(torch.float32, 8, 16, 64), 4, 8), 8192 * 1.75),
    ],
    ids=str,
)
def test_moved_bytes(case, moved):
    result = measure(case, "cpu", None, with_eager=False)
    assert not result.errors
    assert result.moved_bytes == moved


def test_a_wrong_result_is_not_timed(monkeypatch):
    monkeypatch.setattr("tensormove.roll", lambda x, *_: x.clone())
    result = measure(call("roll", dense(torch.uint8, 64), 1, 0), "cpu", None, with_eager=False)
    assert "WRONG RESULT" in result.errors[0]
    assert not result.seconds


def test_a_call_that_moves_nothing_is_left_out_of_the_means(monkeypatch, capsys):
    cases = [call("roll_", dense(torch.uint8, 4, 1, 1 << 20), (1,), (dim,)) for dim in (0, 1)]
    monkeypatch.setattr(sweep, "draw", lambda _seed, index, *_: cases[index])
    options = {"device": "cpu", "isa": None, "seed": 0, "only": [0, 1], "filter": "", "worst": 0}
    assert len(sweep.run(Namespace(**options, largest_mb=None, seconds=math.inf))) == 2
    assert re.search(r"geometric mean [\d.]+ \(1\)", capsys.readouterr().out)


def test_every_op_is_drawn():
    drawn = {draw(0, index, 20_000, 100_000).op for index in range(30)}
    assert drawn == set(_selfcheck.small_calls("cpu")) >= {case.op for case in rows.workloads(8)}
