"""The recipe keys and networks that the methods which learn from audio or text have in common."""

from collections.abc import Iterable, Mapping
from typing import Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from vclcli.core.backbones.audio import AudioEncoder
from vclcli.core.backbones.image_models import list_image_models
from vclcli.core.backbones.text import SentenceEncoder, WordEncoder, split_words
from vclcli.data.store.samples import Sample
from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.methods.networks import InferenceNetworks
from vclcli.support.errors import UsageError, VclError, first_line
from vclcli.support.files import absolute_path
from vclcli.support.settings import Fraction, Settings

Modality = Literal["video", "audio", "text"]


class AudioOptions(Settings):
    """The recipe keys of the audio encoder."""

    sound_model: str = Field(
        "small",
        description="The network that reads the spectrogram: `small`, or the name of a convolutional timm "
        "model such as `resnet18`.",
    )
    sound_seconds: float = Field(
        2.0, ge=0.1, le=60, description="The length of the audio that is paired with a clip, in seconds."
    )
    mel_bands: int = Field(
        64,
        ge=0,
        le=256,
        description="The number of mel bands in the spectrogram. With 0, its frequency axis is linear.",
    )
    pitch_shift: Fraction = Field(
        0.02,
        description="The largest random shift of the spectrogram along its frequency axis in training, as a "
        "fraction of that axis.",
    )
    sound_mask: Fraction = Field(
        0.2,
        description="The largest fraction of the time axis, and of the frequency axis, that SpecAugment "
        "masks in training.",
    )

    @field_validator("sound_model")
    @classmethod
    def _check_sound_model(cls, name: str) -> str:
        if name.lower() != "small" and name.lower() not in list_image_models():
            raise ValueError("it must be small, or a name from timm.list_models(), such as resnet18")
        return name.lower()

    def build_audio_encoder(self) -> AudioEncoder:
        """Builds the audio encoder that these keys describe."""
        try:
            return AudioEncoder(
                self.sound_model, self.mel_bands, AUDIO_SAMPLE_RATE, self.pitch_shift, self.sound_mask
            )
        except (RuntimeError, AssertionError) as error:
            raise UsageError(
                f"The sound model {self.sound_model} does not take spectrograms ({first_line(error)}). "
                "Choose a convolutional one, such as resnet18."
            ) from error


class TextOptions(Settings):
    """The recipe keys of the text encoder."""

    text_model: str = Field(
        "words",
        description="The text encoder. `words` learns an embedding for each word of the training text. Any "
        "other value is the folder or Hugging Face name of a sentence encoder, which stays frozen.",
    )
    bag: int = Field(
        3,
        ge=1,
        le=64,
        description="The size of a multiple-instance (MIL) bag: how many of the sentences nearest in time "
        "count as a clip's positives.",
    )

    @property
    def learns_words(self) -> bool:
        """Whether the text encoder learns its own word embeddings."""
        return self.text_model.lower() == "words"

    def list_training_words(self, samples: Iterable[Sample]) -> list[str] | None:
        """Returns the sorted words of the samples' text, or None if the encoder accepts any wording."""
        if not self.learns_words:
            return None
        words: set[str] = set()
        for sample in samples:
            for cue in sample.cues:
                words.update(split_words(cue.text))
        return sorted(words)

    def build_text_encoder(self, state_dict: Mapping[str, Tensor]) -> WordEncoder | SentenceEncoder:
        """Builds the text encoder, which must be stored as the attribute `text`.

        Args:
            state_dict: The weights that are about to be loaded. If they hold a sentence encoder's
                configuration and tokeniser, those are used and nothing is downloaded.
        """
        if self.learns_words:
            return WordEncoder()
        name = self.text_model
        stored_description = state_dict.get("text.description")
        try:
            if stored_description is not None:
                return SentenceEncoder(stored_description.cpu().numpy().tobytes())
            folder = absolute_path(name)
            return SentenceEncoder.from_pretrained(str(folder) if folder.is_dir() else name)
        except Exception as error:  # The hub's client has no base class for its errors.
            raise VclError(
                f"{name}: this encoder could not be loaded ({first_line(error).rstrip('.')}). Name a "
                "folder, or a model such as sentence-transformers/all-MiniLM-L6-v2."
            ) from error


class CrossModalNetworks(InferenceNetworks):
    """Networks that embed video in a joint space with audio, text or both.

    Attributes:
        sound: The audio encoder, if there is one.
        text: The text encoder, if there is one.
        heads: The projection head of each modality.
    """

    sound: AudioEncoder
    text: WordEncoder | SentenceEncoder
    heads: nn.ModuleDict

    @property
    def audio_seconds(self) -> float:
        """The length of the audio that the audio encoder was trained on, in seconds."""
        assert isinstance(self.options, AudioOptions)
        return self.options.sound_seconds

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        """Returns the pairs of modalities whose embeddings can be compared."""
        raise NotImplementedError

    def projection_layers(self, modality: Modality, other: Modality) -> list[nn.Module]:
        """Returns the layers that take `modality`, in order, into the space that it shares with `other`."""
        return [self.heads[modality]]

    def project(self, features: Tensor, modality: Modality, other: Modality) -> Tensor:
        """Maps pooled features (N, width) of `modality` to the space (N, D) that it shares with `other`."""
        for layer in self.projection_layers(modality, other):
            features = layer(features)
        return features


def zero_loss(like: Tensor) -> Tensor:
    """Returns the loss of a step that has nothing to compare, on the device of `like`."""
    return torch.zeros((), device=like.device, requires_grad=True)


def prepend_batch_norm(width: int, head: nn.Module) -> nn.Module:
    """Returns `head` behind a batch norm that standardises its `width` inputs."""
    return nn.Sequential(nn.BatchNorm1d(width, affine=False, momentum=0.05), head)
