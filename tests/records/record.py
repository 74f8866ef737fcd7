"""What the generic tests need to know about an op."""

import dataclasses
import itertools
import math
from collections.abc import Callable

from hypothesis import strategies as st
from support.calls import DTYPES, FLOATS, INT64_MAX, INT64_MIN, ONE_OF_EACH_SIZE, Call
from support.layouts import random_layout


@dataclasses.dataclass(frozen=True)
class Refusal:
    """A bad call, the error it raises, and a pattern for the offending value in its message."""

    call: Call
    error: type
    mentions: str = ""


@dataclasses.dataclass(frozen=True)
class Record:
    name: str
    # The op as plain code would write it, independent of the reference: its check.
    plain: Callable
    # Small calls that cover each argument. The first is typical; slow tests run only that one.
    samples: list[Call]
    # (rng, elements) -> a valid call on about that many elements.
    draw: Callable
    # k -> a call whose free sizes grow with k, all other arguments being the same.
    resized: Callable
    refusals: list[Refusal]

    def random_call(self, rng, nbytes):
        dtype = rng.choice(rng.choice([DTYPES, ONE_OF_EACH_SIZE]))
        call = self.draw(rng, max(nbytes // dtype.itemsize, 1))
        call = call.typed(rng.choice(FLOATS) if call.computes else dtype)
        writable = itertools.chain([call.in_place], itertools.repeat(False))
        return call.map(lambda operand: random_layout(rng, operand, next(writable)))

    def calls(self, sizes=(100, 2_000, 20_000, 100_000, 400_000)):
        """A strategy for calls in any dtype and layout. It shrinks to fewer bytes."""
        return st.builds(self.random_call, st.randoms(use_true_random=True), st.sampled_from(sizes))


def draw_shape(rng, rank, elements):
    """Sizes from 1 to `elements`, even on a log scale, often round and sometimes 0."""
    shape = [1] * rank
    for left, axis in zip(range(rank, 0, -1), rng.sample(range(rank), rank), strict=True):
        room = max(elements / math.prod(shape), 1)
        share = rng.uniform(0.8, 1) if left == 1 else rng.uniform(0, min(2 / left, 1))
        size = round(room**share)
        unit = rng.choice([1, 1, 1, 4, 8, 16, 64])
        shape[axis] = size - size % unit if size > unit else size
    if rank and rng.random() < 0.03:
        shape[rng.randrange(rank)] = 0
    return shape


def draw_shift(rng, size):
    """Mostly a shift that moves something, of a kind that algorithms get wrong."""
    if rng.random() < 0.1:
        return rng.choice([0, size, -size, 3 * size + 1, 2**32 + 1, INT64_MIN, INT64_MAX])
    hard = [1, 2, 3, size - 1, size // 2, size // 2 + 1, size // 3, 2 * size // 5]
    return rng.choice([-1, 1]) * rng.choice([rng.choice(hard), rng.randint(0, size)])


def draw_dims(rng, rank, count):
    """Distinct axes, some of them counted from the end."""
    return [axis - rank * rng.randrange(2) for axis in rng.sample(range(rank), count)]


def draw_float(rng):
    """None, for the dtype of the data, or any float dtype."""
    return rng.choice([None, rng.choice(FLOATS)])
