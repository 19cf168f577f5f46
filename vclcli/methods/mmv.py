"""Methods that contrast video with its audio and its text: AVC, MIL-NCE, and MMV, which does both."""

from collections.abc import Iterable
from itertools import combinations
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.core.transfer import to_device
from vclcli.data.loading.batches import AudioBatch, Batch, TextBatch
from vclcli.data.loading.samplers.paired import MultimodalSampler
from vclcli.data.store.samples import Sample
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.cross_modal import (
    AudioOptions,
    CrossModalNetworks,
    Modality,
    TextOptions,
    prepend_batch_norm,
    zero_loss,
)
from vclcli.methods.networks import NetworkSpec
from vclcli.methods.options import ContrastOptions, NonNegative, Width
from vclcli.methods.parts import INSTALLED_LOSSES
from vclcli.support.settings import one_of


class AvcOptions(AudioOptions, ContrastOptions):
    """The recipe keys of `avc`."""


class AvcNetworks(CrossModalNetworks):
    """A video encoder and an audio encoder, each with a head into their joint space."""

    def __init__(self, encoder: ClipEncoder, options: AvcOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.sound = options.build_audio_encoder()
        self.heads = nn.ModuleDict()
        self.heads["video"] = _build_head(options, encoder.width)
        self.heads["audio"] = _build_head(options, self.sound.width)

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        return [("video", "audio")]


class Avc(Method, AvcNetworks):
    """Audio-visual correspondence (Arandjelovic and Zisserman 2017): a clip is matched with its own audio.

    Paper: <https://arxiv.org/abs/1705.08168>

    Departures: the loss is InfoNCE over the batch, in both directions, in place of a binary classifier. With
    `--paper`, both networks are VGG-13, which has a fifth stage that the paper's lack.
    """

    Options = AvcOptions
    Networks = AvcNetworks
    abilities = frozenset({"video", "audio"})

    def __init__(self, encoder: ClipEncoder, options: AvcOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = MultimodalSampler(options.sound_seconds, 0)
        self.loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        pooled = self.encoder.encode(batch.flat_clips).pooled
        video = self.project(pooled, "video", "audio")
        return StepResult(_compute_audio_loss(self, self.loss, video, batch.audio), pooled, video)


class MilNceOptions(TextOptions, ContrastOptions):
    """The recipe keys of `mil_nce`."""


class MilNceNetworks(CrossModalNetworks):
    """A video encoder and a text encoder, each with a head into their joint space."""

    def __init__(self, encoder: ClipEncoder, options: MilNceOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.text = options.build_text_encoder(spec.state_dict)
        self.heads = nn.ModuleDict()
        self.heads["video"] = _build_head(options, encoder.width)
        self.heads["text"] = _build_head(options, self.text.width)

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        return [("video", "text")]


class MilNce(Method, MilNceNetworks):
    """MIL-NCE (Miech et al. 2020): a clip is matched with a bag of the narrations nearest to it in time.

    Any one sentence of the bag may be the one that describes the clip.

    Paper: <https://arxiv.org/abs/1912.06430>

    Departures: the word embeddings are learned, where the paper takes word2vec's. A sentence of a clip's own
    bag is not a negative when it also occurs in another bag. With `--paper`, S3D has no gating, and the times
    at which the learning rate drops are vcl's.
    """

    Options = MilNceOptions
    Networks = MilNceNetworks
    abilities = frozenset({"video", "text"})

    def __init__(self, encoder: ClipEncoder, options: MilNceOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = MultimodalSampler(0, options.bag)
        self.loss = options.build_loss()

    @classmethod
    def list_training_words(cls, options: MilNceOptions, samples: Iterable[Sample]) -> list[str] | None:
        return options.list_training_words(samples)

    def step(self, batch: Batch) -> StepResult:
        pooled = self.encoder.encode(batch.flat_clips).pooled
        video = self.project(pooled, "video", "text")
        return StepResult(_compute_text_loss(self, self.loss, video, batch.texts), pooled, video)


class MmvOptions(AudioOptions, TextOptions, ContrastOptions):
    """The recipe keys of `mmv`."""

    spaces: Annotated[str, one_of(("shared", "disjoint", "fine_coarse"))] = Field(
        "fine_coarse",
        description="The embedding spaces. `shared` is one for all three modalities. `disjoint` is one for "
        "video with audio and another for video with text. `fine_coarse` projects the space of video and "
        "audio into a smaller one that also holds text.",
    )
    coarse_size: Width = Field(
        64, description="The dimension of the space that holds text, unless `spaces` is `shared`."
    )
    text_loss: Annotated[str, one_of(INSTALLED_LOSSES)] = Field(
        "mil_nce", description="The loss between video and text. `loss` is the one between video and audio."
    )
    text_weight: NonNegative = Field(
        1.0, description="The weight of the video-text loss, relative to the video-audio loss."
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        if self.spaces == "shared":
            return unused | {"coarse_size": "spaces is shared"}
        return unused

    def loss_keys(self) -> set[str]:
        return super().loss_keys() | set(INSTALLED_LOSSES[self.text_loss].recipe_keys)

    def for_text_space(self) -> "MmvOptions":
        """Returns these options with the dimension and the loss of the space that holds text."""
        size = self.projection_size if self.spaces == "shared" else self.coarse_size
        return self.model_copy(update={"projection_size": size, "loss": self.text_loss})


class MmvNetworks(CrossModalNetworks):
    """Video, audio and text encoders, with heads into the spaces that the key `spaces` chooses."""

    options: MmvOptions

    def __init__(self, encoder: ClipEncoder, options: MmvOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        text_options = options.for_text_space()
        self.sound = options.build_audio_encoder()
        self.text = options.build_text_encoder(spec.state_dict)
        self.heads = nn.ModuleDict()
        self.heads["video"] = _build_head(options, encoder.width)
        self.heads["audio"] = _build_head(options, self.sound.width)
        self.heads["text"] = _build_head(text_options, self.text.width)
        if options.spaces == "disjoint":
            self.heads["video_for_text"] = _build_head(text_options, encoder.width)
        self.coarsen: nn.Linear | None = None
        if options.spaces == "fine_coarse":
            self.coarsen = nn.Linear(options.projection_size, text_options.projection_size)

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        # The training set may have lacked a modality. The batch norm of its head has then seen no batch.
        modalities: tuple[Modality, ...] = ("video", "audio", "text")
        learned = [name for name in modalities if self.get_buffer(f"heads.{name}.0.num_batches_tracked") > 0]
        pairs = list(combinations(learned, 2))
        if self.options.spaces == "disjoint":
            return [pair for pair in pairs if "video" in pair]
        return pairs

    def projection_layers(self, modality: Modality, other: Modality) -> list[nn.Module]:
        if other == "text" and self.options.spaces == "disjoint":
            return [self.heads["video_for_text"]]
        if other == "text" and self.coarsen is not None:
            return [self.heads[modality], self.coarsen]
        return [self.heads[modality]]


class Mmv(Method, MmvNetworks):
    """Multimodal versatile networks (Alayrac et al. 2020): video is contrasted with audio and with text.

    No loss compares audio with text, and a clip that lacks a modality is left out of that modality's loss.

    Paper: <https://arxiv.org/abs/2006.16228>

    Departures: those of `avc` and `mil-nce` apply, and every head is of the kind that the recipe names. With
    `--paper`, the two losses have equal weights, and no noise is added to the audio.
    """

    Options = MmvOptions
    Networks = MmvNetworks
    abilities = frozenset({"video", "audio", "text"})
    options: MmvOptions

    def __init__(self, encoder: ClipEncoder, options: MmvOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = MultimodalSampler(options.sound_seconds, options.bag)
        self.loss = options.build_loss()
        self.text_loss = options.for_text_space().build_loss()

    @classmethod
    def list_training_words(cls, options: MmvOptions, samples: Iterable[Sample]) -> list[str] | None:
        return options.list_training_words(samples)

    def step(self, batch: Batch) -> StepResult:
        pooled = self.encoder.encode(batch.flat_clips).pooled
        video_for_audio = self.project(pooled, "video", "audio")
        video_for_text = self.project(pooled, "video", "text")
        audio_loss = _compute_audio_loss(self, self.loss, video_for_audio, batch.audio)
        text_loss = _compute_text_loss(self, self.text_loss, video_for_text, batch.texts)
        loss = audio_loss + self.options.text_weight * text_loss
        metrics = {"audio_loss": audio_loss.detach(), "text_loss": text_loss.detach()}
        return StepResult(loss, pooled, video_for_audio, metrics)


def _build_head(options: ContrastOptions, width: int) -> nn.Module:
    return prepend_batch_norm(width, options.build_head(width))


def _compute_audio_loss(
    networks: CrossModalNetworks, loss: nn.Module, video: Tensor, audio_batch: AudioBatch | None
) -> Tensor:
    """Returns the symmetric loss between the video embeddings (B, D) that have audio, and that audio."""
    if audio_batch is None or len(audio_batch.batch_indices) < 2:
        return zero_loss(video)
    rows = audio_batch.batch_indices
    video = video[rows]
    audio = networks.project(networks.sound(audio_batch.waveforms), "audio", "video")
    video_to_audio: Tensor = loss(Pairing.across(video, rows, audio, rows))
    audio_to_video: Tensor = loss(Pairing.across(audio, rows, video, rows))
    return (video_to_audio + audio_to_video) / 2


def _compute_text_loss(
    networks: CrossModalNetworks, loss: nn.Module, video: Tensor, text_batch: TextBatch | None
) -> Tensor:
    """Returns the loss between the video embeddings (B, D) and their bags of sentences."""
    if text_batch is None or len(text_batch.sentences) < 2:
        return zero_loss(video)
    sentences = text_batch.sentences
    text = networks.project(networks.text(sentences), "text", "video")
    video_rows = torch.arange(len(video), device=video.device)
    positive = Pairing.across(video, video_rows, text, text_batch.batch_indices).positive

    # A copy of one of a clip's own sentences is not a negative, and a clip without text has no negatives.
    id_of_sentence = {sentence: index for index, sentence in enumerate(sentences)}
    sentence_ids = to_device(torch.tensor([id_of_sentence[sentence] for sentence in sentences]), video.device)
    is_same_sentence = sentence_ids[:, None] == sentence_ids
    is_own_sentence = positive.float() @ is_same_sentence.float() > 0
    negative = ~is_own_sentence & positive.any(dim=1, keepdim=True)

    text_loss: Tensor = loss(Pairing.marked(video, text, positive, negative))
    return text_loss
