"""What each elementwise op means, in NumPy."""

import ctypes
from dataclasses import dataclass

import numpy as np

from .values import (
    ALL,
    BITS,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Close,
    cast,
    dtype_name,
    is_float,
    widen,
)


@dataclass(frozen=True)
class Op:
    template: str  # source text, with {0}, {1}, ... for the operands
    dtypes: tuple
    function: object
    # The error allowed, for an op that is not correctly rounded; `function` then gets long doubles.
    ulps: int = 0
    # Whether a small absolute error will do for negative inputs.
    activation: bool = False

    @property
    def arity(self):
        return sum(f"{{{i}}}" in self.template for i in range(3))

    def __call__(self, *operands):
        dtype = dtype_name(operands[0])
        with np.errstate(all="ignore"):
            if self.ulps:
                return cast(self.function(*map(widen, operands)), dtype)
            if dtype in ("f16", "bf16"):
                result = np.asarray(self.function(*(x.astype(np.float32) for x in operands)))
                return result if result.dtype == bool else cast(result, dtype)
            return np.asarray(self.function(*operands))

    def close(self, x):
        """The tolerance against this reference, which is itself rounded."""
        if not self.ulps:
            return None
        dtype, absolute = dtype_name(x), 0.0
        negative = np.asarray(x < 0)
        if self.activation:
            absolute = negative * (2.0**-51 if dtype == "f64" else 2.0**-22)
        if self.function is _lgamma:  # which has zeros there, so no bound is relative
            absolute = negative * (2.0**-46 if dtype == "f64" else 2.0**-17)
        if dtype in ("f16", "bf16"):
            return Close(1, absolute)
        return Close(self.ulps + (self.function in _FROM_LIBM and dtype == "f64") * 4 + 1, absolute)


def _from_libm(name):
    """For the functions that NumPy lacks. These are computed in f64 only."""
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double]
    each = np.frompyfunc(function, 1, 1)
    return lambda x: np.asarray(each(np.asarray(x, np.float64)), np.float64).astype(np.longdouble)


_erf, _erfc, _lgamma = map(_from_libm, ("erf", "erfc", "lgamma"))


def _sigmoid(x):
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def _softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _gelu(x):
    return x * _erfc(-x / np.sqrt(np.longdouble(2))) / 2


def _gelu_tanh(x):
    scale = np.sqrt(2 / np.arccos(np.longdouble(-1)))
    return x * _sigmoid(2 * scale * (x + np.longdouble("0.044715") * x**3))


_FROM_LIBM = (_erf, _erfc, _lgamma, _gelu)


def _minimum(x, y):
    return np.where((y < x) | (y != y), y, x)


def _maximum(x, y):
    return np.where((y > x) | (y != y), y, x)


def _sign(x):
    return np.where(x == 0, np.zeros_like(x), np.sign(x))


def _shift(function, beyond):
    def shift(x, count):
        fits = (count >= 0) & (count < 8 * x.itemsize)
        return np.where(fits, function(x, np.where(fits, count, 0)), beyond(x))

    return shift


def _call(name, arity=1):
    return f"{name}({', '.join(f'{{{i}}}' for i in range(arity))})"


def _math(name, function, ulps=4, arity=1):
    return Op(_call(name, arity), FLOATS, function, ulps)


def _activation(template, function):
    return Op(template, FLOATS, function, 8, activation=True)


OPS = {
    op.template: op
    for op in [
        *(_math(name, getattr(np, name), 2) for name in "exp log sin cos tanh".split()),
        *(_math(name, getattr(np, name)) for name in "expm1 log1p tan sinh cosh".split()),
        *(
            _math(f"a{name}", getattr(np, f"arc{name}"))
            for name in "sin cos tan sinh cosh tanh".split()
        ),
        _math("erf", _erf, 2),
        _math("erfc", _erfc),
        _math("lgamma", _lgamma),
        _math("rsqrt", lambda x: 1 / np.sqrt(x)),
        _math("sigmoid", _sigmoid, 8),
        _math("softplus", _softplus, 8),
        _math("log_sigmoid", lambda x: -_softplus(-x), 8),
        _math("pow", np.power, arity=2),
        _math("atan2", np.arctan2, arity=2),
        Op("pow_scalar({0}, 1.5)", FLOATS, lambda x: np.power(x, 1.5), 4),
        _activation("silu({0})", lambda x: x * _sigmoid(x)),
        _activation("mish({0})", lambda x: x * np.tanh(_softplus(x))),
        _activation("gelu({0})", _gelu),
        _activation("gelu_tanh({0})", _gelu_tanh),
        _activation("elu({0}, 0.5)", lambda x: np.where(x > 0, x, np.expm1(x) / 2)),
        _activation("hardsigmoid({0})", lambda x: np.clip((x + 3) / 6, 0, 1)),
        _activation(
            "hardswish({0})", lambda x: np.where(x <= -3, 0, np.where(x >= 3, x, x * (x + 3) / 6))
        ),
        Op("relu({0})", FLOATS, lambda x: np.where((x > 0) | (x != x), x, 0)),
        Op("leaky_relu({0}, 0.25)", FLOATS, lambda x: np.where(x > 0, x, x * 0.25)),
        Op("prelu({0}, {1})", FLOATS, lambda x, alpha: np.where(x > 0, x, x * alpha)),
        Op("hardtanh({0}, -1, 2)", FLOATS, lambda x: np.clip(x, -1, 2)),
        *(Op(_call(name), FLOATS, getattr(np, name)) for name in "sqrt ceil floor rint".split()),
        *(Op(_call(name), FLOATS, getattr(np, name)) for name in "isnan isinf isfinite".split()),
        Op("round({0})", FLOATS, np.rint),
        Op("reciprocal({0})", FLOATS, lambda x: 1 / x),
        Op("reciprocal_no_nan({0})", FLOATS, lambda x: np.where(x == 0, 0, 1 / x)),
        Op("abs({0})", NUMBERS, np.abs),
        Op("-{0}", NUMBERS, np.negative),
        Op("sign({0})", NUMBERS, _sign),
        Op("square({0})", NUMBERS, np.square),
        Op("add_scalar({0}, 3)", NUMBERS, lambda x: x + 3),
        Op("mul_scalar({0}, 3)", NUMBERS, lambda x: x * 3),
        Op("{0} + {1}", NUMBERS, np.add),
        Op("{0} - {1}", NUMBERS, np.subtract),
        Op("{0} * {1}", NUMBERS, np.multiply),
        Op("{0} / {1}", FLOATS, np.divide),
        Op("{0} // {1}", INTEGERS, np.floor_divide),
        Op("{0} % {1}", INTEGERS, np.mod),
        Op("fmod({0}, {1})", FLOATS, np.fmod),
        Op("minimum({0}, {1})", NUMBERS, _minimum),
        Op("maximum({0}, {1})", NUMBERS, _maximum),
        Op("clip({0}, 1, 7)", NUMBERS, lambda x: np.clip(x, 1, 7)),
        Op("add({0}, {1}, {2})", NUMBERS, lambda x, y, z: x + y + z),
        Op("where({0} < {1}, {2}, {0})", ALL, lambda x, y, z: np.where(x < y, z, x)),
        Op("{0} == {1}", ALL, np.equal),
        Op("{0} != {1}", ALL, np.not_equal),
        Op("{0} < {1}", ALL, np.less),
        Op("{0} <= {1}", ALL, np.less_equal),
        Op("{0} > {1}", ALL, np.greater),
        Op("{0} >= {1}", ALL, np.greater_equal),
        Op("~{0}", BITS, np.invert),
        Op("{0} & {1}", BITS, np.bitwise_and),
        Op("{0} | {1}", BITS, np.bitwise_or),
        Op("{0} ^ {1}", BITS, np.bitwise_xor),
        Op("{0} << {1}", INTEGERS, _shift(np.left_shift, np.zeros_like)),
        Op("{0} >> {1}", INTEGERS, _shift(np.right_shift, lambda x: -(x < 0).astype(x.dtype))),
        Op("logical_not({0})", ("bool",), np.logical_not),
        *(
            Op(_call(name, 2), ("bool",), getattr(np, name))
            for name in ("logical_and", "logical_or", "logical_xor")
        ),
    ]
}


def accumulate(function, x, **options):
    """A NumPy sum, product or running sum in the dtype of x: wrapping, or rounded once."""
    with np.errstate(all="ignore"):
        if is_float(x):
            return cast(function(widen(x).astype(np.float64), **options), dtype_name(x))
        return np.asarray(function(x, dtype=x.dtype, **options))


def matmul(a, b):
    with np.errstate(all="ignore"):
        if is_float(a):
            return cast(a.astype(np.float64) @ b.astype(np.float64), dtype_name(a))
        return np.asarray(a @ b)


def logsumexp(x, axis):
    top = np.max(x, axis, keepdims=True)
    return top + np.log(np.sum(np.exp(x - top), axis, keepdims=True))


def softmax(x, axis):
    return np.exp(x - logsumexp(x, axis))


def layer_norm(x, weight, bias, eps):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + eps) * weight + bias


def rms_norm(x, weight, eps):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + eps) * weight


def roughly(want, dtype, scale=1.0):
    """The tolerance for a result that sums terms of about `scale`, in an order of its choosing."""
    noise = 64 * float(np.finfo(DTYPES["f64" if dtype == "f64" else "f32"]).eps)
    size = np.abs(np.asarray(want, np.float64))
    return Close(1, noise * (np.where(np.isfinite(size), size, 0) + scale))


def philox(counter, key):
    """Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Each word may be an array."""
    low = np.uint64(0xFFFFFFFF)
    c0, c1, c2, c3 = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    k0, k1 = map(np.uint64, key)
    for _ in range(10):
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & low, (p0 >> 32) ^ c3 ^ k1, p0 & low
        k0, k1 = (k0 + 0x9E3779B9) & low, (k1 + 0xBB67AE85) & low
    return np.stack([c0, c1, c2, c3], -1).astype(np.uint32)
