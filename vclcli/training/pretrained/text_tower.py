"""The text encoder of a pretrained SigLIP or CLIP, whose vectors share a space with its images'."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from vclcli.training.pretrained.hf_folder import HfFolder

_BATCH_SIZE = 64


class TextTower:
    """Embeds sentences on the CPU. A few of them take less time there than a gigabyte takes to reach a GPU.

    Attributes:
        logit_scale: The factor by which the model turns a cosine into a logit.
    """

    def __init__(self, folder: HfFolder) -> None:
        self._tokenizer = folder.load_tokenizer()
        self._network = folder.load_joint_network()
        del self._network.vision_model
        self._is_siglip = self._network.config.model_type == "siglip"
        self._max_tokens: int = folder.text_config.max_position_embeddings
        self.logit_scale: float = self._network.logit_scale.exp().item()

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """Returns unit vectors (N, D). A sentence is cut off at the model's limit on tokens."""
        # Both families learned from lower-case text. A tokeniser refuses lone surrogates, which undecodable
        # bytes on a command line become.
        cleaned = [sentence.encode(errors="replace").decode().strip().lower() for sentence in sentences]
        batches = []
        for start in range(0, len(cleaned), _BATCH_SIZE):
            tokens = self._tokenizer(
                cleaned[start : start + _BATCH_SIZE],
                # SigLIP reads its vector off the last position, and attends to the padding before it.
                padding="max_length" if self._is_siglip else "longest",
                padding_side="right",
                truncation=True,
                max_length=self._max_tokens,
                return_tensors="pt",
            )
            batches.append(self._network.get_text_features(input_ids=tokens["input_ids"]).pooler_output)
        return normalize(torch.cat(batches)).numpy()
