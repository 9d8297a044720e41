"""Running tasks in other processes, or on a Slurm cluster.

As each task ends, `in_processes` and `on_cluster` yield the task and the cause of its failure, or None.
"""

import os
import queue
import signal
import sys
import threading
from collections.abc import Generator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context, parent_process
from pathlib import Path
from time import sleep
from typing import Any

import torch

from dglab._utils.errors import DglabError
from dglab._utils.registry import NO_MODULE

from .tasks import Task

Outcomes = Generator[tuple[Task, str | None], None, None]
SLURM_DEFAULTS = {"name": "dglab", "timeout_min": 240, "cpus_per_task": 2, "mem_gb": 8}
OF_THE_EXECUTOR = ("slurm_max_num_timeout", "slurm_max_pickle_size_gb", "slurm_python")  # options that are not for jobs
ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT")
ENDED_LOCALLY = ("FINISHED", "INTERRUPTED")  # in submitit's local executor


def check_portable(tasks: list[Task], runs_the_script: bool) -> None:
    """Raise an error if another process could not find the user's code.

    Any process can import a module. A worker also runs the script again, but never a notebook's cells.
    """
    from_script = runs_the_script and hasattr(sys.modules["__main__"], "__file__")
    unreachable = {NO_MODULE} if from_script else {NO_MODULE, "__main__"}
    if any(task.modules & unreachable for task in tasks):
        raise DglabError(
            "Other processes can't find your method, network or augmentation. "
            "Register it in a module and import that, or sweep with one worker."
        )


def in_processes(tasks: list[Task], n_workers: int) -> Outcomes:
    """Run the tasks in `n_workers` processes. Each has its own pool, so a process that dies fails only one task."""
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
        futures = [dispatcher.submit(run, task) for task in tasks]
        for future in as_completed(futures):
            yield future.result()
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
    """Run `task`, and let Ctrl-C stop it. A run that is stopped saves itself.

    Ctrl-C reaches every worker. Between tasks a worker ignores it, or else the worker would die with a traceback.
    """
    idle_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return task()
    finally:
        signal.signal(signal.SIGINT, idle_handler)


def on_cluster(tasks: list[Task], logs: Path, options: Mapping[str, Any]) -> Outcomes:
    """Submit the tasks as one Slurm job array.

    `options` go to submitit's `AutoExecutor`. With `cluster="local"`, the tasks run without Slurm.
    """
    try:
        import submitit
    except ImportError as error:
        raise DglabError('Slurm needs submitit. In dglab\'s folder, run: pip install ".[cluster]"') from error
    parameters = SLURM_DEFAULTS | dict(options)
    cluster = parameters.pop("cluster", "slurm")
    if any("mem" in name.split("_") for name in options if name != "mem_gb"):
        del parameters["mem_gb"]  # Slurm refuses two kinds of request
    if str(tasks[0].device).startswith("cuda") and not any("gpu" in name or "gres" in name for name in options):
        parameters["gpus_per_node"] = 1
    try:
        executor_options = {name: parameters.pop(name) for name in OF_THE_EXECUTOR if name in parameters}
        executor = submitit.AutoExecutor(logs, cluster=str(cluster), **executor_options)
        executor.update_parameters(**parameters)
        if cluster == "slurm" and "slurm_wckey" not in options:  # some sites reject submitit's default
            executor._executor.update_parameters(wckey=None)
        waiting = dict(zip(executor.submit_array(tasks), tasks, strict=True))
    except (RuntimeError, NameError, AssertionError, ValueError, TypeError) as error:
        raise DglabError(f"The jobs could not be submitted: {error}") from error
    try:
        while waiting:
            sleep(1)
            ended = [job for job in waiting if _has_ended(job)]
            for job in ended:
                try:
                    failure = job.result()
                except RuntimeError:
                    failure = f"the cluster stopped it (see {job.paths.stderr})"
                yield waiting.pop(job), failure
    finally:  # after Ctrl-C. A repeat of the sweep resumes each run from its last save.
        for job in waiting:
            job.cancel(check=False)


def _has_ended(job: Any) -> bool:
    """Say whether a job has ended.

    `job.done()` is not enough: submitit takes any state that it doesn't know, such as SUSPENDED or CONFIGURING, for
    the end.
    """
    return job.done() and (job.paths.result_pickle.exists() or job.state.upper().startswith(ENDED + ENDED_LOCALLY))
