"""LLVM's instructions on vectors, for the operations of kernels and for generated code."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir

FLOAT, INDEX, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class Instructions:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def pointer(self, start: Any, index: Any, kind: Any) -> Any:
        """To a `kind` that lies `index` cells after the pointer `start`."""
        place = INDEX(index) if isinstance(index, int) else index
        return self.builder.bitcast(self.builder.gep(start, [place]), kind.as_pointer())

    def floats(self, start: Any, index: Any, count: int) -> Any:
        return self.builder.load(self.pointer(start, index, ir.VectorType(FLOAT, count)), align=8)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        mask = ir.VectorType(LANE, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second, mask)

    def intrinsic(self, name: str, result: Any, *values: Any) -> Any:
        module, kind = self.builder.module, ir.FunctionType(result, [v.type for v in values])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(function, values)

    def call(self, name: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
        return self.intrinsic(f"llvm.{name}.{suffix}", kind, *vectors)

    def prefetch(self, start: Any, index: Any, level: int) -> None:
        """Into the cache of that level."""
        address = self.pointer(start, index, ir.IntType(8))
        hints = LANE(0), LANE(4 - level), LANE(1)
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), address, *hints)

    def columns(self, rows: list[Any]) -> list[Any]:
        """Of a matrix that is given as vectors, whose number is a power of two."""
        width, side = rows[0].type.count, 1
        vectors = [self._joined(rows[k::width]) for k in range(width)]
        while side < width:
            for k in range(width):
                if k & side:
                    vectors[k - side], vectors[k] = self.swap(vectors[k - side], vectors[k], side)
            side *= 2
        return vectors

    def swap(self, a: Any, b: Any, side: int) -> tuple[Any, Any]:
        """Transpose each 2 × 2 square of the two rows, whose cells are runs of `side` lanes."""
        count = a.type.count
        firsts = [lane + count - side if lane & side else lane for lane in range(count)]
        return self.shuffle(a, b, firsts), self.shuffle(a, b, [lane + side for lane in firsts])

    def folded(self, vector: Any, count: int) -> Any:
        """Its halves added, until `count` lanes are left."""
        while vector.type.count > count:
            half = vector.type.count // 2
            halves = (self.shuffle(vector, vector, range(at, at + half)) for at in (0, half))
            vector = self.builder.fadd(*halves)
        return vector

    def _joined(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        halves = self._joined(parts[: len(parts) // 2]), self._joined(parts[len(parts) // 2 :])
        return self.shuffle(*halves, range(2 * halves[0].type.count))

    @contextlib.contextmanager
    def counting(self, stop: Any, step: int) -> Iterator[Any]:
        """A loop from 0, which runs at least once."""
        builder = self.builder
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(INDEX)
        index.add_incoming(INDEX(0), before)
        yield index
        following, after = builder.add(index, INDEX(step)), builder.append_basic_block()
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
        builder.position_at_end(after)
