import numpy as np
import torch

from vclcli.inference.sums import SampleSums


def test_rows_are_summed_by_sample_across_fetches(monkeypatch):
    monkeypatch.setattr("vclcli.inference.sums._MAX_PENDING_VALUES", 3)
    sums = SampleSums(3, 1)
    for indices, values in (([0, 0], [1, 2]), ([0, 2], [4, 8]), ([2], [16])):
        sums.add(np.array(indices), torch.tensor(values).float()[:, None])
    assert sums.fetch().ravel().tolist() == [7, 0, 24]


def test_adding_reads_nothing_from_the_device():
    sums = SampleSums(2, 512)
    for _ in range(100):
        sums.add(np.zeros(64, int), torch.empty(64, 512, device="meta"))  # Reading these would raise.
    assert len(sums._rows) == 100
