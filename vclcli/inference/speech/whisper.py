"""Runs Whisper (Radford et al., 2022) on passages of up to 30 seconds, and reports how sure it is."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, cast

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from vclcli.core.backbones.hf_families import import_transformers
from vclcli.inference.speech.phrases import Phrase
from vclcli.inference.speech.voice import Waveform
from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.support.errors import VclError, first_line
from vclcli.training.device import choose_inference_precision

_SECONDS_PER_TIMESTAMP = 0.02
_PROMPT_TOKENS = 4
_MAX_NO_SPEECH_PROBABILITY = 0.6  # The limit is that of Whisper's authors.
# This bounds the cost of a loop. Scripts such as Tamil take several tokens for each letter.
_MAX_TOKENS_PER_SECOND = 30
_FIX = "Name a Whisper model or its folder as --transcriber, or give --no-transcribe."


class Whisper:
    """A Whisper model from the `transformers` library, in half precision if it is on a CUDA GPU.

    Args:
        name: A model's name on the Hugging Face hub, or a local folder. No code is run from either.
        device: The device to run on.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self._processor, self._model = _load(name)
        self._model.to(device, choose_inference_precision("auto", device)).eval()
        config = self._model.generation_config
        config.return_dict_in_generate = True
        # A model for English alone takes no language.
        self._languages: dict[str, int] = config.lang_to_id if config.is_multilingual else {}
        # The vocabulary holds text, then the end token, other special tokens, and last the timestamps.
        self._end_token: int = self._processor.tokenizer.eos_token_id
        self._first_timestamp: int = config.no_timestamps_token_id + 1
        self._no_speech_token: int = config.no_timestamps_token_id - 1

    @torch.inference_mode()
    def read(self, passages: Sequence[Waveform]) -> list[list[Phrase]]:
        """Returns the phrases of each passage, in its own language. One that is not speech has none."""
        features = self._processor.feature_extractor(
            passages, sampling_rate=AUDIO_SAMPLE_RATE, return_tensors="pt"
        ).input_features
        states = self._model.get_encoder()(features.to(self._model.device, self._model.dtype))[0]
        first_token = self._predict_first_token(states)
        is_speech = first_token[:, self._no_speech_token] <= _MAX_NO_SPEECH_PROBABILITY
        rows: list[int] = is_speech.nonzero()[:, 0].tolist()
        phrases: list[list[Phrase]] = [[] for _ in passages]
        if not rows:
            return phrases
        durations = [len(passages[row]) / AUDIO_SAMPLE_RATE for row in rows]
        languages = self._choose_languages(first_token[rows])
        tokens, log_probabilities = self._generate(states[rows], languages, max(durations))
        for index, row in enumerate(rows):
            phrases[row] = self._parse(
                tokens[index].tolist(), log_probabilities[index].tolist(), durations[index]
            )
        return phrases

    def _predict_first_token(self, states: Tensor) -> Tensor:
        """Returns the probabilities (B, V) of the token that names the language, or says that none is spoken.

        Args:
            states: The encoder's output (B, T, D).
        """
        start = torch.full((len(states), 1), self._model.config.decoder_start_token_id, device=states.device)
        logits: Tensor = self._model(
            encoder_outputs=(states,), decoder_input_ids=start, use_cache=False
        ).logits
        return logits[:, 0].float().softmax(dim=1).cpu()

    def _choose_languages(self, first_token: Tensor) -> list[str]:
        if not self._languages:
            return []
        names = list(self._languages)
        best = first_token[:, list(self._languages.values())].argmax(dim=1)
        return [names[index] for index in best.tolist()]

    def _generate(self, states: Tensor, languages: list[str], seconds: float) -> tuple[Tensor, Tensor]:
        """Decodes greedily, and returns the new tokens (B, L) and their log-probabilities (B, L)."""
        room = self._model.config.max_target_positions - _PROMPT_TOKENS
        output = self._model.generate(
            encoder_outputs=BaseModelOutput(last_hidden_state=cast(Any, states)),
            **({"language": languages, "task": "transcribe"} if languages else {}),
            max_new_tokens=min(room, _MAX_TOKENS_PER_SECOND * math.ceil(seconds)),
            num_beams=1,
            return_timestamps=True,
            # A second pass would hear only the margin after the last phrase, and invent words for it.
            force_unique_generate_call=True,
            output_scores=True,
        )
        tokens = output.sequences[:, -len(output.scores) :]
        chosen = [
            scores.float().log_softmax(dim=1).gather(1, tokens[:, step, None].to(scores.device))
            for step, scores in enumerate(output.scores)
        ]
        return tokens.cpu(), torch.cat(chosen, dim=1).cpu()

    def _parse(self, tokens: list[int], log_probabilities: list[float], seconds: float) -> list[Phrase]:
        """Returns the text between each two timestamps. Text after the last one lasts until `seconds`."""
        phrases = []
        start = 0.0
        steps: list[int] = []
        last_timestamp = self._first_timestamp + math.ceil(seconds / _SECONDS_PER_TIMESTAMP)
        for step, token in enumerate([*tokens, last_timestamp]):
            if token < self._end_token:
                steps.append(step)
            elif token >= self._first_timestamp:
                time = (token - self._first_timestamp) * _SECONDS_PER_TIMESTAMP
                if steps:
                    text = self._processor.tokenizer.decode([tokens[each] for each in steps])
                    phrases.append(
                        Phrase(start, time, text, fmean(log_probabilities[each] for each in steps))
                    )
                start, steps = time, []
        return phrases


def _load(name: str) -> tuple[Any, Any]:
    """Returns the processor and the model. The weights are fetched only if the model is a Whisper."""
    library = import_transformers()
    try:
        config, _ = library.WhisperConfig.get_config_dict(name)
        if config.get("model_type") != "whisper":
            raise VclError(f"{name}: this is not a Whisper model in the format of transformers. {_FIX}")
        processor = library.WhisperProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = library.WhisperForConditionalGeneration.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    except VclError:
        raise
    except Exception as error:  # The hub's client raises errors of many classes.
        cause = first_line(error).partition(". ")[0].rstrip(".")
        raise VclError(
            f"{name}: this model could not be loaded ({cause}). Check the name and the network. {_FIX}"
        ) from error
    if report["missing_keys"]:
        raise VclError(f"{name}: this model lacks some of its weights. {_FIX}")
    if not all(
        hasattr(model.generation_config, key) for key in ("no_timestamps_token_id", "is_multilingual")
    ):
        raise VclError(f"{name}: its generation_config.json is missing, or too old for timestamps. {_FIX}")
    return processor, model
