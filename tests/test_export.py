"""torch.export and ONNX, with sizes left free."""

import io

import pytest
import torch
from records import ALL, each
from support import oracle
from support.calls import call, data, table
from support.checks import noting
from torch.export import Dim

import tensormove


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)


def _free_sizes(op):
    """`dynamic_shapes` for the axes that `op.resized` varies. It is an error to fix one of them."""
    operands = zip(op.resized(0).operands, op.resized(1).operands, strict=True)
    return [
        [
            {d: Dim.DYNAMIC for d, size in enumerate(small.shape) if size != big.shape[d]}
            for small, big in operands
        ]
    ]


def _export(op, **options):
    first = op.resized(0).with_numbers()
    module = Wrapped(first.function(pure=True)).eval()
    return torch.export.export(
        module, (first.tensors(),), dynamic_shapes=_free_sizes(op), **options
    )


def _assert_right_at_other_sizes(op, run):
    for k in (0, 1, 7):
        sample = op.resized(k).with_numbers()
        tensors = sample.tensors()
        with noting(sample):
            torch.testing.assert_close(run(tensors), sample.function(oracle, pure=True)(*tensors))


@each(ALL)
@pytest.mark.parametrize("strict", [False, True], ids=["non-strict", "strict"])
def test_export_save_and_load(op, strict):
    file = io.BytesIO()
    torch.export.save(_export(op, strict=strict), file)
    file.seek(0)
    loaded = torch.export.load(file)
    assert f"tensormove.{op.name}" in str(loaded.graph)
    _assert_right_at_other_sizes(op, loaded.module())


def _onnx(program, *args, **options):
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    exported = torch.onnx.export(program, *args, dynamo=True, verbose=False, **options)
    assert {node.domain for node in exported.model_proto.graph.node} <= {""}
    return lambda tensors: exported(tensors)[0]


@each(ALL)
def test_onnx_runs_at_other_sizes(op):
    _assert_right_at_other_sizes(op, _onnx(_export(op)))


@pytest.mark.parametrize("describe", [call.roll, call.shift], ids=["roll", "shift"])
def test_onnx_reads_shift_tables_at_run_time(describe):
    def described(shifts):
        return describe(data(3, 7, 2), table(shifts), 1).with_numbers()

    first = described([0, 0, 0])
    run = _onnx(Wrapped(first.function()).eval(), (first.tensors(),))
    tensors = described([-9, 2, 2**62 + 1]).tensors()
    assert torch.equal(run(tensors), first.function(oracle)(*tensors))


def _swin_block(x):
    windows = tensormove.window_partition(x, 4, 2).sin()
    return tensormove.window_merge(windows, x.shape[1:3], 2, residual=x)


def test_a_swin_block_exports_for_any_image_size():
    sizes = {
        0: Dim("batch", max=64),
        1: Dim("height", min=5, max=512),
        2: Dim("width", min=5, max=512),
    }
    program = torch.export.export(
        Wrapped(_swin_block).eval(), ([torch.randn(2, 9, 14, 3)],), dynamic_shapes=[[sizes]]
    )
    for run in (program.module(), _onnx(program)):
        for shape in [(3, 8, 12, 3), (2, 21, 10, 3)]:
            x = torch.randn(shape)
            torch.testing.assert_close(run([x]), x + x.sin())


class History(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.zeros(3))

    def forward(self, step):
        return tensormove.shift_append_(self.window, step, 0).sum()


@pytest.mark.parametrize("decompose", [False, True], ids=["whole", "decomposed"])
def test_an_exported_buffer_keeps_its_updates(decompose):
    program = torch.export.export(History(), (torch.zeros(1),))
    module = (program.run_decompositions() if decompose else program).module()
    assert [module(torch.tensor([float(k)])).item() for k in (1, 2, 4, 8)] == [1, 3, 7, 14]
