"""Dtypes, interesting values of each, and comparing tensors."""

from dataclasses import dataclass
from functools import cache, partial

import ml_dtypes
import numpy as np

SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("f16", "bf16", "f32", "f64")
NUMBERS = INTEGERS + FLOATS
BITS = ("bool", *INTEGERS)
ALL = ("bool", *NUMBERS)  # in the descriptor's order

DTYPES = {
    "bool": np.dtype(bool),
    **{name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in INTEGERS},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def dtype_name(x):
    return NAMES[x.dtype]


def is_float(x):
    return NAMES.get(x.dtype, "f64") in FLOATS


def array(values, dtype):
    return np.array(values, DTYPES[dtype])


f32, f64, i32, i64 = (partial(array, dtype=name) for name in ("f32", "f64", "i32", "i64"))


def bits(x):
    return x.view(f"u{x.itemsize}")


def widen(x):
    """The same values as long doubles, which hold every dtype exactly."""
    x = np.asarray(x)
    return (x.astype(np.float32) if x.dtype == DTYPES["bf16"] else x).astype(np.longdouble)


def _round_to_odd(wide):
    """To f32 in such a way that a second rounding, to 16 bits, gives what one rounding would."""
    near = wide.astype(np.float32)
    toward_zero = np.where(np.abs(near) > np.abs(wide), np.nextafter(near, np.float32(0)), near)
    return np.asarray(bits(toward_zero) | (toward_zero != wide)).view(np.float32)


def cast(x, dtype):
    """The language's `cast`: one rounding, saturation from floats, wrapping between integers."""
    x, target = np.asarray(x), DTYPES[dtype]
    if x.dtype == target:
        return x
    with np.errstate(all="ignore"):
        if dtype == "bool":
            return np.asarray(x != 0)
        if dtype in ("f16", "bf16") and x.dtype != np.float32:
            return _round_to_odd(widen(x)).astype(target)
        if dtype in FLOATS or not is_float(x):
            return x.astype(target)
        limits = np.iinfo(target)
        wide = np.where(np.isnan(x), 0, np.trunc(widen(x)))
        low, high = np.longdouble(limits.min), np.longdouble(limits.max)
        return np.asarray(np.clip(wide, low, high)).astype(target)


@cache
def specials(dtype):
    """The values at which ops go wrong."""
    if dtype == "bool":
        return array([False, True], dtype)
    if dtype in INTEGERS:
        limits = np.iinfo(DTYPES[dtype])
        values = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.max - 1, limits.max]
        extra = [-1, -2, -7, limits.min, limits.min + 1]
        return array(values + (extra if limits.min else [limits.max // 2 + 1]), dtype)
    limits = ml_dtypes.finfo(DTYPES[dtype])
    edges = [limits.smallest_subnormal, limits.smallest_normal, limits.max]
    positive = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 100.0, np.inf, *map(float, edges)]
    return array([*positive, *(-value for value in positive), np.nan], dtype)


def samples(rng, dtype, shape, special=0.25):
    """Random values, small and large, a share of which are special."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        anything = rng.integers(0, 2**64, shape, np.uint64).astype(DTYPES[dtype])
        small = rng.integers(-20 if dtype in SIGNED else 0, 40, shape).astype(DTYPES[dtype])
        x = np.where(rng.random(shape) < 0.5, anything, small)
    else:
        x = np.asarray(rng.standard_normal(shape) * rng.choice([0.01, 1, 1, 1, 8], shape))
        x = x.astype(DTYPES[dtype])
    return np.where(rng.random(shape) < special, rng.choice(specials(dtype), shape), x)


@dataclass(frozen=True)
class Close:
    """Allows `ulps` units in the last place of the right answer, or an `absolute` error."""

    ulps: float = 0
    absolute: object = 0.0  # a number, or one for each element


def _wrong_elements(got, want, close):
    if not is_float(want):
        return bits(got) != bits(want)
    wrong = (bits(got) != bits(want)) & ~(np.isnan(got) & np.isnan(want))
    if close is None or not wrong.any():
        return wrong
    limits = ml_dtypes.finfo(want.dtype)
    got, want = widen(got), widen(want)
    exponent = np.frexp(np.maximum(np.abs(want), widen(limits.smallest_normal)))[1]
    unit = np.ldexp(np.longdouble(1), exponent - 1 - limits.nmant)
    near = np.abs(got - want) <= np.maximum(close.ulps * unit, close.absolute)
    return wrong & ~(near & np.isfinite(want))


def difference(got, want, close=None, operands=()):
    """How `got` differs from `want`, or None. Without `close`, all but NaNs need equal bits."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    with np.errstate(all="ignore"):
        wrong = np.asarray(_wrong_elements(got, want, close))
    if not wrong.any():
        return None
    examples = []
    for index in map(tuple, np.argwhere(wrong)[:3].tolist()):
        given = [str(x[index]) for x in operands if np.shape(x) == got.shape]
        source = f" for {', '.join(given)}" if given else ""
        examples.append(f"{list(index)} is {got[index]!s}, not {want[index]!s}{source}")
    return f"has {wrong.sum()} of {wrong.size} wrong: " + "; ".join(examples)
