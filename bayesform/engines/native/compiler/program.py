"""A graph as instructions: fused, ordered around the loops over data rows, and given scratch memory."""

import ctypes
from collections import Counter, defaultdict
from copy import copy
from math import prod
from operator import attrgetter

import numpy as np

from bayesform.engines.native.compiler.gradient import differentiate, sort_topologically
from bayesform.engines.native.compiler.graph import Loop, Vector, as_vector, create_buffer, create_view
from bayesform.engines.native.compiler.instructions import SCRATCH, Header, Opcode
from bayesform.engines.native.compiler.kernels import load_kernel

REDUCTIONS = (Opcode.SUM, Opcode.DOT, Opcode.SCATTER, Opcode.DOT_ROWS)
MATRIX_PRODUCTS = (Opcode.COMBINE_ROWS, Opcode.COMBINE_ROWS_TRANSPOSED, Opcode.DOT_ROWS)
FUSED = {
    (Opcode.ADD, Opcode.MULTIPLY): Opcode.MULTIPLY_ADD,
    (Opcode.ADD, Opcode.SCALE): Opcode.SCALE_ADD,
    (Opcode.ADD, Opcode.GATHER): Opcode.GATHER_ADD,
    (Opcode.ADD, Opcode.TILE): Opcode.TILE_ADD,
    (Opcode.SHIFT, Opcode.SCALE): Opcode.SCALE_SHIFT,
}
# Rough nanoseconds for an instruction, and for each element by opcode. They only choose among exact methods.
INSTRUCTION_COST, ARITHMETIC_COST = 4.0, 0.1
ELEMENT_COSTS = {
    Opcode.EXP: 0.5, Opcode.EXPM1: 0.7, Opcode.LOG: 0.6, Opcode.LOG1P: 0.8, Opcode.SOFTPLUS: 1.0,
    Opcode.SOFTPLUS_SUM: 1.0, Opcode.SOFTPLUS_COLUMNS: 1.0,
    Opcode.GATHER: 0.4, Opcode.GATHER_ADD: 0.4, Opcode.SCATTER: 0.6, Opcode.CALL: 3.0,
}  # fmt: skip
# Hardware prefetching misses data that are read one short chunk at a time.
MIN_PREFETCHED_BYTES, PREFETCH_BYTES = 3_000_000, 1024
KERNEL_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)

type Step = tuple[Vector, Opcode, tuple[Vector, ...], tuple[int, ...]]
"""A node, with the opcode, operands and words of the instruction that computes it."""
type Address = tuple[int, int]


def _fuse(nodes: list[Vector], outputs: list[Vector]) -> list[Step]:
    """An addition absorbs a product, a gather or a tiling that nothing else reads."""
    use_counts = Counter([*outputs, *(operand for node in nodes for operand in node.operands)])
    steps: dict[Vector, Step] = {}
    for node in nodes:
        steps[node] = node, node.opcode, node.operands, node.words
        if node.opcode is Opcode.ADD or node.opcode is Opcode.SHIFT:
            for other, inner in (node.operands, node.operands[::-1]):
                fused = FUSED.get((node.opcode, inner.opcode))
                if fused and use_counts[inner] == 1 and inner.size == node.size:
                    steps[node] = node, fused, (*inner.operands, other), inner.words
                    del steps[inner]
                    break
    return list(steps.values())


def _schedule(steps: list[Step]) -> list[tuple[Loop | None, list[Step]]]:
    """What the loops need, then each loop, then what needs their reductions."""
    before: list[Step] = []
    after: list[Step] = []
    loops: dict[Loop | None, list[Step]] = defaultdict(list)
    needs_loop: set[Vector] = set()
    for step in steps:
        node, opcode, operands, _ = step
        if opcode is Opcode.DATA or opcode is Opcode.INPUT:
            continue
        is_late = not needs_loop.isdisjoint(operands)
        if loop := node.loop or (operands[0].loop if opcode in REDUCTIONS else None):
            if is_late:
                raise ValueError("A loop over rows cannot read the result of a loop.")
            loops[loop].append(step)
        else:
            (after if is_late else before).append(step)
        if is_late or (loop and not node.loop):
            needs_loop.add(node)
    return [(None, before), *loops.items(), (None, after)]


class _Assembler:
    """Writes instructions. A vector's scratch memory is reused after its last reader."""

    def __init__(self, variable: Vector, outputs: list[Vector]) -> None:
        self.code: list[tuple[int, ...]] = []
        self.addresses: dict[Vector, Address] = {variable: (0, SCRATCH)}
        self.scratch_size = _align(variable.size)
        self.free: dict[int, list[int]] = defaultdict(list)
        self.arrays: list[np.ndarray] = []
        self.cost = 0.0
        self.zero = self._get_address(as_vector(0.0))
        sections = _schedule(_fuse(sort_topologically(outputs, attrgetter("operands")), outputs))
        self.owners: dict[Vector, Vector] = {}
        self.read_counts = Counter([variable])
        for _, steps in sections:
            for node, opcode, operands, _ in steps:
                if opcode is Opcode.VIEW:
                    self.owners[node] = self.owners.get(operands[0], operands[0])
                else:
                    self.read_counts.update([self.owners.get(operand, operand) for operand in operands])
        self.read_counts.update([self.owners.get(output, output) for output in outputs])
        for loop, steps in sections:
            self._write_section(loop, steps)
        self.results = [self._copy_to_scratch(output) for output in outputs]

    def _get_address(self, node: Vector) -> Address:
        if node not in self.addresses:
            self.arrays.append(node.value)
            stride = node.value.strides[0] if node.loop else 0
            self.addresses[node] = node.value.__array_interface__["data"][0], stride
        return self.addresses[node]

    def _allocate(self, node: Vector) -> Address:
        size = _align(node.size)
        if reusable := self.free[size]:
            offset = reusable.pop()
        else:
            offset, self.scratch_size = 8 * self.scratch_size, self.scratch_size + size
        self.addresses[node] = offset, SCRATCH
        return offset, SCRATCH

    def _release(self, operand: Vector) -> None:
        owner = self.owners.get(operand, operand)
        self.read_counts[owner] -= 1
        if not self.read_counts[owner] and owner.opcode is not Opcode.DATA:
            self.free[_align(owner.size)].append(self.addresses[owner][0])

    def _write(self, opcode: Opcode, words: tuple[int, ...], out: Address, *inputs: Address) -> None:
        a, b, c = (*inputs, self.zero, self.zero, self.zero)[:3]
        size, *rest = (*words, 0, 0, 0)[:4]
        self.code.append((opcode, size, *out, *a, *b, *c, *rest))

    def _write_section(self, loop: Loop | None, steps: list[Step]) -> None:
        if loop:
            for node, opcode, *_ in steps:
                if opcode in REDUCTIONS:
                    self._write(Opcode.FILL, (node.size,), self._allocate(node), self.zero)
        start, outside = len(self.code), []
        for node, opcode, operands, words in steps:
            inputs = [self._get_address(operand) for operand in operands]
            if opcode is Opcode.VIEW:
                self.addresses[node] = inputs[0][0] + 8 * node.words[0], inputs[0][1]
                continue
            if opcode is Opcode.ASSEMBLE:
                self._write_assembly(node, inputs)
            else:
                if opcode not in REDUCTIONS:
                    self._allocate(node)
                elif not loop:
                    self._write(Opcode.FILL, (node.size,), self._allocate(node), self.zero)
                self._write(opcode, words or (node.size,), self.addresses[node], *inputs)
            elements = (
                prod(node.words[:3])
                if opcode in MATRIX_PRODUCTS
                else operands[0].size
                if opcode in REDUCTIONS
                else node.size
            )
            cost = INSTRUCTION_COST + elements * ELEMENT_COSTS.get(opcode, ARITHMETIC_COST)
            self.cost += cost * (loop.chunk_count if loop else 1)
            for operand in operands:
                # Every chunk reads what was computed before the loop.
                outside.append(operand) if loop and not operand.loop else self._release(operand)
        if loop:
            self._insert_prefetches(start, loop, {each for _, _, operands, _ in steps for each in operands})
            self._write(Opcode.LOOP, (loop.chunk_count, len(self.code) - start), self.zero)
            self.code.insert(start, self.code.pop())
            self._write(Opcode.END_LOOP, (0,), self.zero)
        for operand in outside:
            self._release(operand)

    def _insert_prefetches(self, start: int, loop: Loop, operands: set[Vector]) -> None:
        """The next chunk's data load while this one computes, a part before each instruction from `start`."""
        columns = {self.addresses[each] for each in operands if each.loop and each.opcode is Opcode.DATA}
        if loop.chunk_count * sum(stride for _, stride in columns) < MIN_PREFETCHED_BYTES:
            return
        parts = [
            (min(PREFETCH_BYTES, stride - offset), (address + stride + offset, stride))
            for address, stride in sorted(columns)
            for offset in range(0, stride, PREFETCH_BYTES)
        ]
        body, self.code[start:] = self.code[start:], []
        for instruction, indices in zip(body, np.array_split(range(len(parts)), len(body)), strict=True):
            for size, address in (parts[index] for index in indices):
                self._write(Opcode.PREFETCH, (size,), self.zero, address)
            self.code.append(instruction)

    def _write_assembly(self, node: Vector, inputs: list[Address]) -> None:
        start, written = self._allocate(node)[0], 0
        for offset, part, address in sorted(
            zip(node.words, node.operands, inputs, strict=True), key=_get_offset
        ):
            end = offset + part.size
            zero_until = offset if offset >= written else end
            if zero_until > written:
                self._write(Opcode.FILL, (zero_until - written,), (start + 8 * written, SCRATCH), self.zero)
            opcode = Opcode.COPY if offset >= written else Opcode.ACCUMULATE
            self._write(opcode, (part.size,), (start + 8 * offset, SCRATCH), address)
            written = max(written, end)
        if written < node.size:
            self._write(Opcode.FILL, (node.size - written,), (start + 8 * written, SCRATCH), self.zero)

    def _copy_to_scratch(self, node: Vector) -> int:
        address = self._get_address(node)
        if address[1] != SCRATCH:
            source, address = address, self._allocate(Vector(Opcode.COPY, (node,), node.size))
            self._write(Opcode.COPY, (node.size,), address, source)
        return address[0]


def _get_offset(part: tuple[int, Vector, Address]) -> tuple[int, int]:
    return part[0], -part[1].size


def _align(size: int) -> int:
    """Up to a whole cache line of float64."""
    return (size + 7) & -8


class Program:
    """A function from a vector to a scalar and a vector. Threads may run it at once.

    `cost` is a rough time in nanoseconds, from the instructions alone, so it is the same on every machine.
    """

    def __init__(self, variable: Vector, scalar: Vector, vector: Vector | None = None) -> None:
        assembler = _Assembler(variable, [scalar, vector or scalar])
        self.code = np.array(assembler.code, dtype=np.int64)
        # The instructions hold addresses of these.
        self.arrays = assembler.arrays
        self.cost, self.data_bytes = assembler.cost, sum(array.nbytes for array in self.arrays)
        self.input_size, self.vector_size = variable.size, vector.size if vector else 0
        start = self.code.ctypes.data
        self.header = np.array(
            [
                load_kernel("run_program").address, start, start + self.code.nbytes,
                assembler.scratch_size + 16,
                variable.size, variable.size, *assembler.results, self.vector_size, 0, 1, 0, 0, 0,
            ]
        )  # fmt: skip
        self._run_batch = KERNEL_TYPE(load_kernel("run_batch").address)

    @classmethod
    def from_log_density(cls, variable: Vector, log_density: Vector) -> Program:
        """The value and its gradient."""
        return cls(variable, log_density, differentiate(log_density, variable))

    def _replace_header(self, words: dict[Header, int]) -> Program:
        program = copy(self)
        program.header = self.header.copy()
        program.header[list(words)] = list(words.values())
        program.input_size, program.vector_size = program.header[
            [Header.INPUT_COUNT, Header.VECTOR_COUNT]
        ].tolist()
        return program

    def restrict_domain(self, limits: np.ndarray, fallback: Program) -> Program:
        """This program within the region that `Header.LIMITS` describes, and else `fallback`."""
        limits = np.ascontiguousarray(limits)
        program = self._replace_header(
            {
                Header.LIMIT_COUNT: limits.shape[1],
                Header.LIMITS: limits.ctypes.data,
                Header.FALLBACK: fallback.header.ctypes.data,
            }
        )
        program.arrays = [*self.arrays, limits, fallback.header, fallback.code, *fallback.arrays]
        return program

    def select_segment(self, segment: int, segment_count: int) -> Program:
        """This program over one part of the data rows, or over none if `segment` is -1."""
        return self._replace_header({Header.SEGMENT: segment, Header.SEGMENT_COUNT: segment_count})

    def truncate(self, size: int) -> Program:
        """This log-density as a function of the first `size` inputs, with the others at zero."""
        return self._replace_header({Header.INPUT_COUNT: size, Header.VECTOR_COUNT: size})

    def select_inputs(self, size: int) -> Program:
        """This program with all but the first `size` inputs at zero."""
        return self._replace_header({Header.INPUT_COUNT: size})

    def run_batch(self, inputs: np.ndarray, out: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The scalar and the vector for each row. The scalar is -inf where either is not finite."""
        inputs = np.ascontiguousarray(inputs, np.float64)
        if inputs.shape[1:] != (self.input_size,):
            raise ValueError(f"Expected rows of {self.input_size} inputs, not the shape {inputs.shape}.")
        scalars, vectors = (
            np.empty(len(inputs)),
            np.empty((len(inputs), self.vector_size)) if out is None else out,
        )
        if vectors.shape != (len(inputs), self.vector_size) or not vectors.flags.c_contiguous:
            raise ValueError(
                f"`out` must be contiguous, with {self.vector_size} columns and a row for each input."
            )
        self._run_batch(len(inputs), *[a.ctypes.data for a in (inputs, vectors, scalars, self.header)])
        return scalars, vectors

    def run(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        scalars, vectors = self.run_batch(x[None])
        return scalars.item(), vectors[0]

    def call_as_log_density(self, x: Vector) -> Vector:
        """This program's scalar as a node of another graph. The caller keeps this program alive."""
        both = Vector(Opcode.CALL_PROGRAM, (x, create_buffer(self.header)), x.size + 1, words=(x.size,))
        return create_view(both, x.size, 1, [(x, lambda _, adjoint: adjoint * both[: x.size])])
