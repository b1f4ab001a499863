"""Slurm through the real submitit, with scripts that stand in for Slurm's commands."""

import os
import subprocess
import sys

import pytest

import rhinn_jax as rj
from rhinn_jax import sweep
from rhinn_jax.cli import running
from rhinn_jax.cli.sweep import _place
from rhinn_jax.sweep import cluster, hardware
from rhinn_jax.sweep.folder import Folder
from rhinn_jax.sweep.plan import Bucket, Job
from rhinn_jax.sweep.training import Outcome, Trained, Workload
from tests.sweeps import TINY, prepared

submitit = pytest.importorskip("submitit")
MEMBER = sweep.Member(1, 4)
JOB = Job(0, Bucket(1, 4, None), (MEMBER,))


class Clock:
    """Time that passes only in `sleep`, which calls whatever has been scheduled."""

    def __init__(self):
        self.now, self.events = 0.0, {}

    def monotonic(self):
        return self.now

    def sleep(self, _):
        self.now += 10
        assert self.now < 1000, "the task is waited for without end"
        self.events.pop(self.now, lambda: None)()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Runs a job on a cluster that only says `state`. It is saved at `saved_at`, if ever."""
    if os.name != "posix":
        pytest.skip("the stand-ins are shell scripts")
    commands = {
        "sbatch": f'cp "$1" "{tmp_path}/script"; echo Submitted batch job 7',
        "sacct": f"echo 'JobID|State|NodeList'; echo \"7|$(cat '{tmp_path}/state')|node\"",
        "srun": "",
        "scancel": "",
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(cluster, "time", clock := Clock())
    submitit.SlurmJob.watcher.clear()
    folder = Folder(tmp_path / "out")

    def run(*options, state="RUNNING", saved_at=10):
        (tmp_path / "state").write_text(state)
        clock.events[saved_at] = lambda: folder.save(JOB, [Trained(Outcome(True, 0, []), {})])
        workload = Workload(TINY, {MEMBER.treatment: prepared()}, {})
        assert list(_place(None, "slurm", 1, list(options)).run(workload, [JOB], folder)) == [JOB]
        return (tmp_path / "script").read_text().splitlines()

    return run


def test_options_written_as_for_sbatch_reach_its_script(slurm, tmp_path):
    lines = slurm(
        *("time=02:00:00", "gres=gpu:a100:4", "exclusive=false", "mem=16G"),
        *("setup=module load cuda", "setup=export A=1", "srun_args=--mpi=none --cpu-bind none"),
    )
    for line in ("--time=120", "--gres=gpu:a100:4", "--cpus-per-task=16", "--mem=16G"):
        assert f"#SBATCH {line}" in lines
    assert not any("exclusive" in line for line in lines)
    assert lines.index("module load cuda") + 1 == lines.index("export A=1")
    assert " --cpus-per-task=16 --mpi=none --cpu-bind none " in lines[-1]
    (pickled,) = tmp_path.glob("out/logs/*_submitted.pkl")
    submission = submitit.helpers.DelayedSubmission.load(pickled)
    assert (submission._timeout_min, submission.function.workers) == (120, 4)


def test_srun_can_be_left_out(slurm):
    assert not slurm("use_srun=False")[-1].startswith("srun")


@pytest.mark.parametrize(("state", "saved_at"), [("SUSPENDED", 600), ("COMPLETED", 70)])
def test_a_suspended_task_and_a_file_that_shows_late_are_waited_for(slurm, state, saved_at):
    slurm(state=state, saved_at=saved_at)


@pytest.mark.parametrize("state", ["CANCELLED by 1000", "OUT_OF_MEMORY"])
def test_a_task_that_ended_without_its_jobs_is_reported(slurm, state):
    with pytest.raises(rj.InputError, match=r"ended before their jobs were done: see .*7_0_log"):
        slurm(state=state, saved_at=None)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("2:00:00", 120), ("1-12", 2160), ("1-0:30", 1470), ("0-1:1:1", 62)],
)
def test_each_form_of_time_in_sbatchs_manual(text, minutes):
    assert sweep.Cluster(options={"time": text}).options["time"] == minutes


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"gres": "gpu:4"}, "8 × GPU"),
        ({"gres": "nvme:100,gpu"}, "2 × GPU"),
        ({"gpus_per_node": "h100:2"}, "4 × GPU"),
        ({"gpus_per_task": 3}, "6 × GPU"),
        ({"gpus_per_node": 0, "cpus_per_task": "5"}, "10 × CPU core"),
    ],
)
def test_gpus_are_counted_however_they_are_asked_for(options, shown):
    assert str(sweep.Cluster("slurm", 2, options)).startswith(shown)


@pytest.mark.parametrize("option", ["time=soon", "use_srun=maybe", "mem=1.5G", "nodes=2"])
def test_a_mistaken_option_is_named(option):
    with pytest.raises(rj.InputError, match=r"The Slurm option \w+ is|raise --tasks"):
        _place(None, "slurm", 1, [option])


def test_local_tasks_get_gpus_of_their_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    local = sweep.Cluster("local", options={"gres": "gpu:2"})
    assert local._local_gpus(2) == [[4, 5], [6, 7]]
    with pytest.raises(rj.InputError, match="3 tasks need 6 GPUs"):
        local._local_gpus(3)


def test_a_jobs_memory_is_seen_in_slurms_variables_and_in_a_nested_cgroup(tmp_path, monkeypatch):
    (step := tmp_path / "slurm" / "job_7" / "step_0").mkdir(parents=True)
    (step / "memory.max").write_text("max\n")
    (step.parent / "memory.max").write_text("3000000\n")
    (tmp_path / "own").write_text("0::/slurm/job_7/step_0\n")
    monkeypatch.setattr(hardware, "_CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "_OWN_CGROUPS", tmp_path / "own")
    assert hardware.free_memory() == 3_000_000
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2")
    assert hardware.free_memory() == 2 * 2**20
    options = {"mem_per_cpu": "2G", "cpus_per_task": 3}
    assert sweep.Cluster(options=options).job_memory() == 6 * 2**30


@pytest.mark.parametrize(
    ("given", "accelerators", "used"),
    [("cuda", False, "cpu"), ("", False, "cpu"), ("cuda", True, "cuda,cpu"), ("", True, "")],
)
def test_only_a_sweep_is_given_the_accelerators(monkeypatch, given, accelerators, used):
    monkeypatch.setattr(os, "environ", {"JAX_PLATFORMS": given})
    running._choose_platforms(accelerators)
    assert os.environ == {"JAX_PLATFORMS": used, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.mark.slow
def test_with_only_cuda_allowed_a_command_runs_and_python_is_told_the_remedy(tmp_path):
    def python(*arguments):
        environment = os.environ | {"JAX_PLATFORMS": "cuda"}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)

    simulate = ["simulate", "carbopol", "start-up", "--rate", "0.1", "--out", tmp_path / "a.csv"]
    assert python("-m", "rhinn_jax", *simulate).returncode == 0
    refused = python("-c", "from rhinn_jax import sweep; sweep.table_1_study()")
    assert b"Set JAX_PLATFORMS=cuda,cpu" in refused.stderr
