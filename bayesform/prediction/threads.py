"""Chunks of rows on several cores. NumPy releases the GIL, so threads are enough."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bayesform.utils.parallel import count_available_cores
from bayesform.utils.thread_pool import ThreadPool
from bayesform.utils.threads import limit_blas_threads

MIN_CHUNKS = 6
MAX_THREADS = 8
HEAP_BYTES = 30_000_000


def map_in_threads[T](function: Callable[[slice], T], chunks: Iterable[slice]) -> Iterator[tuple[slice, T]]:
    """Each chunk with its result, in order. Only a few results are alive at once."""
    # Freeing one large block makes glibc keep the chunks' memory for reuse, which halves the time.
    np.empty(HEAP_BYTES, np.uint8)
    chunks, threads = list(chunks), min(count_available_cores(), MAX_THREADS)
    if threads == 1 or len(chunks) < MIN_CHUNKS:
        yield from ((chunk, function(chunk)) for chunk in chunks)
        return
    # The first runs alone: it makes any late imports, which other threads must not see half done.
    yield chunks[0], function(chunks[0])
    with limit_blas_threads(), ThreadPool(threads) as pool:
        yield from zip(chunks[1:], pool.map(function, chunks[1:]), strict=True)
