"""Methods that learn sound source localisation: where in a frame its audio comes from."""

from typing import Any, ClassVar

import torch
from pydantic import Field, ValidationInfo, field_validator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, logsigmoid, normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.precision import disable_autocast
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.paired import MultimodalSampler
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.cross_modal import (
    AudioOptions,
    CrossModalNetworks,
    Modality,
    prepend_batch_norm,
    zero_loss,
)
from vclcli.methods.networks import NetworkSpec
from vclcli.methods.options import Width
from vclcli.methods.requirements import require_parameter_free_pooling
from vclcli.support.errors import require


class LocalizerOptions(AudioOptions):
    """The recipe keys of `ez_vsl`, which `lvs` extends."""

    projection_size: Width = Field(128, description="The dimension of the joint space of video and audio.")
    temperature: float = Field(
        0.07, gt=0, description="The softmax temperature, by which cosine similarities are divided."
    )
    dropout: float = Field(
        0.0, ge=0, lt=1, description="The dropout probability on the video backbone's feature map."
    )
    frozen: bool | None = Field(
        None,
        description="Whether the video encoder is frozen. By default it is frozen if it starts from existing "
        "weights.",
    )


class LvsOptions(LocalizerOptions):
    """The recipe keys of `lvs`."""

    positive_threshold: float = Field(
        0.65,
        ge=-1,
        le=1,
        description="The cosine similarity with the audio above which a location is part of the positive.",
    )
    negative_threshold: float = Field(
        0.4,
        ge=-1,
        le=1,
        validate_default=True,
        description="The cosine similarity with the audio below which a location is part of the hard "
        "negative.",
    )
    softness: float = Field(
        0.03, gt=0, description="The temperature of the sigmoid that makes both thresholds soft."
    )

    @field_validator("negative_threshold")
    @classmethod
    def _check_below_positive_threshold(cls, threshold: float, info: ValidationInfo) -> float:
        if threshold > info.data.get("positive_threshold", 1):
            raise ValueError("it must not be above positive_threshold")
        return threshold


class LocalizerNetworks(CrossModalNetworks):
    """Networks that embed audio, and every cell of a frame's feature map, as unit vectors in one space."""

    def __init__(self, encoder: ClipEncoder, options: LocalizerOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.sound = options.build_audio_encoder()
        self.heads = nn.ModuleDict()
        for modality, width in (("video", encoder.width), ("audio", self.sound.width)):
            linear = nn.Linear(width, options.projection_size, bias=False)
            self.heads[modality] = prepend_batch_norm(width, linear)

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        return [("video", "audio")]

    def project(self, features: Tensor, modality: Modality, other: Modality) -> Tensor:
        return normalize(super().project(features, modality, other).float(), dim=1)

    def project_feature_map(self, last_map: Tensor) -> Tensor:
        """Maps the backbone's last feature map (N, C, t, h, w) to unit vectors (N, h, w, D)."""
        require(
            last_map.shape[3:].numel() > 1,
            "This backbone gives one vector for a whole picture, so it cannot say where. Choose a "
            "convolutional one, with a larger size.",
        )
        cells = dropout(last_map.mean(dim=2), self.options.dropout, self.training).permute(0, 2, 3, 1)
        projected = self.project(cells.flatten(0, 2), "video", "audio")
        return torch.unflatten(projected, 0, cells.shape[:3])


class Localizer(Method, LocalizerNetworks):
    """The base of methods that compare audio with every location of a frame, by cosine similarity."""

    Networks = LocalizerNetworks
    abilities = frozenset({"video", "audio", "localization"})
    pretrained_defaults: ClassVar[dict[str, Any]] = {
        "frames": 1,
        "size": 224,
        "read_size": 224,
        "batch_size": 32,
        "learning_rate": 0.002,
    }

    def __init__(self, encoder: ClipEncoder, options: LocalizerOptions, run: Run) -> None:
        require_parameter_free_pooling(encoder)
        super().__init__(encoder, options, run)
        self.sampler = MultimodalSampler(options.sound_seconds, 0)
        self.freeze_backbone = run.pretrained if options.frozen is None else options.frozen
        encoder.requires_grad_(not self.freeze_backbone)

    def step(self, batch: Batch) -> StepResult:
        self.encoder.backbone.train(not self.freeze_backbone)
        encoded = self.encoder.encode(batch.flat_clips, [-1])
        if batch.audio is None or len(batch.audio.batch_indices) < 2:
            return StepResult(zero_loss(encoded.pooled), encoded.pooled)
        cells = self.project_feature_map(encoded.maps[-1])[batch.audio.batch_indices].flatten(1, 2)
        audio = self.project(self.sound(batch.audio.waveforms), "audio", "video")
        with disable_autocast(audio.device):
            cosines = torch.einsum("ipd,jd->ijp", cells, audio)
            return StepResult(self.compute_loss(cosines), encoded.pooled, audio)

    def compute_loss(self, cosines: Tensor) -> Tensor:
        """Returns the loss, from the cosine (B, B, P) of frame i with audio j at each of P locations."""
        raise NotImplementedError


class Lvs(Localizer):
    """Localizing Visual Sounds the Hard Way (Chen et al. 2021).

    The locations whose similarity with the audio is above one threshold form the positive. Those of the same
    frame that are below another form a hard negative, and those in between are ignored.

    Paper: <https://arxiv.org/abs/2104.02691>

    Departures: both encoders end in a linear projection. With `--paper`, the audio's ResNet keeps its last
    stride, and the length is vcl's.
    """

    Options = LvsOptions
    options: LvsOptions

    def compute_loss(self, cosines: Tensor) -> Tensor:
        options = self.options
        own_cosines = cosines.diagonal().T
        hard_negatives = self._soft_masked_mean(own_cosines, options.negative_threshold - own_cosines)
        pair_scores = self._soft_masked_mean(cosines, cosines - options.positive_threshold)
        logits = torch.cat([pair_scores, hard_negatives[:, None]], dim=1)
        targets = torch.arange(len(logits), device=logits.device)
        return cross_entropy(logits / options.temperature, targets)

    def _soft_masked_mean(self, cosines: Tensor, margins: Tensor) -> Tensor:
        """Averages over the last axis, weighting each location by the sigmoid of its margin."""
        # The weights are normalised in log space, because at first they are all too small for float32.
        weights = logsigmoid(margins / self.options.softness).softmax(dim=-1)
        return (weights * cosines).sum(dim=-1)


class EzVsl(Localizer):
    """EZ-VSL (Mo and Morgado 2022): audio must match some location of its own frame, and none of the others.

    Paper: <https://arxiv.org/abs/2203.09324>

    Departures: the map is not blended with an object prior, which would also mark silent objects. The paper
    starts from ImageNet's weights, which `--paper` does only with `--weights resnet18.tv_in1k`.
    """

    Options = LocalizerOptions

    def compute_loss(self, cosines: Tensor) -> Tensor:
        logits = cosines.amax(dim=-1) / self.options.temperature
        targets = torch.arange(len(logits), device=logits.device)
        return cross_entropy(logits, targets) + cross_entropy(logits.T, targets)
