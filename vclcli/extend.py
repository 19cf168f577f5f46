"""The names that a part in another package builds on. docs/extending.md shows how to use them."""

from vclcli.core.backbones.base import Backbone, BackboneOutput, BackboneSpec
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.encoders.clip import ClipEncoder, EncoderOutput
from vclcli.core.encoders.memory_bank import MemoryBank
from vclcli.core.encoders.momentum import FeatureQueue, MomentumEncoder
from vclcli.core.losses.base import Loss, masked_mean
from vclcli.core.losses.pairing import Pairing
from vclcli.data.augment.plugins import Augmentation
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.base import ClipIndices, Sampler
from vclcli.methods.base import Method, ParameterGroup, Run, StepResult
from vclcli.methods.options import BankOptions, ClipOptions, ContrastOptions, MomentumOptions
from vclcli.support.settings import Settings

__all__ = [
    "Augmentation",
    "Backbone",
    "BackboneOutput",
    "BackboneSpec",
    "BankOptions",
    "Batch",
    "ClipEncoder",
    "ClipIndices",
    "ClipOptions",
    "ContrastOptions",
    "EncoderOutput",
    "FeatureQueue",
    "Loss",
    "MemoryBank",
    "Method",
    "MomentumEncoder",
    "MomentumOptions",
    "Pairing",
    "ParameterGroup",
    "Run",
    "Sampler",
    "Settings",
    "StagedBackbone",
    "StepResult",
    "masked_mean",
]
