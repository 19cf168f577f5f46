"""`--set` refuses a key exactly where it would change nothing."""

import pytest
import torch

from tests.kit.tracks import make_crossing_boxes, write_rows
from tests.kit.trial import build_tiny_recipe
from vclcli.core.losses import LOSSES
from vclcli.core.losses.pairing import Pairing


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (
            "pretrain byol --set temperature=0.5 --set margin=2",
            "temperature would change nothing, since loss is",
        ),
        ("pretrain simclr --set queue=64", "encoder is end_to_end"),
        ("pretrain moco --set Bank-Momentum=0.1", "encoder is momentum"),
        ("pretrain quick --set projection_width=64", "projection is linear"),
        ("pretrain cvrl --set jitter_chance=0 --set hue=0.1", "jitter_chance is 0"),
        ("pretrain cvrl --set view=flow --set grey_chance=1", "view is flow"),
        ("bench simsiam --set similarity=l2", "loss is simsiam"),
        ("finetune --from-scratch --linear --set learning_rate=1", "takes no steps"),
        ("finetune --from-scratch --linear --set clip_grad_norm=1", "takes no steps"),
        ("finetune --from-scratch --set linear_penalty=1", "--linear"),
    ],
)
def test_a_key_that_the_chosen_parts_do_not_use_is_refused(vcl, data, command, cause):
    vcl(*command.split(), "--data", data).assert_fails(2, cause)


def test_so_are_training_keys_for_frozen_weights_and_offline_keys_online(vcl, data, needs):
    weights = ("--weights", needs("adapt")["weights"], "--set", "image_model=test_resnet")
    vcl("embed", "--data", data, *weights, "--set", "temperature=1").assert_fails(2, "not trained")
    vcl("track", write_rows("a.txt", make_crossing_boxes()), "--set", "join_gap=5").assert_fails(
        2, "--offline"
    )
    vcl("track", "a.txt", "--set", "appearance_weight=1").assert_fails(2, "--learn")


OTHER_VALUES = {
    **{"similarity": "l2", "temperature": 0.7, "margin": 1.9, "mining": "hard", "class_prior": 0.3},
    **{"hardness": 3, "invariance_weight": 2, "variance_weight": 2, "covariance_weight": 2},
    **{"sigreg_weight": 2, "sigreg_directions": 3},
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_reads_just_the_keys_that_it_names(loss):
    vectors = torch.randn(12, 128, generator=torch.Generator().manual_seed(0)) / 2
    pairing = Pairing.within(vectors, torch.arange(12) // 2)

    def value(**changes):
        torch.manual_seed(0)
        return build_tiny_recipe("cvrl", loss=loss, **changes).options.build_loss()(pairing)

    idle = {key for key, other in OTHER_VALUES.items() if value(**{key: other}) == value()}
    assert idle == OTHER_VALUES.keys() & build_tiny_recipe("cvrl", loss=loss).unused_keys().keys()
