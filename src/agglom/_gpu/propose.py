"""Proposes nearest neighbours on the tensor cores, without writing the products out.

A score and its column within the tile are packed into one integer key, so that one minimum finds both.
Each query keeps the four tiles with the lowest keys, each with its runner-up, and a bound on the rest.
Packing only lowers a score.
"""

import triton
import triton.language as tl

KEPT = tl.constexpr(4)
COLUMNS = tl.constexpr(128)
NO_KEY = tl.constexpr(2**31 - 1)
# The rows of the table of facts about each slot. An empty slot has an infinite bias.
BIAS, SOFTNESS, NORM = map(tl.constexpr, range(3))


@triton.jit
def _either(first: tl.tensor, one: tl.tuple, other: tl.tuple) -> tl.tuple:
    return (
        tl.where(first, one[0], other[0]),
        tl.where(first, one[1], other[1]),
        tl.where(first, one[2], other[2]),
    )


@triton.jit
def _sift(held: tl.tuple, offered: tl.tuple) -> tl.tuple:
    """The better of two (key, runner-up, tile) entries, then the worse."""
    wins = offered[0] < held[0]
    return _either(wins, offered, held), _either(wins, held, offered)


@triton.jit
def _store_entry(at: tl.tensor, stride: tl.tensor, entry: tl.tuple, wanted: tl.tensor) -> None:
    for field in tl.static_range(3):
        tl.store(at + field * stride, entry[field], wanted)


@triton.jit(do_not_specialize=["count"])
def propose(
    centres: tl.tensor, facts: tl.tensor, query_slots: tl.tensor, groups: tl.tensor, entries: tl.tensor,
    bounds: tl.tensor, count: tl.tensor, slots: tl.tensor, SCALED: tl.constexpr, GROUPED: tl.constexpr,
    WIDTH: tl.constexpr, DEPTH: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """The grid's second axis shares out the tiles, so that a few queries still fill the device."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    lanes = tl.arange(0, COLUMNS)
    depth = tl.arange(0, DEPTH)
    share, shares = tl.program_id(1), tl.num_programs(1)
    own = tl.load(query_slots + tl.minimum(rows, count - 1))
    own_bias, own_group = tl.load(facts + BIAS * slots + own), tl.load(groups + own)
    own_softness = tl.load(facts + SOFTNESS * slots + own).to(tl.float32)
    queries = centres + own.to(tl.int64)[:, None] * WIDTH + depth[None, :]
    whole_queries = tl.load(queries)
    bound = tl.full((ROWS,), NO_KEY, tl.int32)
    entry = bound, bound, bound
    first, second, third, fourth = entry, entry, entry, entry
    for tile in range(share, slots // COLUMNS, shares):
        columns = tile * COLUMNS + lanes
        others = (
            centres + tl.cast(tile, tl.int64) * (COLUMNS * WIDTH) + (lanes[None, :] * WIDTH + depth[:, None])
        )
        products = tl.zeros((ROWS, COLUMNS), facts.dtype.element_ty)
        if WIDTH == DEPTH:
            products = tl.dot(whole_queries, tl.load(others), products, out_dtype=products.dtype)
        else:
            for start in range(0, WIDTH, DEPTH):
                products = tl.dot(
                    tl.load(queries + start), tl.load(others + start), products, out_dtype=products.dtype
                )
        scores = (products * -2.0 + tl.load(facts + BIAS * slots + columns)[None, :] + own_bias[:, None]).to(
            tl.float32
        )
        if SCALED:
            # The hardware's approximate root is within the margin that the decision allows.
            root = tl.rsqrt(
                own_softness[:, None] + tl.load(facts + SOFTNESS * slots + columns).to(tl.float32)[None, :]
            )
            scores *= root * root
        keys = scores.to(tl.int32, bitcast=True) & -COLUMNS | lanes[None, :]
        if GROUPED:
            keys = tl.where(own_group[:, None] == tl.load(groups + columns)[None, :], NO_KEY, keys)
        key = tl.min(keys, 1)
        # Without its sign, the difference wraps the lowest key round to the highest.
        gap = tl.min((keys + ~key[:, None]).to(tl.uint32, bitcast=True), 1)
        entry = key, gap.to(tl.int32, bitcast=True) - ~key, tl.zeros((ROWS,), tl.int32) + tile
        first, entry = _sift(first, entry)
        second, entry = _sift(second, entry)
        third, entry = _sift(third, entry)
        fourth, entry = _sift(fourth, entry)
        bound = tl.minimum(bound, entry[0])
    at, stride = entries + (rows.to(tl.int64) * shares + share) * KEPT, count.to(tl.int64) * shares * KEPT
    _store_entry(at, stride, first, rows < count)
    _store_entry(at + 1, stride, second, rows < count)
    _store_entry(at + 2, stride, third, rows < count)
    _store_entry(at + 3, stride, fourth, rows < count)
    tl.store(bounds + rows * shares + share, bound, rows < count)
