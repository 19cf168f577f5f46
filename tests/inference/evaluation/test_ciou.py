import numpy as np
import pytest

from vclcli.inference.evaluation import ciou
from vclcli.inference.evaluation.sound_source_boxes import read_ground_truth


def test_flickr_needs_two_votes(tmp_path):
    box = "<person><bbox><type>object</type><xmin>0</xmin><ymin>0</ymin>"
    box += "<xmax>{}</xmax><ymax>256</ymax></bbox></person>"
    (tmp_path / "7.xml").write_text(f"<annotation>{box.format(64)}{box.format(128)}</annotation>")
    truth, area = read_ground_truth(tmp_path)["7"].consensus_map(), np.zeros((224, 224), bool)
    area[:, 56:168] = True
    assert truth[0, [0, 56, 112]].tolist() == [1, 0.5, 0]
    assert ciou.compute_ciou(area, truth) == pytest.approx(0.5 / (1.5 + 1))
    assert ciou.compute_ciou(ciou.threshold_at_median(np.ones((224, 224))), truth * 0) == 0


def test_the_centre_passes_on_a_box_round_the_whole_frame_as_any_other_half_does():
    assert ciou.compute_ciou(ciou.build_centre_prior_mask(), np.ones((224, 224))) == 0.5
