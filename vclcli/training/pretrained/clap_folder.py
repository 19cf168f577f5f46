"""The files of a CLAP, which embeds sounds and their descriptions in one space."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vclcli.core.backbones.hf_families import build_config, import_transformers
from vclcli.support.errors import require
from vclcli.support.reporting import progress_bar
from vclcli.training.pretrained.hf_folder import HfFolder

_TEMPLATES = ("{}", "The sound of {}.", "This is a sound of {}.")
_SPECTROGRAM_KEYS = ("sampling_rate", "nb_max_samples", "hop_length", "fft_window_size")
_BATCH_SIZE = 16


class ClapFolder(HfFolder):
    """Reads a CLAP in the format of `transformers`, from a folder or from the hub."""

    @property
    def has_text(self) -> bool:
        return True

    def describe_encoder(self) -> dict[str, Any]:
        """Returns the configuration that `ClapEncoder` takes."""
        spectrogram = {key: getattr(self._extractor, key) for key in _SPECTROGRAM_KEYS}
        return {**self._network.config.audio_config.to_dict(), "spectrogram": spectrogram}

    def load_encoder_weights(self) -> dict[str, Tensor]:
        """Returns the state dict of `ClapEncoder`."""
        extractor = self._extractor
        filters = extractor.mel_filters if extractor.truncation == "fusion" else extractor.mel_filters_slaney
        weights = self._network.state_dict(prefix="net.")
        audio_weights = {key: tensor for key, tensor in weights.items() if key.startswith("net.audio_")}
        return audio_weights | {"filters": torch.from_numpy(filters).float()}

    @torch.no_grad()
    def embed_descriptions(self, descriptions: Sequence[str]) -> Tensor:
        """Returns a unit vector (S, D) for each description of a sound: the mean over several wordings."""
        tokenizer = self.load_tokenizer()
        max_tokens = self.text_config.max_position_embeddings - 2  # RoBERTa's positions begin at 2.
        batches = []
        with progress_bar("Embedding the descriptions of sounds") as show:
            for start in range(0, len(descriptions), _BATCH_SIZE):
                show(start / len(descriptions), f"{start:,} of {len(descriptions):,}")
                wordings = []
                for template in _TEMPLATES:
                    sentences = list(map(template.format, descriptions[start : start + _BATCH_SIZE]))
                    tokens = tokenizer(
                        sentences, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt"
                    )
                    output = self._network.get_text_features(tokens["input_ids"], tokens["attention_mask"])
                    wordings.append(normalize(output.pooler_output))
                batches.append(normalize(torch.stack(wordings).sum(dim=0)))
        return torch.cat(batches)

    @cached_property
    def _network(self) -> Any:
        parts = {f"{part}_config": self._build_config(part).to_dict() for part in ("text", "audio")}
        with self._reading("configuration"):
            config = build_config(self._values | parts)
        return self.load_network("ClapModel", config)

    @cached_property
    def _extractor(self) -> Any:
        with self._reading("preprocessing"):
            return import_transformers().ClapFeatureExtractor.from_pretrained(self.path)

    def _check_kind(self, kind: str) -> None:
        require(
            kind == "clap",
            f"{self.name}: its model_type is '{kind}'. As sound_weights, name a CLAP, such as "
            "hf:laion/clap-htsat-fused.",
        )
