"""Raw pointers for the kernels. They compile faster than arrays, and threads share no reference count."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

type Pointer = Any
"""A Numba CPointer, which is indexed like a vector."""

# Every kernel takes five int64 words, addresses included, and returns one.
SIGNATURE = types.int64(*[types.int64] * 5)


def _define_cast(element_type: types.Type) -> Callable[[int], Pointer]:
    pointer_type = types.CPointer(element_type)

    def cast(_context: Any, _address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

        return pointer_type(types.int64), generate

    return intrinsic(cast)


as_floats = _define_cast(types.float64)
as_words = _define_cast(types.int64)
as_indices = _define_cast(types.uint32)


@intrinsic(prefer_literal=True)
def allocate_on_stack(_context: Any, byte_count: Any) -> Any:
    """The address of a constant number of uninitialized bytes, valid until the calling function returns."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        word = ir.IntType(64)
        with builder.goto_entry_block():
            memory = builder.alloca(word, byte_count.literal_value // 8)
        return builder.ptrtoint(memory, word)

    return types.int64(byte_count), generate


@intrinsic
def call_kernel(_context: Any, _address: Any, _a: Any, _b: Any, _c: Any, _d: Any, _e: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 5).as_pointer())
        return builder.call(function, arguments[1:])

    return types.int64(*[types.int64] * 6), generate


@intrinsic
def prefetch_line(_context: Any, _address: Any) -> Any:
    """Start to load a cache line. An invalid address is ignored."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        # For reading, into every level of the cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(types.int64), generate
