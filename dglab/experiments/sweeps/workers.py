"""Where tasks run. Each function yields a task and its failure, if any, as the task ends."""

import os
import queue
import signal
import threading
from collections.abc import Generator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import Any

import torch

from dglab.errors import DglabError

from .measuring import Task

Outcomes = Generator[tuple[Task, str | None], None, None]
SLURM_DEFAULTS = {"timeout_min": 240, "cpus_per_task": 2}


def in_processes(tasks: list[Task], n_workers: int) -> Outcomes:
    """Each worker has a pool of its own, so that a process that dies takes only one task with it."""
    threads = max(1, torch.get_num_threads() // n_workers)
    idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()

    def new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, get_context("spawn"), _start_worker, (threads,))

    def run(task: Task) -> tuple[Task, str | None]:
        pool = idle.get()
        try:
            return task, pool.submit(_interruptible, task).result()
        except BrokenProcessPool:
            pool = new_pool()
            return task, "its process died, perhaps for lack of memory"
        finally:
            idle.put(pool)

    for _ in range(n_workers):
        idle.put(new_pool())
    dispatcher = ThreadPoolExecutor(n_workers)
    try:
        yield from (future.result() for future in as_completed(dispatcher.submit(run, task) for task in tasks))
    finally:
        dispatcher.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()


def _start_worker(threads: int) -> None:
    def end_with_the_sweep() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    threading.Thread(target=end_with_the_sweep, daemon=True).start()


def _interruptible(task: Task) -> str | None:
    """Ctrl-C reaches every worker. It stops a run, which saves itself. An idle worker would die with a traceback."""
    idle = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return task()
    finally:
        signal.signal(signal.SIGINT, idle)


def on_cluster(tasks: list[Task], logs: Path, options: Mapping[str, Any]) -> Outcomes:
    """One Slurm job array. `options` go to submitit's `AutoExecutor`; `cluster="local"` tries it without Slurm."""
    try:
        import submitit
    except ImportError as error:
        raise DglabError('Slurm needs submitit. In dglab\'s folder, run: pip install ".[cluster]"') from error
    parameters = {"name": "dglab", **SLURM_DEFAULTS, **options}
    try:
        executor = submitit.AutoExecutor(logs, cluster=parameters.pop("cluster", "slurm"))
        executor.update_parameters(**parameters)
        submitted = dict(zip(executor.submit_array(tasks), tasks, strict=True))
    except (RuntimeError, NameError, AssertionError) as error:
        raise DglabError(f"The jobs could not be submitted: {error}") from error
    for job in submitit.helpers.as_completed(list(submitted), poll_frequency=1):
        try:
            yield submitted[job], job.result()
        except RuntimeError:
            yield submitted[job], f"the cluster stopped it (see {job.paths.stderr})"
