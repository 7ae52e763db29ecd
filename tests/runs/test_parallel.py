import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import bayesform as bf
from bayesform.runs.directory import OutputDirectory
from bayesform.utils import local_pool
from bayesform.utils.parallel import run_jobs
from tests.runs import jobs


@pytest.fixture
def immediate_workers(monkeypatch):
    monkeypatch.setattr(local_pool, "WORKER_STARTUP_SECONDS", 0)


def run_synchronized_jobs(directory, *actions):
    return run_jobs(jobs.wait_for_worker, [(directory, os.getpid(), action) for action in actions], cores=2)


@pytest.mark.parametrize(("cores", "count", "cores_per_job"), [(8, 2, 4), (8, 3, 2), (2, 9, 1), (3, 1, 3)])
def test_jobs_share_the_cores(cores, count, cores_per_job):
    assert run_jobs(jobs.get_core_count, range(count), cores=cores) == [cores_per_job] * count


def test_a_worker_takes_part_and_failures_keep_their_positions(tmp_path, immediate_workers):
    caller_pid, failed, last = run_synchronized_jobs(tmp_path, "", "fail", "")
    assert caller_pid == os.getpid() and isinstance(failed, ValueError) and isinstance(last, int)


def test_a_dying_worker_costs_one_job(tmp_path, immediate_workers):
    first, lost, last = run_synchronized_jobs(tmp_path, "", "die", "")
    assert isinstance(first, int) and isinstance(last, int) and "worker process died" in str(lost)


def test_ctrl_c_ends_the_workers(tmp_path, immediate_workers):
    with pytest.raises(KeyboardInterrupt):
        run_synchronized_jobs(tmp_path, "interrupt", "interrupt")
    (worker,) = tmp_path.iterdir()
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker.name), 0)


def test_jobs_that_cannot_be_sent_run_here(immediate_workers):
    lock = threading.Lock()
    assert run_jobs(lambda job: lock and (time.sleep(0.3) or -job), range(4), cores=2) == [0, -1, -2, -3]


def build_segmented_run(rows, count):
    rows = rows.loc[np.resize(rows.index, 40 * count)]
    return {"target": "y ~ x", "data": rows.assign(part=np.arange(len(rows)) // 40), "by": "part", "seed": 1}


def assert_same(first, second):
    assert list(first) == list(second) and not first.failures
    assert all(fit.idata.identical(second[name].idata) for name, fit in first.items())


def test_workers_draw_what_one_core_does(rows, immediate_workers):
    assert_same(
        bf.run(**build_segmented_run(rows, 4), cores=2), bf.run(**build_segmented_run(rows, 4), cores=1)
    )


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, on loopback alone."""
    from distributed import Client

    processes, file = [], tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", file]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes.append(subprocess.Popen(command, cwd=tmp_path, **quiet))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_draws_what_this_machine_does(rows, cluster, tmp_path, monkeypatch):
    (client, workers), save, unfinished = cluster, OutputDirectory.save, []
    address = client.scheduler.address

    def kill_a_worker_at_the_first_result(directory, name, fit):
        if not unfinished:
            unfinished.append(sum(map(len, client.processing().values())))
            workers[0].kill()
        save(directory, name, fit)

    monkeypatch.setattr(OutputDirectory, "save", kill_a_worker_at_the_first_result)
    remote = bf.run(**build_segmented_run(rows, 24), scheduler=address, out=tmp_path / "out")
    assert unfinished[0] > 0 and workers[0].poll() is not None
    assert_same(remote, bf.run(**build_segmented_run(rows, 24), cores=1))
    assert len(list((tmp_path / "out/fits").iterdir())) == 24
    assert isinstance(run_jobs(int, ["1", "x"], scheduler=address)[1], ValueError)


def test_a_cluster_without_workers_stops_after_the_timeout(cluster, monkeypatch, capsys):
    client, workers = cluster
    monkeypatch.setenv("BAYESFORM_WORKER_TIMEOUT", "0.1")

    def kill_workers(index, result):
        for worker in workers:
            worker.kill()

    results = run_jobs(time.sleep, [0, 600], scheduler=client.scheduler.address, on_result=kill_workers)
    assert results[0] is None
    assert isinstance(results[1], bf.SamplingError) and "no workers for 0.1 s" in str(results[1])
    assert "The cluster has no workers" in capsys.readouterr().err


def test_a_bad_scheduler_address_is_one_message():
    with pytest.raises(bf.BayesformError, match="Cannot reach a Dask scheduler"):
        run_jobs(int, [1], scheduler="unknown-scheme://127.0.0.1")
