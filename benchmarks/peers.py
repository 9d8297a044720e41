"""Time SPAMS and scikit-learn on saved patches, in a process without torch. `bomf_speed.py` runs this.

python benchmarks/peers.py PROBLEM.npz THREADS
"""

import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.decomposition import sparse_encode
from threadpoolctl import threadpool_limits

BAD_CODE = 3  # the exit status if SPAMS returned nothing, as some builds do in some processes
SAMPLE = 97  # scikit-learn, and the searches, get every 97th patch


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def penalty_for(support: float, encode: Callable[[float], Any], n_patches: int, high: float) -> float:
    """Bisect for the lasso penalty that gives this mean support."""
    low = 0.0
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if encode(middle).sum() > support * n_patches else (low, middle)
    return high


def main(path: str, threads: int) -> None:
    problem = np.load(path)
    patches, atoms, support = problem["patches"], problem["atoms"], float(problem["support"])
    sample, rows = patches[::SAMPLE], {}

    def row(seconds: float, codes: Any, of: np.ndarray) -> dict[str, float]:
        error = np.square(of - codes @ atoms).sum(dtype=float) / np.square(of).sum(dtype=float)
        return {"seconds": seconds, "error": float(error), "support": float((codes != 0).sum() / len(of))}

    if find_spec("spams"):
        import spams

        def lasso(signals: np.ndarray, penalty: float, **options: int) -> Any:
            return spams.lasso(np.asfortranarray(signals.T), atoms.T, lambda1=penalty, numThreads=threads, **options).T

        def refitted(sparse_codes: Any) -> dict[str, float]:
            codes = sparse_codes.toarray()
            for code, patch in zip(codes, sample, strict=True):
                code[code != 0] = np.linalg.lstsq(atoms[code != 0].T, patch)[0]
            return row(float("nan"), codes, sample)

        rows["spams.omp"] = row(*timed(lambda: spams.omp(patches.T, atoms.T, L=8, numThreads=threads).T, 5), patches)
        if rows["spams.omp"]["support"] < support / 2:
            sys.exit(BAD_CODE)
        penalty = penalty_for(support, lambda t: lasso(sample, t) != 0, len(sample), float(abs(sample @ atoms.T).max()))
        rows["spams.lasso"] = row(*timed(lambda: lasso(patches, penalty), 3), patches)
        rows["spams.lasso, refitted"] = refitted(lasso(sample, penalty))
        rows["spams.lasso, 8 atoms for every patch"] = row(*timed(lambda: lasso(patches, 1e-6, L=8), 3), patches)
        rows["spams.lasso, 8 atoms for every patch, refitted"] = refitted(lasso(sample, 1e-6, L=8))
        algorithms = {"omp": {"n_nonzero_coefs": 8}, "lasso_lars": {"alpha": penalty}}
    else:
        algorithms = {"omp": {"n_nonzero_coefs": 8}}

    for algorithm, options in algorithms.items():
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            seconds, codes = timed(lambda a=algorithm, o=options: sparse_encode(sample, atoms, algorithm=a, **o), 1)
        rows[f"scikit-learn {algorithm}"] = row(seconds * len(patches) / len(sample), codes, sample)
    print(json.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
