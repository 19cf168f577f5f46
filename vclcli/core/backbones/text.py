"""The text encoders, which turn sentences into features."""

import json
import re
import unicodedata
import zlib
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor, nn

from vclcli.core.backbones.hf_families import build_config, import_transformers
from vclcli.core.transfer import to_device

MAX_TOKENS = 64
SUPPORTED_MODEL_TYPES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_NUM_BUCKETS = 2**15
_WORD_WIDTH = 64
_WIDTH = 512
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def split_words(sentence: str) -> list[str]:
    """Returns the sentence's first `MAX_TOKENS` words, case-folded and without punctuation."""
    return _WORD.findall(unicodedata.normalize("NFKC", sentence).casefold())[:MAX_TOKENS]


def hash_words(sentence: str) -> list[int]:
    """Returns a hash bucket for each word, so that the network's size does not depend on the vocabulary."""
    words = split_words(sentence)
    if not words:
        words = [""]
    return [zlib.crc32(word.encode()) % _NUM_BUCKETS for word in words]


class WordEncoder(nn.Module):
    """MIL-NCE's text network (Miech et al., 2020): word embeddings, a linear layer and a maximum over words.

    It maps N sentences to features (N, width).

    Paper: <https://arxiv.org/abs/1912.06430>
    """

    width = _WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.Embedding(_NUM_BUCKETS, _WORD_WIDTH)
        self.layer = nn.Linear(_WORD_WIDTH, _WIDTH, bias=False)
        nn.init.normal_(self.vectors.weight, std=0.02)  # A word that training never met then counts little.

    def forward(self, sentences: Sequence[str]) -> Tensor:
        device = self.vectors.weight.device
        buckets = [hash_words(sentence) for sentence in sentences]
        starts = list(accumulate((len(row) for row in buckets[:-1]), initial=0))
        words = to_device(torch.tensor(list(chain.from_iterable(buckets))), device)
        offsets = to_device(torch.tensor(starts), device)
        hidden = self.layer(self.vectors(words)).float().relu()
        # embedding_bag takes the maximum over each sentence's rows, with no padding.
        rows = torch.arange(len(words), device=device)
        return nn.functional.embedding_bag(rows, hidden, offsets, mode="max")


class SentenceEncoder(nn.Module):
    """A frozen transformer that maps N sentences to the means of their tokens (N, width).

    Args:
        description: JSON of the model's configuration and its tokeniser. It is kept as a buffer among the
            weights, so that a run opens with no other file and no network.
    """

    description: Tensor

    def __init__(self, description: bytes) -> None:
        from tokenizers import Tokenizer
        from transformers import AutoModel

        super().__init__()
        config, tokeniser = json.loads(description)
        if config["model_type"] not in SUPPORTED_MODEL_TYPES:
            raise ValueError(f"it is a {config['model_type']}, not one of {', '.join(SUPPORTED_MODEL_TYPES)}")
        self.net: Any = AutoModel.from_config(build_config(config)).float().requires_grad_(False)
        self.width: int = self.net.config.hidden_size
        self._tokeniser = Tokenizer.from_str(tokeniser)
        self._tokeniser.enable_truncation(MAX_TOKENS)
        self._tokeniser.enable_padding(pad_id=self.net.config.pad_token_id or 0)
        self.register_buffer("description", torch.frombuffer(bytearray(description), dtype=torch.uint8))

    @classmethod
    def from_pretrained(cls, name: str) -> "SentenceEncoder":
        """Loads a model from a folder, or by its name on the Hugging Face Hub."""
        library = import_transformers()
        net = library.AutoModel.from_pretrained(name, trust_remote_code=False)
        tokeniser = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
        encoder = cls(json.dumps([net.config.to_dict(), tokeniser.to_str()], default=str).encode())
        encoder.net.load_state_dict(net.state_dict())
        return encoder

    def forward(self, sentences: Sequence[str]) -> Tensor:
        # The tokeniser refuses lone surrogates, which undecodable bytes on a command line become.
        valid = [sentence.encode(errors="replace").decode() for sentence in sentences]
        encodings = self._tokeniser.encode_batch(valid)
        device = self.description.device
        ids = to_device(torch.tensor([encoding.ids for encoding in encodings]), device)
        mask = to_device(torch.tensor([encoding.attention_mask for encoding in encodings]), device)
        self.net.eval()  # The frozen model's dropout stays off in training.
        states: Tensor = self.net(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        return (states * mask[:, :, None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)
