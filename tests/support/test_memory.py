from types import SimpleNamespace

import pytest

from vclcli.support import memory

SLURM_JOB = {
    "own": "0::/slurm/job_7/step_0\n",
    "slurm/job_7/memory.max": "800\n",
    "slurm/job_7/memory.stat": "anon 250\nfile 500\nshmem 50\n",
    "slurm/job_7/step_0/memory.max": "max\n",
}
OLD_CONTAINER = {
    "own": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
    "memory/memory.limit_in_bytes": "800\n",
    "memory/memory.stat": "total_cache 500\ntotal_rss 300\n",
}


@pytest.mark.parametrize(
    ("files", "total", "free"),
    [({}, 9000, 4000), ({"own": "0::/\n"}, 9000, 4000), (SLURM_JOB, 800, 500), (OLD_CONTAINER, 800, 500)],
)
def test_the_limit_of_a_job_or_a_container_counts(monkeypatch, tmp_path, files, total, free):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=9000, available=4000))
    assert (memory.total_memory_bytes(), memory.free_memory_bytes()) == (total, free)
