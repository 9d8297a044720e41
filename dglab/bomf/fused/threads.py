"""Run the kernel on as many threads as torch uses.

After each operation torch's OpenMP threads spin for some milliseconds, and threads of our own would have
to fight them for the cores. So on Linux we borrow torch's. Elsewhere we start ordinary ones. Neither way
brings a second OpenMP runtime into the process, as numba's parallel loops would.
"""

import ctypes
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

import torch

Result = TypeVar("Result")

_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None


def share_out(work: Callable[[int, int], Result], n_images: int) -> list[Result]:
    """Call `work(first_image, stop)` on shares of a batch. Whole images keep the folds from colliding.

    Results come back in the shares' order, whichever thread did them, so sums repeat exactly.
    """
    n_threads = max(1, min(torch.get_num_threads(), n_images))
    n_shares = max(1, min(2 * n_threads, n_images))  # a thread that is held up leaves its second to another
    results: list[Future[Result]] = [Future() for _ in range(n_shares)]
    waiting = deque(zip(results, pairwise(n_images * i // n_shares for i in range(n_shares + 1)), strict=True))

    def drain(_: object = None) -> None:
        with suppress(IndexError):  # nothing is waiting
            while True:
                result, share = waiting.popleft()
                try:
                    result.set_result(work(*share))
                except BaseException as error:  # it can't cross OpenMP's C code, so it is raised below
                    result.set_exception(error)

    if _openmp is not None:
        _openmp(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(drain), None, torch.get_num_threads(), 0)
    else:
        with ThreadPoolExecutor(n_threads) as pool:
            pool.map(drain, range(n_threads))
    return [result.result(timeout=0) for result in results]
