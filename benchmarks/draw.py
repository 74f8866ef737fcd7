"""Draws random calls from the shapes, dtypes and layouts that users bring."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from benchmarks.cases import Case, Operand, call, dense

_FLOATS = [torch.float16, torch.bfloat16, torch.bfloat16, torch.float32, torch.float32]
_DTYPES = [*_FLOATS, torch.uint8, torch.uint8, torch.int64, torch.complex64, torch.complex128]
_CHANNELS = (1, 3, 3, 4, 16, 24, 64, 96, 128, 200, 256, 320, 512, 768, 1024)
_WIDE_CHANNELS = _CHANNELS[4:]
_SIDES = (7, 7, 13, 14, 28, 31, 32, 56, 64, 65, 97, 112, 128, 161, 224, 256, 334, 509, 720, 1024)


class Draw:
    """One method per family of ops. The main input has about `size` bytes."""

    def __init__(self, rng: random.Random, op: str, size: float) -> None:
        self.rng, self.op, self.size = rng, op, size
        self.pick = rng.choice
        self.dtype = self.pick(_DTYPES)

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def fit(self, *sizes: int, times: int = 1) -> list[int]:
        """Puts a batch axis before `sizes`, which shrink until `times` such samples fit."""
        fitted, room = list(sizes), self.size / self.dtype.itemsize / times
        while math.prod(fitted) > room and max(fitted) > 3:
            longest = fitted.index(max(fitted))
            fitted[longest] = (fitted[longest] + 1) // 2
        return [max(round(room / math.prod(fitted)), 1), *fitted]

    def plane(self) -> tuple[int, int]:
        height = self.pick(_SIDES)
        return height, height if self.chance(0.7) else self.pick(_SIDES)

    def laid_out(self, *shape: int, channel: int | None = None) -> Operand:
        """`channel` is the axis that channels_last would put innermost."""
        order = list(range(len(shape)))
        if channel is not None and self.chance(0.4):
            order.append(order.pop(channel))
        kind = self.rng.choices(["dense", "slice", "step", "swap", "offset"], [70, 12, 3, 7, 8])[0]
        if kind == "swap" and len(order) > 1:
            at = self.rng.randrange(len(order) - 1)
            order[at : at + 2] = order[at + 1], order[at]
        stored, cut = list(shape), [slice(None)] * len(shape)
        axis = self.pick(order[1:] or order)
        if kind == "slice":
            start = self.pick([0, 1, 2, shape[axis]])
            stored[axis] += start + self.pick([1, 2, 8])
            cut[axis] = slice(start, start + shape[axis])
        elif kind == "step":
            stored[axis] *= 2
            cut[axis] = slice(None, None, 2)
        whole = torch.empty_permuted(stored, order, dtype=self.dtype, device="meta")
        operand = Operand.like(whole[tuple(cut)])
        return replace(operand, offset=self.pick([1, 3, 5])) if kind == "offset" else operand

    def image(self, shape: Sequence[int], channels_first: bool) -> Operand:
        batch, channels, *spatial = shape
        if channels_first:
            return self.laid_out(*shape, channel=1)
        return self.laid_out(batch, *spatial, channels)

    def moved(self) -> tuple[Operand, tuple[int, ...]]:
        """A tensor, and axes that one would move in it."""
        channels = self.pick(_CHANNELS)
        kind = self.pick(["nchw", "nchw", "nhwc", "rows", "rows", "tokens", "volume", "signal"])
        if kind == "nchw":
            x = self.image(self.fit(channels, *self.plane()), True)
            return x, self.pick([(2, 3), (2, 3), (2,), (3,), (1,)])
        if kind == "nhwc":
            x = self.image(self.fit(channels, *self.plane()), False)
            return x, self.pick([(1, 2), (1, 2), (1,), (2,)])
        if kind == "rows":
            row = max(round(log_uniform(self.rng, 2, 1000) / self.dtype.itemsize), 2)
            return self.laid_out(*self.fit(row)), self.pick([(1,), (1,), (0,), (0, 1)])
        if kind == "tokens":
            length = self.pick([77, 197, 512, 1021, 2048, 4096])
            return self.laid_out(*self.fit(length, self.pick(_WIDE_CHANNELS))), (1,)
        if kind == "volume":
            side = self.pick([17, 32, 64, 97, 128, 161])
            return self.laid_out(*self.fit(side, side, side)), self.pick([(1, 2, 3), (1,), (3,)])
        return self.laid_out(*self.fit(self.pick([16000, 44100, 1000003, 2**26]))), (1,)

    def amount(self, extent: int, far: float) -> int:
        reach = extent - 1 if self.chance(far) else min(extent - 1, 4)
        return self.pick([-1, 1]) * self.rng.randint(1, max(reach, 1))

    def roll_or_shift(self) -> Case:
        x, dims = self.moved()
        wraps = self.op.startswith("roll")
        if wraps and self.chance(0.1):
            return call(self.op, x, self.amount(math.prod(x.shape), 0.5))
        if not self.op.endswith("_") and 0 not in dims and self.chance(0.2):
            reach = x.shape[dims[-1]] if wraps else 3
            return call(self.op, x, dense(torch.int64, x.shape[0]).between(-reach, reach), dims[-1])
        return call(self.op, x, tuple(self.amount(x.shape[d], 0.5 * wraps) for d in dims), dims)

    def fftshift(self) -> Case:
        return call(self.op, *self.moved())

    def shift_append(self) -> Case:
        if self.chance(0.3):  # a convolution's state
            shape, dim = self.fit(self.pick(_WIDE_CHANNELS), self.pick([3, 4, 31])), 2
            buffer = self.laid_out(*shape)
        else:
            buffer, (dim, *_) = self.moved()
            shape = list(buffer.shape)
        shape[dim] = min(self.pick([1, 1, 1, 4, 16]), max(shape[dim] // 2, 1))
        return call(self.op, buffer, dense(self.dtype, *shape), dim)

    def group_shift(self) -> Case:
        first = self.chance()
        x = self.image(self.fit(self.pick(_WIDE_CHANNELS), *self.plane()), first)
        dims, group_dim = ((2, 3), 1) if first else ((1, 2), 3)
        if self.chance():
            return call(self.op, x, ((0, 1), (0, -1), (1, 0), (-1, 0)), dims, group_dim)
        reach = self.pick([1, 2, 3])
        return call(self.op, x, tuple(range(-reach, reach + 1)), self.pick(dims), group_dim)

    def temporal_shift(self) -> Case:
        segments, fold_div = self.pick([4, 8, 8, 16]), self.pick([4, 8, 8])
        clips, channels, *plane = self.fit(self.pick(_WIDE_CHANNELS), *self.plane(), times=segments)
        x = self.image([clips * segments, max(channels, fold_div), *plane], True)
        return call(self.op, x, segments, fold_div)

    def tin(self) -> Case:
        if self.op == "temporal_interlace":
            self.dtype = self.pick(_FLOATS)
        frames, groups, parts = self.pick([4, 8, 8, 16]), self.pick([2, 4, 4]), self.pick([1, 4])
        width = self.pick([2, 4, 16, 25, 64])
        clips, width, *plane = self.fit(width, *self.plane(), times=frames * groups * parts)
        x = self.laid_out(clips, frames, width * groups * parts, *plane, channel=2)
        if self.op == "tin_shift":
            return call(self.op, x, dense(torch.int32, clips, groups).between(-2, 2))
        offset = dense(torch.float32, clips, groups).between(-2, 2)
        weight = dense(torch.float32, clips, frames, groups).between(0.5, 1.5)
        return call(self.op, x, offset, weight, channels=width * groups if parts > 1 else None)

    def blocks(self) -> Case:
        block, first = self.pick([2, 2, 2, 3, 4, 8]), "pixel" in self.op or self.chance()
        n, c, h, w = self.fit(self.pick(_CHANNELS[:-4]), *self.plane(), times=block**2)
        margins = [(0, 0), (0, 0)]
        if "batch" in self.op and self.chance():
            margins = [(self.rng.randrange(block), self.rng.randrange(block)) for _ in "hw"]
        if self.op == "batch_to_space":
            n *= block**2
        elif self.op in ("depth_to_space", "pixel_shuffle"):
            c *= block**2
        else:
            h, w = h * block - sum(margins[0]), w * block - sum(margins[1])
        x = self.image([n, c, h, w], first)
        if "pixel" in self.op:
            return call(self.op, x, block)
        if "batch" in self.op:
            return call(self.op, x, block, tuple(margins), first)
        return call(self.op, x, block, first, self.pick(["dcr", "crd"]))

    def windows(self) -> Case:
        fused = self.chance(0.6)
        if fused:
            self.dtype = self.pick(_FLOATS)
        size = self.pick([4, 7, 7, 8, 12, 16])
        sides = (*[2 * size] * self.chance(0.15), *(max(side, size) for side in self.plane()))
        batch, *spatial, channels = self.fit(*sides, self.pick([3, *_WIDE_CHANNELS]))
        shift = self.pick([0, size // 2])
        if self.op == "window_partition":
            x = self.laid_out(batch, *spatial, channels)
            cast = {"dtype": torch.bfloat16} if fused and self.dtype == torch.float32 else {}
            return call(self.op, x, size, shift, **cast)
        count = math.prod(math.ceil(side / size) for side in spatial)
        x = self.laid_out(batch * count, *[size] * len(spatial), channels)
        sides_added = {}
        if fused:
            wide = self.pick([self.dtype, torch.float32])
            sides_added["residual"] = dense(wide, batch, *spatial, channels)
            if self.chance():
                sides_added["scale"] = dense(self.dtype, batch).between(1, 1.25)
        return call(self.op, x, tuple(spatial), shift, **sides_added)

    def sequences(self) -> Case:
        fused = self.op == "seqlen2spatial" and self.chance(0.7)
        if fused:
            self.dtype = self.pick(_FLOATS)
        n, c, h, w = self.fit(self.pick(_CHANNELS[2:]), *self.plane())
        if self.op == "spatial2seqlen":
            return call(self.op, self.image([n, c, h, w], True))
        tokens = self.laid_out(n, h * w, c)
        if not fused:
            return call(self.op, tokens, size=(h, w))
        bias = dense(self.pick([self.dtype, torch.float32]), c) if self.chance(0.7) else None
        return call(
            self.op, tokens, bias, dense(self.dtype, n, c, h, w, channels_last=self.chance())
        )


_FAMILIES: dict[Callable[[Draw], Case], str] = {
    Draw.roll_or_shift: "roll roll roll shift shift roll_ roll_ shift_",
    Draw.fftshift: "fftshift ifftshift",
    Draw.shift_append: "shift_append_",
    Draw.group_shift: "group_shift",
    Draw.temporal_shift: "temporal_shift temporal_shift_",
    Draw.tin: "tin_shift temporal_interlace",
    Draw.blocks: "batch_to_space space_to_batch depth_to_space space_to_depth "
    "pixel_shuffle pixel_unshuffle",
    Draw.windows: "window_partition window_merge",
    Draw.sequences: "seqlen2spatial spatial2seqlen",
}
_TURNS = [(op, family) for family, ops in _FAMILIES.items() for op in ops.split()]


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw(seed: int, index: int, counted: int, largest: int) -> Case:
    """Call `index` of a sweep. Ops take turns; most inputs are large enough to be `counted`."""
    rng = random.Random(f"{seed} {index}")
    usual = (min(counted * 0.6, largest), min(counted * 3, largest))
    bands = [(1024, usual[0]), usual, (usual[1], largest)]
    size = log_uniform(rng, *rng.choices(bands, [22, 74, 4])[0])
    op, family = _TURNS[index % len(_TURNS)]
    case = family(Draw(rng, op, size))
    return replace(case, name=f"#{index}", backward=case.has_backward and rng.random() < 0.35)
