"""Finds the source of any sound, by tying a frozen sound model to a frozen image model through words."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from vclcli.core.backbones.base import BackboneSpec
from vclcli.core.backbones.clap import ClapEncoder
from vclcli.core.backbones.hf_families import parse_config
from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.core.backbones.patches import PatchEncoder
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.grounding import compute_name_shares
from vclcli.core.precision import disable_autocast
from vclcli.core.views import RgbView
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.base import MIN_USABLE_SAMPLES
from vclcli.data.loading.sampling import IntArray, spread_evenly
from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.methods.base import FeatureExtractor, Method, Run, StepResult
from vclcli.methods.networks import InferenceNetworks, NetworkSpec
from vclcli.methods.study import StudiedSampler, StudyOptions, study_samples
from vclcli.support.errors import require
from vclcli.support.reporting import log

_SOUND_SCALE = 25
_UNUSED_CLIP_SIZE = 16


class GroundOptions(StudyOptions):
    """The recipe keys of the method `ground`."""

    sound_weights: str = Field(
        "hf:laion/clap-htsat-fused",
        description="The sound model, a CLAP: `hf:` and its name on the Hugging Face hub, or its folder.",
    )
    region_weights: str | None = Field(
        "hf:facebook/dinov2-small",
        description="The DINOv2 that tells which patches belong to one object, named in the same way. With "
        "`null`, the model of `weights` does that too, and less well.",
    )
    sound_sources: str | None = Field(
        None,
        description="A YAML file that adds to the built-in list of things that make sounds. It gives each "
        "thing's name a list of descriptions of its sounds.",
    )
    sound_seconds: float = Field(
        5.0, ge=0.5, le=10, description="The length of the audio that is paired with a frame, in seconds."
    )
    prior_strength: float = Field(
        35.0,
        ge=0,
        description="How firmly the sound model keeps its own sense of each name. The L2 penalty on what is "
        "learned is this, divided by the number of studied samples.",
    )


class SoundNamer(nn.Module):
    """Maps CLAP's vectors (N, D) to the probability (N, K) that each of K things makes the sound.

    Attributes:
        descriptions: CLAP's unit vectors (S, D) of the descriptions of sounds.
        owners: Which thing makes each described sound, as rows (S, K) that hold a single 1.
        centre: The mean vector (D,) of the training audio.
        corrections: What training adds to the vectors of each thing's descriptions (K, D).
    """

    descriptions: Tensor
    owners: Tensor
    centre: Tensor

    def __init__(self, num_descriptions: int, num_names: int, width: int) -> None:
        super().__init__()
        self.register_buffer("descriptions", torch.zeros(num_descriptions, width))
        self.register_buffer("owners", torch.zeros(num_descriptions, num_names))
        self.register_buffer("centre", torch.zeros(width))
        self.corrections = nn.Parameter(torch.zeros(num_names, width))

    def forward(self, sounds: Tensor, temperature: float = 1) -> Tensor:
        cosines = sounds @ self.descriptions.T + (sounds - self.centre) @ self.corrections.T @ self.owners.T
        return (_SOUND_SCALE / temperature * cosines).softmax(dim=1) @ self.owners


class GroundNetworks(InferenceNetworks):
    """SigLIP as the encoder, with CLAP, any DINOv2, and the names that join them.

    Their shapes are read from the weights that are about to be loaded, so a run needs no other file.

    Attributes:
        names: SigLIP's unit vectors (K, D) of the names of things.
        configs: The configurations of CLAP and DINOv2, as the bytes of JSON.
    """

    options: GroundOptions
    names: Tensor
    configs: Tensor

    def __init__(self, encoder: ClipEncoder, options: GroundOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        stored = spec.state_dict
        require("configs" in stored, "The method ground starts from pretrained models. Give --weights.")
        for key in ("names", "configs"):
            self.register_buffer(key, torch.zeros_like(stored[key]))
        configs = json.loads(stored["configs"].cpu().numpy().tobytes())
        self.sound = ClapEncoder(configs["sound"], AUDIO_SAMPLE_RATE)
        self.regions = _build_region_encoder(configs["regions"], encoder) if configs["regions"] else None
        self.requires_grad_(False)
        self.namer = SoundNamer(len(stored["namer.owners"]), len(self.names), self.sound.width)


def encode_configs(sound: Mapping[str, Any], regions: str | None) -> Tensor:
    """Returns the value of `GroundNetworks.configs`, from `ClapEncoder`'s and from DINOv2's `hf_config`."""
    text = json.dumps({"sound": sound, "regions": regions})
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def _build_region_encoder(config: str, encoder: ClipEncoder) -> PatchEncoder:
    """Builds DINOv2 at the size at which its patches lie on those of the encoder."""
    assert isinstance(encoder.backbone, HfBackbone)
    size = encoder.backbone.cells_per_side * parse_config(config)["patch_size"]
    return PatchEncoder(RgbView(), HfBackbone(BackboneSpec(1, size, hf_config=config, will_be_loaded=True)))


class _NameShares(nn.Module):
    """Maps frames to the share of each name (N, K). As a module, it can be run at a lower precision."""

    def __init__(self, encoder: ClipEncoder, names: Tensor) -> None:
        super().__init__()
        self.patches = PatchEncoder.from_encoder(encoder)
        self.width = len(names)
        self._names = names

    def forward(self, frames: Tensor) -> Tensor:
        vectors = self.patches(frames)
        with disable_autocast(frames.device):
            return compute_name_shares(vectors, self._names)


class Ground(Method, GroundNetworks):
    """Finds the source of any sound, with a frozen CLAP and a frozen SigLIP that meet in a list of names.

    CLAP says which thing is heard, and SigLIP says at which patches that thing is seen. Both run over the
    footage once, before the first step. A contrastive loss then corrects CLAP's sense of each name, so that
    a sound names what its own frame shows, and not what the others do. This method is vcl's own, and follows
    no paper.
    """

    Options = GroundOptions
    Networks = GroundNetworks
    abilities = frozenset({"video", "localization", "grounding"})
    requires_pretrained = True
    trains_encoder = False
    train_size_overrides: Mapping[str, int] = {"size": _UNUSED_CLIP_SIZE, "read_size": _UNUSED_CLIP_SIZE}
    num_extraction_clips = 1
    studied: Tensor  # The rising indices of the samples that are cached have shape (M,).
    sounds: Tensor  # CLAP's vectors of their audio have shape (M, D).
    shares: Tensor  # The shares of the names in their frames have shape (M, K).

    def __init__(self, encoder: ClipEncoder, options: GroundOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        stored = run.initial_state_dict
        studied = stored["studied"].cpu().numpy() if "studied" in stored else np.zeros(0, np.int64)
        self._set_cache(studied, torch.zeros(len(studied), self.sound.width + len(self.names)))

    def on_train_start(self, extract_features: FeatureExtractor) -> None:
        embed = partial(self._embed, extract_features, _NameShares(self.encoder, self.names))
        features = study_samples(embed, min(self.options.studied, self.run.samples), self.run)
        is_audible = features[:, : self.sound.width].any(dim=1)
        studied = spread_evenly(len(features), self.run.samples)[is_audible.cpu().numpy()]
        require(
            len(studied) >= MIN_USABLE_SAMPLES,
            f"This recipe needs at least {MIN_USABLE_SAMPLES} samples with sound, and the studied ones are "
            "silent. Prepare videos in which something is heard, or raise studied.",
        )
        if len(studied) < len(features):
            log.warning("Training leaves out the silent samples: %d.", len(features) - len(studied))
        self._set_cache(studied, features[is_audible])
        self.namer.centre.copy_(self.sounds.mean(dim=0))

    def step(self, batch: Batch) -> StepResult:
        rows = torch.searchsorted(self.studied, batch.samples)
        with disable_autocast(rows.device):
            logits = (self.shares[rows] @ self.namer(self.sounds[rows]).T).log()
            targets = torch.arange(len(rows), device=rows.device)
            loss = (cross_entropy(logits, targets) + cross_entropy(logits.T, targets)) / 2
        penalty = self.options.prior_strength / len(self.studied) * self.namer.corrections.square().sum()
        return StepResult(loss + penalty, self.sounds[rows])

    def _embed(self, extract: FeatureExtractor, name_shares: _NameShares, samples: IntArray) -> Tensor:
        """Returns each sample's vector of its audio, followed by the shares of the names in its frame."""
        sounds = extract.from_audio(self.sound, samples, self.options.sound_seconds)
        return torch.cat([sounds, extract(name_shares, samples)], dim=1)

    def _set_cache(self, studied: IntArray, features: Tensor) -> None:
        self.register_buffer("studied", torch.tensor(studied, device=features.device))
        self.register_buffer("sounds", features[:, : self.sound.width].clone())
        self.register_buffer("shares", features[:, self.sound.width :].clone())
        self.sampler = StudiedSampler(studied, clips=1)
