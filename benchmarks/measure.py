"""Checks one case against the reference, counts the bytes it must move, and times it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

import tensormove
from benchmarks import eager
from benchmarks.cases import Case, Operand, dense
from tensormove import _selfcheck, _timing, _tuning

Move = Callable[..., Tensor]  # takes a case's tensors
Work = Callable[[], Sequence[Tensor]]


@dataclass
class Result:
    name: str
    group: str
    op: str
    backward: bool
    call: str
    moved_bytes: int = 0
    kernels: str = ""
    seconds: dict[str, float] = field(default_factory=dict)  # "roof", "tensormove" and the peers
    errors: list[str] = field(default_factory=list)

    def share(self, rival: str = "tensormove") -> float:
        return self.seconds["roof"] / self.seconds[rival]

    def lead(self, *peers: str) -> float:
        """How many times as fast tensormove is as the best of `peers`."""
        best = min(self.seconds[peer] for peer in peers if peer in self.seconds)
        return best / self.seconds["tensormove"]

    def note(self, rival: str, error: Exception) -> None:
        self.errors.append(f"{rival}: {type(error).__name__}: {' '.join(str(error).split())[:160]}")


def bound(case: Case, function: Callable[..., Tensor]) -> Move:
    def move(*tensors: Tensor) -> Tensor:
        args, kwargs = case.bind(tensors)
        return function(*args, **kwargs)

    return move


def _gradient_of(output: Tensor) -> Tensor:
    """Every rival gets the same values, laid out like its own output."""
    values = dense(output.dtype, *output.shape).make(output.device.type)
    return torch.empty_like(output).copy_(values)


@torch.no_grad()
def _call_node(output: Tensor, grad: Tensor) -> Sequence[Tensor]:
    results = output.grad_fn(grad)  # type: ignore[misc,operator]
    return [results] if isinstance(results, Tensor) else results


def ready(case: Case, move: Move, tensors: Sequence[Tensor], engine: bool = True) -> Work:
    """The work to time: the forward call, or the backward alone of one that has already run.

    Without `engine`, that leaves out starting autograd's engine, which a model does once a step.
    """
    if not case.backward:
        return lambda: (move(*tensors),)
    output = move(*tensors)
    grad = _gradient_of(output)
    trained = [tensor for tensor in tensors if tensor.requires_grad]

    def backward() -> Sequence[Tensor]:
        first, *others = (
            torch.autograd.grad(output, trained, grad, retain_graph=True)
            if engine
            else _call_node(output, grad)
        )
        if first.data_ptr() == grad.data_ptr():  # a view leaves the move to the next op
            first = torch.empty_like(tensors[0]).copy_(first)
        return first, *others

    return backward


def measure(
    case: Case, device: str, isa: str | None, *, with_eager: bool, roof_from_bytes: int = 0
) -> Result:
    """A failure goes into the result, so that one bad case does not cost a whole run."""
    result = Result(case.name, case.group, case.op, case.backward, str(case))
    moves = {"tensormove": bound(case, getattr(tensormove, case.op))}
    if with_eager:
        moves["eager"] = bound(case, getattr(eager, case.op))
    try:
        _check(case, moves["tensormove"], device, isa, result)
        copies = [case.make(device) for _ in range(_timing.rotation(result.moved_bytes, device))]
        rivals: dict[str, Sequence[_timing.Call]] = {
            name: [ready(case, move, tensors) for tensors in copies] for name, move in moves.items()
        }
        if case.backward and device == "cpu" and not roof_from_bytes:
            rivals["node"] = [
                ready(case, moves["tensormove"], tensors, engine=False) for tensors in copies
            ]
        if result.moved_bytes >= roof_from_bytes:
            rivals |= _timing.copy_roofs(result.moved_bytes, device)
        with _tuning.tuned(isa=isa):
            result.seconds = _timing.device_seconds(rivals, device)
        if "clone" in rivals:
            result.seconds["roof"] = min(result.seconds.pop("clone"), result.seconds.pop("neg"))
    except Exception as error:
        result.note("check and time", error)
        _timing.release_graph_memory()
    return result


def _check(case: Case, move: Move, device: str, isa: str | None, result: Result) -> None:
    tensors = case.make(device)
    wanted = ready(case, bound(case, partial(_selfcheck.expected, case.op)), tensors)()
    work = ready(case, move, tensors)
    with _tuning.tuned(isa=isa) as ran:
        results = work()
        result.kernels = "+".join(sorted(ran())) or "none"
    for ours, theirs in zip(results, wanted, strict=True):
        if not _selfcheck.agrees(case.op, ours, theirs):
            raise AssertionError("WRONG RESULT")
    result.moved_bytes = round(_moved_bytes(case, wanted[0], device))


def _moved_bytes(case: Case, wanted: Tensor, device: str) -> float:
    """Bytes that any implementation must read and write. Fill and crops are not read."""
    source = case.input.footprint(device)
    read = int(torch.count_nonzero(wanted))
    share_read = min(read / case.input.meta().numel(), 1)
    if case.op == "temporal_shift_":
        _, segments, fold_div = case.args
        folds = case.input.meta()[:, : 2 * (wanted.shape[1] // fold_div)]
        return Operand.like(folds).footprint(device) * (2 - 1 / segments)
    if case.in_place:
        return source * (1 + share_read)
    if not case.backward:
        sides = sum(operand.footprint(device) for operand in case.operands()[1:])
        return source * share_read + sides + wanted.nbytes
    metas = [operand.meta() for operand in case.operands()]
    output = bound(case, partial(_selfcheck.expected, case.op))(*metas)
    tables = [operand for operand in case.operands()[1:] if not operand.dtype.is_floating_point]
    moved = read * output.element_size() + wanted.nbytes + sum(t.footprint(device) for t in tables)
    if case.op == "temporal_interlace":  # the gradients of offset and weight read the input
        mixed = case.input.meta()[:, :, : case.kwargs.get("channels")]
        return moved + Operand.like(mixed).footprint(device)
    return moved
