"""Workers, ranks and progress."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from operator import length_hint

import pytest

import troublemaker
from cspca.errors import CspcaError
from cspca.system.progress import progress
from cspca.system.ranks import Rank
from cspca.system.workers import Failure, Workers


def test_a_crash_or_an_error_costs_only_its_job_and_leaks_nothing(capfd):
    jobs = ["a", "crash", "b", "refuse", "bug", "chatter", "torch", "c"]
    with Workers(2) as workers:
        values = {outcome.job: outcome.value for outcome in workers.map(troublemaker.attempt, jobs)}
    assert [values[job] for job in ("a", "b", "c", "torch", "refuse")] == ["A", "B", "C", False, Failure("Refused.")]
    assert "crashed (Segmentation fault)" in values["crash"].reason
    assert "KeyError in troublemaker.py" in values["bug"].reason
    assert "Doe" not in values["bug"].reason + capfd.readouterr().err


def test_the_whole_traceback_is_shown_only_on_request(caplog):
    assert "KeyError" in Workers(1).run_here(troublemaker.attempt, "bug").reason
    assert not caplog.text
    with Workers(1, tracebacks=True) as workers:
        list(workers.map(troublemaker.attempt, ["bug", "refuse"]))
    (message,) = caplog.messages
    assert all(part in message for part in ("Traceback", 'troublemaker.py", line', "KeyError: 'Doe^John'"))


def test_a_hang_costs_only_its_job():
    with Workers(1, time_limit_s=2) as workers:
        values = {outcome.job: outcome.value for outcome in workers.map(troublemaker.attempt, ["a", "hang", "b"])}
    assert (values["a"], values["b"]) == ("A", "B")
    assert "stopped after 2 s" in values["hang"].reason


def test_a_worker_that_is_killed_while_idle_costs_nothing():
    with Workers(1) as workers:
        (first,) = workers.map(troublemaker.attempt, ["pid"])
        os.kill(first.value, signal.SIGKILL)
        while workers._pool.active:
            time.sleep(0.05)
        assert [outcome.value for outcome in workers.map(troublemaker.attempt, ["a"])] == ["A"]


def test_stages_that_share_the_workers_hold_only_a_few_jobs_at_a_time():
    jobs, finished = iter(range(-40, 0)), []
    with Workers(2) as workers:
        first = workers.map(abs, jobs, prefetch=2)
        assert length_hint(jobs) == 38
        for outcome in workers.map(str, (outcome.value for outcome in first)):
            finished.append(outcome.value)
            assert 40 - length_hint(jobs) - len(finished) <= 4
    assert sorted(map(int, finished)) == list(range(1, 41))


def test_workers_end_when_their_parent_is_killed(tmp_path):
    code = (
        "import os, sys, pathlib, time, troublemaker; from cspca.system.workers import Workers\n"
        "Workers(1).map(troublemaker.report_and_wait, [path := pathlib.Path(sys.argv[1])], prefetch=1)\n"
        "while not path.exists(): time.sleep(0.02)\n"
        "os.kill(os.getpid(), 9)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # A worker that lived on would hold the pipe open past the time limit.
    ended = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "pid"], env=environment, stdout=subprocess.PIPE, timeout=30
    )
    assert ended.returncode == -9


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", Rank(0, 1)),
        ("RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_LOCALID=0", Rank(3, 4, 1)),
        ("SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_LOCALID=1", Rank(5, 8, 1)),
        ("SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2", Rank(1, 2)),
        ("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=8", Rank(0, 1)),  # a batch script that does not call srun
    ],
)
def test_ranks_come_from_the_launcher(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
    assert Rank.from_environment() == expected


def test_a_rank_beyond_the_count_is_refused(monkeypatch):
    monkeypatch.setattr(os, "environ", {"RANK": "2", "WORLD_SIZE": "2"})
    with pytest.raises(CspcaError, match="do not name a rank"):
        Rank.from_environment()


def test_progress_is_plain_lines_off_a_terminal_and_a_bar_on_one(capsys, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "cspca")
    with progress(2, "Predicting") as advance:
        advance("[red]a: 50%")
    assert (caplog.messages, capsys.readouterr().out) == (["[1/2] [red]a: 50%"], "")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    with progress(2, "Predicting") as advance:
        advance("[red]a: 50%")
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("━", "1/2", "[red]a: 50%"))
    assert len(caplog.messages) == 1


def test_under_torchrun_a_rank_waits_for_the_others(monkeypatch):
    import torch.distributed

    store = torch.distributed.HashStore()
    monkeypatch.setattr(torch.distributed, "rendezvous", lambda *_, **__: iter([(store, 0, 2)]))
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    first = threading.Thread(target=Rank(0, 2).wait_for_others, daemon=True)
    first.start()
    first.join(0.2)
    assert first.is_alive()
    Rank(1, 2).wait_for_others()
    first.join(10)
    assert not first.is_alive()
