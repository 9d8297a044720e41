"""What a sweep asks of Slurm, with scripts in place of its commands."""

import os
from pathlib import Path

import pytest
from submitit.slurm.slurm import SlurmJob

import dglab
from dglab import DglabError
from dglab.sweeps import workers

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses shell scripts")


@pytest.fixture
def submit(monkeypatch):
    """Submit two jobs, let Slurm report `states` in turn, then press Ctrl-C. Return the batch script."""
    scripts = {"srun": "", "sbatch": "echo Submitted batch job 7", "scancel": 'echo "$1" >> cancelled'}
    for name, script in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")

    def submit(states=(), device=None, **options):
        waiting, info = list(states), {}

        def next_second(_):
            if not waiting:
                raise KeyboardInterrupt
            info["State"] = waiting.pop(0)

        monkeypatch.setattr(SlurmJob.watcher, "get_info", lambda *_, **__: info)
        monkeypatch.setattr(workers, "sleep", next_second)
        with pytest.raises(KeyboardInterrupt):
            dglab.sweep(
                dglab.grid("dsfg_bars", "bars", targets="red", seeds=[0, 1]), "out", device=device, slurm=options
            )
        return next(Path("out/slurm").glob("*_submission.sh")).read_text()

    return submit


def test_a_job_asks_for_memory_and_a_gpu_and_has_no_wckey(submit):
    script = submit(device="cuda", slurm_python="/opt/python", slurm_max_num_timeout=5)
    assert all(part in script for part in ("--mem=8GB", "--gpus-per-node=1", "/opt/python"))
    assert "wckey" not in script


def test_a_users_own_requests_replace_ours(submit):
    script = submit(device="cuda", slurm_mem_per_cpu="1G", slurm_gres="gpu:a100:1", slurm_wckey="lab")
    assert "--wckey=lab" in script
    assert not any(part in script for part in ("--mem=", "--gpus-per-node"))


def test_a_suspended_job_is_waited_for_and_ctrl_c_cancels_it(submit):
    submit(["CONFIGURING", "SUSPENDED", "RUNNING"])
    assert Path("cancelled").read_text().split() == ["7_0", "7_1"]


@pytest.mark.parametrize(
    "options", [{"partiton": "gpu"}, {"slurm_partiton": "gpu"}, {"cluster": "slrum"}, {"mem_gb": "8G"}]
)
def test_a_bad_option_is_named(options, submit):
    with pytest.raises(DglabError, match="could not be submitted"):
        submit(**options)
