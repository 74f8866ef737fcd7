"""mypy accepts every sample call, and rejects wrong ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from records import ALL

import tensormove

PACKAGE = Path(tensormove.__file__).parent

WRONG = [
    "tensormove.roll(t0, 1.5)",
    "tensormove.roll([1, 2], 1)",
    "tensormove.roll(t0, 1, axis=0)",
    "tensormove.shift(t0, 1)",
    "tensormove.roll_(t0, 1, out=t1)",
    "tensormove.tin_shift(t0, [[1]])",
    "tensormove.temporal_shift(t0, '8')",
    "tensormove.depth_to_space(t0, 2, order='rcd')",
    "tensormove.window_partition(t0, 7, dtype='float16')",
    "tensormove.nn.TemporalShift(segments=None)",
    "count: int = tensormove.fftshift(t0)",
]


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").exists()


def test_mypy_rejects_exactly_the_wrong_calls(tmp_path):
    pytest.importorskip("mypy")
    lines = ["import torch", "import tensormove", "t0 = t1 = t2 = result = torch.empty(0)"]
    for op in ALL:
        lines += [
            "result = " + sample.source().split("return ")[1].strip() for sample in op.samples
        ]
    lines += ["tensormove.roll(t0, t0.shape[1:], range(2), out=t1)", *WRONG]
    (tmp_path / "calls.py").write_text("\n".join(lines))
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "calls.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
    )
    numbers = sorted({int(n) for n in re.findall(r"calls\.py:(\d+): error", report.stdout)})
    assert [lines[number - 1] for number in numbers] == WRONG, report.stdout + report.stderr
