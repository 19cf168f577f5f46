"""`--paper`, held against the numbers of the papers and of their authors' code."""

from pathlib import Path

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import vclcli
from tests.kit import videos
from tests.kit.commands import IMAGE_RECIPES, OWN_RECIPES, PRETRAIN_RECIPES
from tests.kit.trial import CPU, build_recipe
from vclcli.core.backbones import BACKBONES
from vclcli.core.backbones.base import BackboneSpec
from vclcli.training.networks import build_encoder
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import resolve_recipe

PAPER_RECIPES = [name for name in (*PRETRAIN_RECIPES, *IMAGE_RECIPES) if name not in OWN_RECIPES]


def clips(backbone, frames, size, **more):
    return {"backbone": backbone, "frames": frames, "size": size, **more}


def images(image_model, size, **more):
    return clips("late_fusion", 1, size, image_model=image_model, **more)


def trained(optimizer, learning_rate, batch_size, **more):
    return {"optimizer": optimizer, "learning_rate": learning_rate, "batch_size": batch_size, **more}


RESNET_50 = images("resnet50", 224)
WU_2018 = RESNET_50 | trained("sgd", 0.03, 256, epochs=200, weight_decay=1e-4)
# Feichtenhofer et al. 2021 take 8 frames with a stride of 8, and warm up for 35 of 200 epochs.
SLOW = clips("slow_r50", 8, 224, fps=30 / 8, clips=2, epochs=200, warmup=35 / 200, brightness=0.6, hue=0.15)
DPC = clips("dpc_2d3d_18", 8 * 5, 128, block_frames=5, context_clips=5, future_clips=3, keep_aggregator=True)
VIDEO_VIT = {"frames": 16, "size": 224, "fps": 30 / 4, "optimizer": "adamw"}
STATED = {
    "instdisc": WU_2018 | {"temperature": 0.07, "negatives": 4096, "schedule": "steps"},
    "local-aggregation": WU_2018 | {"batch_size": 128, "neighbours": 4096, "clusters": 30_000},
    "moco-image": WU_2018 | {"temperature": 0.2, "momentum": 0.999, "queue": 65_536, "schedule": "cosine"},
    "pcl": WU_2018 | {"momentum": 0.999, "queue": 16_384, "clusterings": 3, "cluster_after": 20 / 200},
    "cmc": WU_2018 | {"epochs": 240, "negatives": 16_384, "view": "lightness", "second_view": "chroma"},
    "pirl": RESNET_50 | trained("sgd", 0.12, 1024, epochs=800, negatives=32_000, jigsaw_weight=0.5),
    "seco": RESNET_50 | trained("sgd", 0.2, 512, epochs=400, queue=131_072, temperature=0.1),
    "simclr-image": RESNET_50 | trained("lars", 0.3 * 4096 / 256, 4096, temperature=0.1),
    "simsiam": RESNET_50 | trained("sgd", 0.05 * 512 / 256, 512, predictor_width=512, projection_size=2048),
    "vicreg": RESNET_50 | trained("lars", 0.2 * 2048 / 256, 2048, projection_size=8192, variance_weight=25),
    "swav-image": RESNET_50 | {"prototypes": 3000, "queue": 3840, "batch_size": 256},
    "moco": SLOW | trained("sgd", 0.4, 512, momentum=0.994, queue=65_536, temperature=0.1),
    "simclr": SLOW | trained("lars", 4.8, 512, temperature=0.1),
    "byol": SLOW | trained("lars", 4.8, 512, momentum=0.996, projection_size=256, predictor_width=4096),
    "swav": SLOW | {"prototypes": 1000, "optimizer": "lars", "batch_size": 512},
    "cvrl": clips("cvrl_r3d_50", 16, 224, sampler="gap") | trained("sgd", 0.32, 1024, epochs=800),
    "dpc": DPC | trained("adam", 1e-3, 128, pooling="rectified_conv_gru"),
    "memdpc": DPC | trained("adam", 1e-3, 128, memory_slots=1024),
    "coclr": clips("s3d", 32, 128, temperature=0.07, momentum=0.999, queue=2048, restart_schedule=True),
    "vicc": clips("s3d", 32, 128, prototypes=300, queue=1920, frozen_epochs=100, restart_schedule=True),
    "slic": clips("slic_r3d_18", 16, 128) | trained("sgd", 0.1, 32, optimizer_momentum=0.5),
    "tclr": clips("tclr_r3d_18", 16, 112, segments=4, shared_head=True) | trained("adam", 1e-3, 40),
    "speednet": clips("s3d", 16, 224, pooling="spatial_max"),
    "cpc": images("resnetv2_101", 256) | trained("adam", 2e-4, 32 * 16),
    "multitask": images("resnetv2_101", 256, optimizer="rmsprop"),
    "dim": {"size": 64, "loss": "jsd", "projection_size": 2048},
    "tcn": images("inception_v3", 299, projection_size=32, positive_seconds=0.2, margin=0.2),
    "wang-gupta": images("vgg16_bn", 227, projection_size=1024) | trained("sgd", 1e-3, 100),
    "avc": images("vgg13_bn", 224, sound_seconds=1) | trained("adam", 1e-4, 256),
    "lvs": clips("lvs_resnet", 1, 224, positive_threshold=0.65, negative_threshold=0.4, softness=0.03),
    "ez-vsl": images("resnet18", 224, temperature=0.03) | trained("adam", 1e-4, 128),
    "mil-nce": clips("s3d", 32, 200, fps=10, bag=5) | trained("adam", 1e-3, 8192),
    "mmv": clips("s3d", 32, 200, fps=10, coarse_size=256) | trained("adam", 2e-3, 4096),
    "videomae": VIDEO_VIT
    | trained("adamw", 1.5e-4 * 2048 / 256, 2048, backbone="vit_base", mask_ratio=0.9, predictor_layers=4),
    "vjepa": VIDEO_VIT
    | trained(
        "adamw", 6.25e-4, 3072, backbone="vit_large", steps=90_000, momentum=0.998, predictor_layers=12
    ),
    "levjepa": VIDEO_VIT | {"backbone": "causal_vit_base", "drop_ratio": 0.95, "sigreg_weight": 0.02},
}

# A network's frames and size, its parameters without a classifier, and its billions of multiply-adds.
# The papers round their counts. Those of image models and S3D are torchvision's and timm's.
PUBLISHED_NETWORKS = {
    "slow_r50": (8, 224, 31.8e6, 41.7),
    "cvrl_r3d_50": (16, 224, 31.7e6, 45.8),
    "vit_base": (16, 224, 87e6, 180),
    "vit_large": (16, 224, 305e6, 597),
    "s3d": (16, 224, 8_320_048 - 400 * 1025, 17.98),
    "resnet18": (1, 224, 11_689_512 - 1000 * 513, 1.81),
    "resnet50": (1, 224, 25_557_032 - 1000 * 2049, 4.09),
    "resnetv2_101": (1, 224, 44.54e6 - 1000 * 2049, 7.83),
    "inception_v3": (1, 299, 23.83e6 - 1000 * 2049, 5.73),
    "vgg13_bn": (1, 224, 133_053_736 - 1000 * 4097, 11.31),
    "vgg16_bn": (1, 224, 138_365_992 - 1000 * 4097, 15.47),
}
R3D_18 = 33_371_472 - 400 * 513
# No operations are published for these. Their parameters are counted from the layers in the authors' code,
# and the last feature map stands for the strides.
AUTHORS_NETWORKS = {
    "dpc_2d3d_18": (5, 128, 9536 + 147_968 + 525_568 + 6_228_480 + 7_145_984, (2, 4, 4)),
    "tclr_r3d_18": (16, 112, R3D_18, (4, 7, 7)),
    "slic_r3d_18": (16, 128, R3D_18 + 64 * 3 * (7 - 3) * 7 * 7, (2, 8, 8)),
    "lvs_resnet": (1, 224, 11_689_512 - 1000 * 513, (1, 14, 14)),
    "causal_vit_base": (16, 224, 12 * (12 * 768**2 + 13 * 768) + 3 * 16**2 * 768, (16, 14, 14)),
}


def measure_network(name, frames, size):
    """Returns the parameters, the billions of multiply-adds for one clip, and the grid of tokens."""
    backbone, image_model = (name, "resnet18") if name in BACKBONES else ("late_fusion", name)
    with torch.device("meta"):
        network = BACKBONES[backbone](BackboneSpec(frames, size, image_model)).eval()
        with FlopCounterMode(display=False) as counter:
            grid = network.forward_features(torch.zeros(1, 3, frames, size, size)).grid
    return sum(each.numel() for each in network.parameters()), counter.get_total_flops() / 2e9, grid


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_a_recipe_has_its_papers_numbers_and_a_network_that_is_checked(name):
    settings = build_recipe(name, paper=True).to_dict()
    assert {key: settings[key] for key in STATED[name]} == pytest.approx(STATED[name])
    assert not settings["whiten"]
    network = settings["image_model" if settings["backbone"] == "late_fusion" else "backbone"]
    assert (
        network in PUBLISHED_NETWORKS | AUTHORS_NETWORKS or name == "dim"
    )  # Its entry says that it departs.


@pytest.mark.parametrize("name", PUBLISHED_NETWORKS)
def test_a_network_has_its_published_parameters_and_operations(name):
    frames, size, parameters, operations = PUBLISHED_NETWORKS[name]
    measured = measure_network(name, frames, size)
    assert measured[0] == pytest.approx(parameters, rel=0.01)
    assert measured[1] == pytest.approx(operations, rel=0.015)


@pytest.mark.parametrize("name", AUTHORS_NETWORKS)
def test_a_network_has_the_parameters_and_the_feature_map_of_its_authors(name):
    frames, size, parameters, grid = AUTHORS_NETWORKS[name]
    measured = measure_network(name, frames, size)
    assert (measured[0], measured[2]) == (pytest.approx(parameters, rel=1e-3), grid)


@pytest.mark.parametrize("name", [name for name in PAPER_RECIPES if name not in IMAGE_RECIPES])
def test_no_setting_for_the_cpu_reaches_the_paper_recipe(name):
    lines = find_recipe(name).values()
    paper_lines = {key: value for key, value in lines.items() if key.startswith("paper.")}
    bare = {key: lines[key] for key in ("format", "method", "weights") if key in lines} | paper_lines
    assert build_recipe(name, paper=True) == resolve_recipe(name, bare, name, {"paper": True})


@pytest.mark.parametrize(("header", "hue"), [("format: 2", 0.2), ("format: 1", 0.03), ("", 0.03)])
def test_paper_lines_replace_the_others_but_lie_over_those_of_a_released_recipe(header, hue):
    Path("mine.yaml").write_text(f"{header}\nhue: 0.03\nseed: 7\nsteps: 5\npaper.size: 64\npaper.epochs: 3\n")
    settings = build_recipe("mine.yaml", paper=True).to_dict()
    assert [settings[key] for key in ("hue", "seed", "size", "steps", "epochs")] == [hue, 7, 64, None, 3]


def test_a_store_that_is_too_small_is_refused_with_the_command_that_mends_it(vcl):
    for number in range(2):
        videos.write_video(Path(f"videos/{number}.mp4"), videos.make_blob_frames(number))
    vclcli.prepare("videos", "data", size=32)
    words = ("pretrain", "dim", "--paper", "--data", "data", "--steps", 1)
    refused = vcl(*words)
    refused.assert_fails(2, "vcl prepare", "--size")
    command = " ".join(refused.stderr.split()).partition("`vcl ")[2].partition("`")[0]
    assert vcl(*command.split()).exit_code == 0
    assert vcl(*words).exit_code == 0


def test_the_papers_dpc_trains_the_gru_that_it_delivers(twenty):
    small = {"paper": True, "size": 32, "read_size": 32, "batch_size": 2, "device": str(CPU)}
    small |= {"context_clips": 1, "future_clips": 1, "frames": 10}
    result = vclcli.pretrain("dpc", twenty, settings=small, steps=1)
    trained_pooling, untrained = (
        torch.cat([each.flatten() for each in encoder.pooling.parameters()])
        for encoder in (vclcli.load(result.run).encoder, build_encoder(build_recipe("dpc", **small).run, CPU))
    )
    assert not torch.equal(trained_pooling, untrained)
