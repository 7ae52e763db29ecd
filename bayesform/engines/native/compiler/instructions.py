"""The binary format that `program.py` writes and the kernels read."""

from enum import IntEnum, auto


class Opcode(IntEnum):
    """`out` is the destination; `a`, `b` and `c` are vectors of `size` elements unless indexed by [0]."""

    COPY = 0  # a
    FILL = auto()  # a[0]
    ACCUMULATE = auto()  # out + a
    ADD = auto()  # a + b
    SHIFT = auto()  # a[0] + b
    MULTIPLY = auto()  # a * b
    SCALE = auto()  # a[0] * b
    MULTIPLY_ADD = auto()  # a * b + c
    SCALE_ADD = auto()  # a[0] * b + c
    SCALE_SHIFT = auto()  # a[0] * b + c[0]
    RECIPROCAL = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    SOFTPLUS = auto()  # softplus(a), then expit(a)
    SOFTPLUS_SUM = auto()  # expit(a), then the sum of softplus(a), for a size up to 1,000
    SOFTPLUS_COLUMNS = auto()  # expit(a), then the sums of softplus(a) over its M rows, and scratch space
    SELECT = auto()  # b if a > 0 else c
    GATHER = auto()  # a[b]
    GATHER_ADD = auto()  # a[b] + c
    # Over M groups of `size` consecutive elements.
    TILE = auto()  # a, in each group
    TILE_ADD = auto()  # the same + b
    REPEAT = auto()
    SUM_GROUPS = auto()
    PICK = auto()  # the b at which the running sum of a passes the fraction c of its total
    COMBINE_ROWS = auto()  # a (M x K) @ b (K x size)
    COMBINE_ROWS_TRANSPOSED = auto()  # a (K x M)' @ b (K x size)
    # Reductions add to `out`, so that they accumulate over the chunks of a loop.
    SUM = auto()
    DOT = auto()
    SCATTER = auto()  # out[b] += a
    DOT_ROWS = auto()  # a (M x size) @ b (K x size)'
    # Control flow.
    LOOP = auto()  # over `size` chunks; the body has M instructions
    END_LOOP = auto()
    PREFETCH = auto()  # `size` bytes from a, into the cache
    CALL = auto()  # the C function at FUNCTION, given this instruction and the four operands
    CALL_PROGRAM = auto()  # the program whose header is b, on the input a
    # Graph nodes that are not instructions.
    INPUT = auto()
    DATA = auto()
    VIEW = auto()
    ASSEMBLE = auto()


class Word(IntEnum):
    """The int64 words of an instruction.

    An operand is two words: an offset in bytes, then SCRATCH if that is relative to the scratch memory, or
    else the bytes by which the absolute address advances with each chunk.
    """

    OPCODE = 0
    SIZE = 1
    OUT = 2
    A = 4
    B = 6
    C = 8
    M = 10
    K = 11
    FUNCTION = 12


INSTRUCTION_WORDS = 13
SCRATCH = -1


class Header(IntEnum):
    """The int64 words that describe a program. Offsets are in bytes from the start of the scratch memory.

    The input is at offset 0: INPUT_COUNT elements from the caller, then zeros up to INPUT_SIZE. Loops run
    over segment SEGMENT of SEGMENT_COUNT equal parts of their chunks, and not at all if SEGMENT is negative.
    LIMITS is a matrix of 2 LIMIT_COUNT x LIMIT_COUNT. If the positive part of its product with the first
    inputs is longer than 1, the program at FALLBACK runs instead.
    """

    INTERPRETER = 0
    CODE_START = auto()
    CODE_END = auto()
    SCRATCH_SIZE = auto()
    INPUT_COUNT = auto()
    INPUT_SIZE = auto()
    SCALAR_OFFSET = auto()
    VECTOR_OFFSET = auto()
    VECTOR_COUNT = auto()
    SEGMENT = auto()
    SEGMENT_COUNT = auto()
    LIMIT_COUNT = auto()
    LIMITS = auto()
    FALLBACK = auto()


class Algebra(IntEnum):
    """Operations of the linear algebra kernels, in an instruction's K word."""

    FACTORIZE = 0
    BACKPROPAGATE_FACTOR = auto()
    SOLVE_LOWER = auto()
    SOLVE_UPPER = auto()
    OUTER_PRODUCT = auto()


class Pattern(IntEnum):
    """The words that describe a sparse factor. Its entries are the diagonal, then the columns below it.

    The columns are those of the stages, then those of the supernodes. OWNERS is the address of each column's
    supernode, as uint32. SUPERNODE_KERNEL is 0 if there are none.
    """

    DIMENSION = 0
    ENTRY_COUNT = auto()
    STAGE_COUNT = auto()
    STAGES = auto()
    SUPERNODE_COUNT = auto()
    SUPERNODES = auto()
    OWNERS = auto()
    SUPERNODE_KERNEL = auto()


class Supernode(IntEnum):
    """WIDTH consecutive columns that share HEIGHT rows, their own first. ROWS is a uint32 array's address.

    Their entries below the diagonal are consecutive, column by column.
    """

    FIRST_COLUMN = 0
    WIDTH = auto()
    HEIGHT = auto()
    FIRST_ENTRY = auto()
    ROWS = auto()


# A taller one implies more than a billion operations. The kernel's buffers for one are on the stack.
MAX_SUPERNODE_HEIGHT = 2048


class Stage(IntEnum):
    """Columns that do not depend on each other. The last four words are address ranges of batches."""

    FIRST_COLUMN = 0
    COLUMN_COUNT = auto()
    ENTRIES_START = auto()
    ENTRIES_END = auto()
    UPDATES_START = auto()
    UPDATES_END = auto()


class Batch(IntEnum):
    """COUNT triples of indices: (row, entry, column) of entries, or (target, left, right) of updates.

    Each index is two words: its first value, then the address of a uint32 array, or 0 if it counts upward.
    Either at most the first has an array, or all three do.
    """

    COUNT = 0
    FIRST = 1
    SECOND = 3
    THIRD = 5


BATCH_WORDS = 7
