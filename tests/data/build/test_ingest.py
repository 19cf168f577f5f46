import pytest

from vclcli.data.build.ingest import share_cores


@pytest.mark.parametrize(
    ("sizes", "cores", "threads"),
    [
        ([100], 8, [8]),
        ([100], 64, [16]),
        ([100, 100], 1, [1, 1]),
        ([10] * 6, 2, [1, 1, 1, 2, 2, 2]),
        ([1000] + [1] * 5, 2, [2, 1, 1, 2, 2, 2]),
        ([0, 0], 4, [1, 1]),
    ],
)
def test_files_get_more_threads_as_the_work_that_is_left_shrinks(sizes, cores, threads):
    assert share_cores(sizes, cores) == threads
