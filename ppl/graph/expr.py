"""The node type, and how Python's and NumPy's syntax reach the operations."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import FrameType, SimpleNamespace
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from autograd.extend import VSpace
from autograd.numpy.numpy_boxes import ArrayBox
from numpy.typing import ArrayLike, DTypeLike

from ppl.common.sparse import is_sparse

if TYPE_CHECKING:
    from ppl.graph.op import Op

Shape = tuple[int, ...]
Axes = int | tuple[int, ...] | list[int] | None
FLOAT, INT, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool_)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_implementations: dict[Any, Callable[..., Any]] = {}
serials = itertools.count()


def implements(*keys: Any) -> Callable[[_Function], _Function]:
    """Register what a NumPy function, `operator.getitem` or a method's name does to an `Expr`."""

    def register(function: _Function) -> _Function:
        _implementations.update(dict.fromkeys(keys, function))
        return function

    return register


def implementation(key: Any) -> Callable[..., Any]:
    """What was registered for `key`, by a module that itself needs `Expr`."""
    try:
        return _implementations[key]
    except KeyError:
        name = getattr(key, "__name__", key)
        raise TypeError(
            f"`{name}` cannot take a model expression. Write it with pm.math, "
            "or wrap the function with pm.as_op."
        ) from None


def _operator(key: Any) -> Callable[..., Expr]:
    def method(self: Expr, *args: Any) -> Expr:
        if args and getattr(type(args[0]), "__array_ufunc__", True) is None:
            return NotImplemented  # NumPy's way for the other operand to take over
        if args and is_sparse(args[0]):
            return implementation("sparse")(key, self, *args)
        return implementation(key)(self, *args)

    return method


def _reflected(key: Any) -> Callable[..., Expr]:
    def method(self: Expr, other: Any) -> Expr:
        if is_sparse(other):
            return implementation("sparse")(key, other, self)
        return implementation(key)(other, self)

    return method


def _is_sparse_operator(frame: FrameType | None) -> bool:
    """SciPy's sparse operators give way only to an operand that converts to a single object."""
    entry = ""
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse"):
        entry, frame = frame.f_code.co_name, frame.f_back
    return entry in ("dot", "__matmul__", "__mul__", "__truediv__")


class _ExprSpace(VSpace):
    """How autograd adds symbolic cotangents."""

    def __init__(self, value: Expr) -> None:
        self.shape = value.shape

    def zeros(self) -> Expr:
        return implementation("zeros")(self.shape)


def _register_with_autograd(cls: type) -> None:
    """autograd looks up exact types, so each subclass registers too."""
    ArrayBox.register(cls)
    _ExprSpace.register(cls)


class Expr:
    """An array that is known by how it is computed. It supports NumPy's syntax and functions."""

    __slots__ = ("__weakref__", "attrs", "dtype", "inputs", "op", "serial", "shape")
    __array_priority__ = 1000
    __pandas_priority__ = 5000  # so that `series * expr` is an Expr, not a Series of them

    def __init__(
        self, op: Op, inputs: tuple[Expr, ...], attrs: dict[str, Any], shape: Shape, dtype: np.dtype
    ) -> None:
        self.op, self.inputs, self.attrs, self.shape, self.dtype = op, inputs, attrs, shape, dtype
        self.serial = next(serials)

    def __init_subclass__(cls) -> None:
        _register_with_autograd(cls)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.shape[0] if len(self.shape) == 1 else math.prod(self.shape)

    @property
    def T(self) -> Expr:
        """The expression, with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Expr:
        return implementation(np.matrix_transpose)(self)

    @property
    def tag(self) -> SimpleNamespace:
        """`tag.test_value` is the value with every random variable at its start."""
        return SimpleNamespace(test_value=self.eval())

    def eval(self, inputs: Mapping[Any, Any] | None = None) -> np.ndarray:
        """The value, with random variables taken from `inputs` or else at their start."""
        return implementation("eval")(self, inputs or {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if _is_sparse_operator(caller := sys._getframe(1)):
            # COO's `dot` raises for a single object, and passes anything else on to `@`.
            return np.empty(0 if caller.f_code.co_name == "dot" else (), object)
        # So that np.array([x, 1]) holds x. An integer may be an index, and keeps its own error.
        is_element = dtype is None and not self.shape and self.dtype == FLOAT
        if np.dtype(dtype) == object or (is_element and implementation("is_random")(self)):
            shape = tuple([implementation("escape")(n, "a NumPy array") for n in self.shape])
            elements = np.empty(shape, object)
            for index in np.ndindex(shape):
                elements[index] = self[index] if index else self
            return elements
        return np.array(implementation("to_array")(self), dtype=dtype)

    def __float__(self) -> float:
        return float(implementation("to_array")(self).item())

    def __int__(self) -> int:
        return int(implementation("to_array")(self).item())

    def __bool__(self) -> bool:
        return bool(implementation("to_array")(self))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} is a scalar and has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        return (self[i] for i in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(
            f"{self!r} cannot be changed in place. Use pm.math.set_subtensor(x[index], value)."
        )

    def __repr__(self) -> str:
        return implementation(repr)(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return implementation("pickle")(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Expr:
        if "out" in kwargs:
            raise TypeError(
                "A NumPy array cannot take a model expression in place: write `a = a + b`, "
                "not `a += b`."
            )
        if kwargs and method == "__call__":
            raise TypeError(
                f"`{ufunc.__name__}` takes no keywords with a model expression. Write "
                "pm.math.switch in place of `where`, and .astype in place of `dtype`."
            )
        key = ufunc if method == "__call__" else getattr(ufunc, method)
        return implementation(key)(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return implementation(function)(*args, **kwargs)

    def reshape(self, *shape: Any) -> Expr:
        return implementation(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Expr:
        one_argument = len(axes) == 1 and not isinstance(axes[0], int)
        return implementation(np.transpose)(self, axes[0] if one_argument else axes or None)

    def __eq__(self, other: object) -> Any:
        is_other_kind = other is None or isinstance(other, str)
        return False if is_other_kind else implementation(np.equal)(self, other)

    def __ne__(self, other: object) -> Any:
        is_other_kind = other is None or isinstance(other, str)
        return True if is_other_kind else implementation(np.not_equal)(self, other)

    __hash__ = object.__hash__
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __add__, __radd__ = _operator(np.add), _reflected(np.add)
    __sub__, __rsub__ = _operator(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _operator(np.remainder), _reflected(np.remainder)
    __pow__, __rpow__ = _operator(np.power), _reflected(np.power)
    __matmul__, __rmatmul__ = _operator(np.matmul), _reflected(np.matmul)
    __and__, __rand__ = _operator(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _operator(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _reflected(np.bitwise_xor)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __getitem__ = _operator(operator.getitem)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.sum)(self, axis, keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.prod)(self, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.mean)(self, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.max)(self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.min)(self, axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.all)(self, axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.any)(self, axis, keepdims)

    def std(self, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Expr:
        return implementation(np.std)(self, axis, ddof, keepdims)

    def var(self, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Expr:
        return implementation(np.var)(self, axis, ddof, keepdims)

    def norm(self, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Expr:
        return implementation(np.linalg.norm)(self, ord, axis, keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Expr:
        return implementation(np.argmax)(self, axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Expr:
        return implementation(np.argmin)(self, axis, keepdims)

    def cumsum(self, axis: int | None = None) -> Expr:
        return implementation(np.cumsum)(self, axis)

    def cumprod(self, axis: int | None = None) -> Expr:
        return implementation(np.cumprod)(self, axis)

    def sort(self, axis: int | None = -1) -> Expr:
        return implementation(np.sort)(self, axis)

    def argsort(self, axis: int | None = -1) -> Expr:
        return implementation(np.argsort)(self, axis)

    def astype(self, dtype: DTypeLike) -> Expr:
        """The expression as floats, whole numbers or truth values, whichever kind `dtype` is."""
        return implementation("astype")(self, dtype)

    def round(self, decimals: int = 0) -> Expr:
        return implementation(np.round)(self, decimals)

    def dot(self, b: TensorLike) -> Expr:
        return implementation(np.dot)(self, b)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
        return implementation(np.diagonal)(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
        return implementation(np.trace)(self, offset, axis1, axis2)

    def swapaxes(self, axis1: int, axis2: int) -> Expr:
        return implementation(np.swapaxes)(self, axis1, axis2)

    def flatten(self, ndim: int = 1) -> Expr:
        """The expression with `ndim` axes, of which the last takes in all further ones."""
        return implementation("flatten")(self, ndim)

    def squeeze(self, axis: Axes = None) -> Expr:
        return implementation(np.squeeze)(self, axis)

    def repeat(self, repeats: TensorLike, axis: int | None = None) -> Expr:
        return implementation(np.repeat)(self, repeats, axis)

    def take(self, indices: TensorLike, axis: int | None = None) -> Expr:
        return implementation(np.take)(self, indices, axis)

    def set(self, value: TensorLike) -> Expr:
        """`x[index].set(value)` is `set_subtensor(x[index], value)`."""
        return implementation("set")(self, value)

    def inc(self, value: TensorLike) -> Expr:
        """`x[index].inc(value)` is `inc_subtensor(x[index], value)`."""
        return implementation("inc")(self, value)

    ravel = flatten

    def clip(self, min: TensorLike | None = None, max: TensorLike | None = None, **kw: Any) -> Expr:
        return implementation(np.clip)(self, min, max, **kw)

    def dimshuffle(self, *pattern: Any) -> Expr:
        """The expression with axes in the order of `pattern`, where "x" adds one of length 1."""
        return implementation("dimshuffle")(self, *pattern)


# Anything that stands for an array. Collection covers pandas' own arrays, and lists with an Expr.
TensorLike: TypeAlias = Expr | ArrayLike | Collection[Any]
ShapeLike: TypeAlias = SupportsIndex | Expr | Collection[Any]


_register_with_autograd(Expr)
implements(np.shape)(lambda x: x.shape)
implements(np.ndim)(lambda x: x.ndim)
implements(np.size)(lambda x, axis=None: x.size if axis is None else x.shape[axis])
