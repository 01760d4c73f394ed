"""A density's data on JAX's devices: on one, or with their rows shared out among all."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ppl.common.locks import Lock
from ppl.graph import INT

FEWEST_SHARDED = 4096  # rows; fewer are not worth the exchange between devices
_ROWS = "rows"
# Programs that exchange results must reach every device in the same order.
_LAUNCHING = Lock()

# From points, one to a row, and the tables: a row of results for each point.
Batch = Callable[[Any, Sequence[Any]], Any]


def process_count() -> int:
    return jax.process_count()


def place(tables: Sequence[np.ndarray], batch: Batch) -> OneDevice:
    """`batch`, as a function of NumPy points alone."""
    tables = [_narrowed(x) for x in tables]
    if jax.device_count() == 1 or all(_row_axis(x) is None for x in tables):
        return OneDevice(tables, batch)
    return (Devices if process_count() == 1 else Hosts)(tables, batch)


def in_equal_parts(rows: Any) -> Any:
    """With zeros added, as XLA would send the indices of an uneven scatter to every device."""
    spare = -len(rows) % jax.device_count() if len(rows) >= FEWEST_SHARDED else 0
    return jnp.pad(rows, [(0, spare), *[(0, 0)] * (rows.ndim - 1)]) if spare else rows


def _narrowed(table: np.ndarray) -> np.ndarray:
    fits = table.dtype == INT and table.min() > -(2**30) and table.max() < 2**30
    return table.astype(np.int32) if fits else table


def _row_axis(table: np.ndarray) -> int | None:
    return int(np.argmax(table.shape)) if max(table.shape) >= FEWEST_SHARDED else None


class OneDevice:
    """The tables are arguments, since XLA would copy constants and try to fold them."""

    def __init__(self, tables: Sequence[np.ndarray], batch: Batch) -> None:
        self.tables = [jax.device_put(x) for x in tables]
        self.program = jax.jit(batch)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.program(points, self.tables))


class Devices(OneDevice):
    """Each device has a part of the rows, and XLA adds up their results."""

    def __init__(self, tables: Sequence[np.ndarray], batch: Batch) -> None:
        self._mesh = Mesh(np.array(jax.devices()), (_ROWS,))
        self.tables, shapes = [self._spread(x) for x in tables], [x.shape for x in tables]

        def unpadded(points: Any, padded: Sequence[Any]) -> Any:
            parts = zip(padded, shapes, strict=True)
            return batch(points, [x[tuple(map(slice, shape))] for x, shape in parts])

        self.program = jax.jit(unpadded, out_shardings=self._along(None))

    def _along(self, axis: int | None) -> NamedSharding:
        names = [] if axis is None else [*[None] * axis, _ROWS]
        return NamedSharding(self._mesh, PartitionSpec(*names))

    def _spread(self, table: np.ndarray) -> Any:
        """JAX takes only equal parts, so the last is filled up."""
        axis, shape = _row_axis(table), list(table.shape)
        if axis is not None:
            shape[axis] += -shape[axis] % self._mesh.size
        sharding = self._along(axis)
        wanted = sharding.shard_shape(tuple(shape))

        def part(index: Any) -> np.ndarray:
            rows = table[index]
            lacking = [(0, n - had) for n, had in zip(wanted, rows.shape, strict=True)]
            return rows if rows.shape == wanted else np.pad(rows, lacking)

        return jax.make_array_from_callback(tuple(shape), sharding, part)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        with _LAUNCHING:
            return super().__call__(points)


class Hosts(Devices):
    """Devices in several processes, each of which runs the same chains.

    If they did not, the sum would mix rows at different points. So every call compares the points.
    """

    def __init__(self, tables: Sequence[np.ndarray], batch: Batch) -> None:
        def on_first(copies: Any, tables: Sequence[Any]) -> Any:
            return batch(copies[0], tables), _all_equal(lax.bitcast_convert_type(copies, jnp.int64))

        super().__init__(tables, on_first)
        checksum = 0
        for table in tables:
            checksum = zlib.crc32(np.ascontiguousarray(table).data, checksum)
        compare = jax.jit(_all_equal, out_shardings=self._along(None))
        with _LAUNCHING:
            if not _local(compare(self._copies(np.array(checksum, np.int64)))):
                raise ValueError(
                    "JAX's processes have different data. Give each the whole of the same data: "
                    "ppl shares out the rows."
                )

    def _copies(self, own: np.ndarray) -> Any:
        """Along a new first axis, what each device's process has as `own`."""
        shape = self._mesh.size, *own.shape
        return jax.make_array_from_callback(shape, self._along(0), lambda index: own[None])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        with _LAUNCHING:
            results, agree = map(_local, self.program(self._copies(points), self.tables))
        if not agree:
            raise RuntimeError(
                "JAX's processes ask for the density at different points. Each must make the same "
                "calls with the same random_seed, on like machines."
            )
        return results


def _all_equal(copies: Any) -> Any:
    return (copies == copies[0]).all()


def _local(replicated: Any) -> np.ndarray:
    return np.asarray(replicated.addressable_data(0))
