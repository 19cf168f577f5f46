"""`VideoModel`, the one form in which every command and every Python user holds a trained model."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from vclcli.core.backbones.image_motion import ImageMotionBackbone, ImageStream
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.build.loose import DecodedVideo, VideoDecoder
from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample
from vclcli.inference import audio, text
from vclcli.inference.abilities import describe_missing_ability, find_abilities
from vclcli.inference.classifier import compute_probabilities
from vclcli.inference.description import SavedModel
from vclcli.inference.digest import compute_digest
from vclcli.inference.embedder import (
    Embedder,
    EmbeddingFunction,
    EmbeddingObserver,
    ProjectedEncoder,
    read_eval_clips,
)
from vclcli.inference.grounding import Grounder
from vclcli.inference.heatmaps import Heatmap, HeatmapEstimator, is_audible_at
from vclcli.inference.network import VideoNetwork, register_crop_hook
from vclcli.inference.restore import restore_networks
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.media.gaps import Span
from vclcli.media.packets import UInt8Array
from vclcli.methods.classify import ClassifierNetworks
from vclcli.methods.cross_modal import CrossModalNetworks, Modality
from vclcli.methods.ground import GroundNetworks
from vclcli.methods.localizers import LocalizerNetworks
from vclcli.methods.networks import Ability, InferenceNetworks
from vclcli.support import distributed
from vclcli.support.errors import UsageError, VclError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path
from vclcli.training.device import choose_device, pause_kernel_search, tune_for_throughput
from vclcli.training.eval_clips import EvalClips
from vclcli.training.pretrained.sound_sources import embed_names, read_sound_sources
from vclcli.training.pretrained.text_tower import TextTower

_HEATMAP_BATCH_SIZE = 8
# More samples than this are bulk work, for which malloc and cuDNN are tuned. A query changes neither.
_MAX_QUERY_SAMPLES = 32


class VideoModel:
    """A trained model, opened from a run, an export or named weights. `vclcli.load` returns one.

    Its methods may be called from several threads. The calls then take turns on the networks. They run in
    eval mode, even if you have put `encoder` in training mode. A model can be pickled or copied, and used in
    the workers of a `DataLoader`.

    Attributes:
        classes: A classifier's class names. The list is empty for other models.
        dimensions: The length D of the vectors that `embed` returns.
        encoder: The torch module from clips in 0..1, with shape (N, 3, frames, height, width), to features
            of shape (N, D), or (N, D / 3) with `time_order`. In eval mode it crops them as the recipe says.
        network: A torch module from the result of `clips`, as uint8 or scaled to 0..1, to the vector that
            `embed` returns. With `time_order`, that holds only for a video that is not cut into segments.
        path: The file that the model was opened from, or the name of its weights.
        device: The torch device that the networks are on.
    """

    def __init__(self, saved: SavedModel, device: torch.device, ability: Ability = "video") -> None:
        """Builds the networks on the device, and raises a `UsageError` if the model lacks `ability`."""
        description = saved.description
        self.description = description
        self.path = description.path
        self.is_run = description.is_run
        self.recipe = description.recipe
        self.settings = description.recipe.run
        self.min_store_size = self.settings.min_store_size
        store_size = max(description.store_settings.size, self.min_store_size)
        self.store_settings = replace(description.store_settings, size=store_size)
        self.training = description.training
        self.index_folder = description.index_folder
        self.classes = list(description.classes)
        self.device = device

        self._saved = saved
        self._lock = threading.RLock()
        self._abilities: frozenset[Ability] | None = None
        self._vocabulary: frozenset[str] | None = None
        self._text_tower: TextTower | None = None

        # A text tower can take seconds to build, so a model that is opened for video puts that off.
        self._networks: InferenceNetworks | None = None
        if ability == "video" and issubclass(description.networks_class, CrossModalNetworks | GroundNetworks):
            self.encoder = restore_networks(saved.to_encoder_only(), device).encoder
        else:
            self._networks = restore_networks(saved, device)
            self.encoder = self._networks.encoder
        self.dimensions = self.encoder.width * self.settings.num_time_terms
        register_crop_hook(self.encoder, self.settings.framing)
        num_frames = self.settings.frames + self.encoder.view.extra_frames
        self.network = VideoNetwork(self.encoder, num_frames, self.settings.framing, self.settings.time_order)
        self.embedder = Embedder(self.settings, device, is_frozen=description.is_frozen)
        self._decoder = VideoDecoder()
        backbone = self.encoder.backbone
        self._image_stream: ImageStream | None = None
        if isinstance(backbone, ImageMotionBackbone):
            self._image_stream = ImageStream(self.encoder.view, backbone.both).eval()
        self.require(ability)

    def __repr__(self) -> str:
        return f"<VideoModel {self.path}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_lock": None,
            "_text_tower": None,
        }  # A lock cannot be pickled, and a tower is large.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def abilities(self) -> frozenset[Ability]:
        """The names of what the model can do.

        Every model has `"video"`. The others are `"image"` (it reads each frame alone, so it suits still
        images), `"text"`, `"audio"`, `"classes"`, `"localization"` (of sound sources), `"grounding"` (it
        finds what words name in a frame) and `"reid"` (of tracked objects).
        """
        # Python 3.11's `cached_property` holds a lock of its own, which could deadlock with this model's.
        if self._abilities is None:
            self._abilities = find_abilities(self.description, self.networks)
        return self._abilities

    @cached_property
    def trained_on(self) -> list[str]:
        """The content hashes of the videos that the weights have learned from, as far as they are known."""
        return self.description.list_training_hashes()

    @translate_os_errors
    def embed(self, video: StrPath, *, space: Modality = "video") -> Vectors:
        """Computes the vector of a video file. It is the one that `vcl embed` gives for the same file.

        Args:
            video: The path of the video.
            space: `"video"` to compare the vector with other videos. `"text"` or `"audio"` to compare it with
                the result of `embed_text` or `embed_audio`.

        Returns:
            A float32 unit vector of shape (D,). A long video's is the mean direction of its segments'.
        """
        require(space in get_args(Modality), f"space is '{space}'. It must be video, text or audio.")
        self.require(space)
        segment_vectors = self._embed_here(self._decode(video), space)
        vector: Vectors = l2_normalize(segment_vectors.sum(axis=0, keepdims=True))[0]
        return vector

    @translate_os_errors
    def clips(self, video: StrPath) -> UInt8Array:
        """Decodes the frames that `embed` reads, in the form that `network` and an exported ONNX model take.

        Args:
            video: The path of the video.

        Returns:
            A uint8 RGB array of shape (clips, frames, height, width, 3).
        """
        # A classifier's second stream may read one frame more than its first.
        views = self.networks.views() if self.classes else [self.encoder.view]
        eval_clips = EvalClips(self.settings, views, self.device)
        return read_eval_clips(eval_clips, self._decode(video), self.settings.test_clips)

    @translate_os_errors
    def classify(self, video: StrPath) -> dict[str, float]:
        """Computes the probability of each class for a video file. It needs the ability `"classes"`.

        Args:
            video: The path of the video.

        Returns:
            The probabilities by class name, the most likely first. A long video's are the mean of its
            segments'.
        """
        self.require("classes")
        probabilities = self._classify_here(self._decode(video)).mean(axis=0)
        order = np.argsort(-probabilities, kind="stable")
        return {self.classes[index]: float(probabilities[index]) for index in order}

    def embed_text(self, sentence: str) -> Vectors:
        """Computes the vector of a sentence. It needs the ability `"text"`.

        Args:
            sentence: The text. A model that learned its own words refuses a sentence with none of them.

        Returns:
            A float32 unit vector, to be compared with the result of `embed(video, space="text")`.
        """
        require(isinstance(sentence, str), "embed_text takes one sentence. Call it once for each.")
        require(bool(sentence.strip()), "The sentence is empty. Say what to look for.")
        self.check_words([sentence])
        vector: Vectors = self.embed_sentences([sentence])[0]
        return vector

    @translate_os_errors
    def embed_audio(self, path: StrPath) -> Vectors:
        """Computes the vector of a file's audio. It needs the ability `"audio"`.

        Args:
            path: The path of an audio file or a video. Its first 600 seconds are used.

        Returns:
            A float32 unit vector, to be compared with the result of `embed(video, space="audio")`.
        """
        vector, _ = self.embed_audio_file(absolute_path(path))
        return vector

    # The members below are for vcl's own commands, which work on stored samples.

    @property
    def networks(self) -> InferenceNetworks:
        """The encoder together with any class heads and audio or text towers, in eval mode."""
        with self._lock:
            if self._networks is None:
                self._networks = restore_networks(self._saved, self.device)
                self._networks.encoder = self.encoder
            return self._networks

    @property
    def text_tower(self) -> TextTower | None:
        """The pretrained text encoder that goes with the model, if any. It is loaded on first use."""
        with self._lock:
            if self._text_tower is None and self.description.text_source:
                self._text_tower = TextTower(self.description.text_source.open())
            return self._text_tower

    @property
    def gpu(self) -> int | None:
        """The index of the CUDA device that the networks are on, or None."""
        if self.device.type != "cuda":
            return None
        return self.device.index or 0

    def require(self, ability: Ability) -> None:
        """Raises a `UsageError` that names the command to run, unless the model has this ability."""
        if ability != "video" and ability not in self.abilities:
            raise UsageError(describe_missing_ability(self.description, ability))

    def modality_pairs(self) -> list[tuple[Modality, Modality]]:
        """Returns the pairs of different modalities whose vectors can be compared."""
        if isinstance(self.networks, CrossModalNetworks):
            return self.networks.modality_pairs()
        return []

    def resolve_space(self, space: Modality) -> Modality:
        """Returns "video" for a space in which videos have their usual vectors, and otherwise that space."""
        is_whole_vector = self._image_stream is None and not self.settings.time_order
        return "video" if space == "text" and self.description.text_source and is_whole_vector else space

    @property
    def clip_seconds(self) -> float:
        """The length of the clips that the encoder reads."""
        return (self.settings.frames + self.encoder.view.extra_frames) / self.settings.fps

    def get_dimensions(self, space: Modality = "video", of_windows: bool = False) -> int:
        """Returns the length of the vectors in a space: those of samples, or those of windows."""
        has_order = self.resolve_space(space) == "video" and not of_windows
        return self.dimensions if has_order else self._get_embedding_function(space).width

    def digest(self, space: Modality = "video") -> str:
        """Returns a digest of the recipe keys and weights that shape videos' vectors in a space."""
        # It is not cached, because a user may go on training `encoder`.
        layers: list[nn.Module] = [self.encoder]
        if space != "video" and not self.description.text_source:
            layers += self._get_cross_modal_networks(space).projection_layers("video", space)
        return compute_digest(self.settings, layers)

    def embed_samples(
        self,
        samples: Sequence[Sample],
        space: Modality = "video",
        observer: EmbeddingObserver | None = None,
        as_windows: bool = False,
    ) -> Vectors:
        """Returns a unit vector for each sample (N, D). The work is shared among the processes.

        With `as_windows`, that is the vector of the sample's middle clip, without the terms of `time_order`.
        """
        self.require(space)
        if distributed.world_size() > 1:
            parts = distributed.scatter_gather(
                _embed_part, samples, self._to_saved(), self.device.type, space, observer, as_windows
            )
            return np.concatenate(parts)
        if len(samples) > _MAX_QUERY_SAMPLES:
            tune_for_throughput(self.device)
            return self._embed_here(samples, space, observer, as_windows)
        with pause_kernel_search():  # cuDNN would search again in each new thread of a server.
            return self._embed_here(samples, space, observer, as_windows)

    def classify_samples(self, samples: Sequence[Sample]) -> FloatArray:
        """Returns each sample's class probabilities (N, classes). The work is shared among the processes."""
        self.require("classes")
        if distributed.world_size() > 1:
            parts = distributed.scatter_gather(_classify_part, samples, self._to_saved(), self.device.type)
            return np.concatenate(parts)
        tune_for_throughput(self.device)
        return self._classify_here(samples)

    def build_untrained_encoder(self, gallery: Sequence[Sample]) -> ClipEncoder:
        """Builds the baseline: the same encoder with random weights, and batch norms fitted to `gallery`."""
        with self._lock:
            return self.embedder.build_untrained_encoder(gallery)

    def check_words(self, sentences: Iterable[str], data: PreparedData | None = None) -> None:
        """Refuses a sentence with no word that the model has learned, and warns of unknown words.

        Args:
            sentences: The sentences to check.
            data: A prepared set that may be the training set of a run that recorded no words.
        """
        self.require("text")
        if self.description.text_source:  # Its tokeniser takes any wording.
            return
        if self._vocabulary is None:
            words = text.find_vocabulary(self.description, data)
            if words is None:
                return
            self._vocabulary = frozenset(words)
        text.check_words(sentences, self._vocabulary, self.path.parent)

    def embed_sentences(self, sentences: Sequence[str], other: Modality = "video") -> Vectors:
        """Returns unit vectors (N, D) in the space that text shares with `other`. No word is checked."""
        with self._lock:
            if self.text_tower:
                return self.text_tower.embed(sentences)
            return text.embed_sentences(self._get_cross_modal_networks("text"), sentences, other)

    def embed_audio_file(self, path: Path, within: Span | None = None) -> tuple[Vectors, Span]:
        """Returns a file's audio as a unit vector (D,) in the space shared with video, and its times."""
        networks = self._get_cross_modal_networks("audio")
        windows, times = audio.read_file_windows(path, networks.audio_seconds, within)
        with self._lock:
            vector = audio.embed_windows(networks, windows, "video", self.device)
        if not vector.any():
            raise VclError(f"{path}: it is silent, or has no audio. Name a file in which something is heard.")
        return vector, times

    def embed_sample_audio(self, samples: Sequence[Sample], other: Modality = "video") -> Vectors:
        """Returns the samples' audio as unit vectors (N, D) in the space that audio shares with `other`.

        The vector of a silent sample is zero.
        """
        networks = self._get_cross_modal_networks("audio")
        tune_for_throughput(self.device)
        vectors = []
        for sample in samples:
            windows = audio.read_sample_windows(sample, networks.audio_seconds, self.settings.test_clips)
            with self._lock:
                vectors.append(audio.embed_windows(networks, windows, other, self.device))
        return np.stack(vectors)

    def sound_heatmaps(self, video: DecodedVideo, times: Iterable[float]) -> Iterator[Heatmap | None]:
        """Yields a video's sound source heatmap at each time in seconds, or None if it is silent."""
        self.require("localization")
        return self._iter_heatmaps(self._compute_sound_heatmaps, video, times)

    def phrase_heatmaps(
        self, phrase: Vectors, video: DecodedVideo, times: Iterable[float]
    ) -> Iterator[Heatmap | None]:
        """Yields the heatmap of a vector from `embed_text` at each time in seconds."""
        self.require("grounding")
        return self._iter_heatmaps(partial(self._grounder.find_phrase, torch.tensor(phrase)), video, times)

    def _iter_heatmaps(
        self,
        compute: Callable[[StoredVideo, list[float]], Sequence[Heatmap | None]],
        video: DecodedVideo,
        times: Iterable[float],
    ) -> Iterator[Heatmap | None]:
        tune_for_throughput(self.device)
        remaining_times = iter(times)
        while batch_times := list(islice(remaining_times, _HEATMAP_BATCH_SIZE)):
            # The video is opened for each batch, so that its mapped pages are released.
            with self._evaluating(), video.open() as stored:
                heatmaps = compute(stored, batch_times)
            yield from heatmaps

    def _compute_sound_heatmaps(self, video: StoredVideo, times: list[float]) -> list[Heatmap | None]:
        audible_times = [time for time in times if is_audible_at(video, time)]
        if not audible_times:
            heatmaps = []
        elif isinstance(self.networks, GroundNetworks):
            heatmaps = self._grounder.find_sound(self.networks, video, audible_times)
        else:
            heatmaps = self._heatmap_estimator.compute(video, audible_times)
        heatmap_at = dict(zip(audible_times, heatmaps, strict=True))
        return [heatmap_at.get(time) for time in times]

    @cached_property
    def _heatmap_estimator(self) -> HeatmapEstimator:
        assert isinstance(self.networks, LocalizerNetworks)
        return HeatmapEstimator(self.networks, self.settings, self.device, self.path)

    @cached_property
    def _grounder(self) -> Grounder:
        if isinstance(self.networks, GroundNetworks):
            return Grounder(self.encoder, self.networks.regions, self.networks.names, self.settings)
        assert self.description.text_source
        names = embed_names(self.description.text_source, list(read_sound_sources()))
        return Grounder(self.encoder, None, names.to(self.device), self.settings)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Holds the lock, with the encoder in eval mode. It then restores the mode that the user has set."""
        with self._lock:
            training_modules = [module for module in self.encoder.modules() if module.training]
            if training_modules:
                self.encoder.eval()
            try:
                yield
            finally:
                for module in training_modules:
                    module.training = True

    def _get_cross_modal_networks(self, modality: Modality) -> CrossModalNetworks:
        self.require(modality)
        assert isinstance(self.networks, CrossModalNetworks)
        return self.networks

    def _get_embedding_function(self, space: Modality) -> EmbeddingFunction:
        if space == "video":
            return self.encoder
        if self.description.text_source:
            return self._image_stream or self.encoder
        return ProjectedEncoder(self._get_cross_modal_networks(space), space, self.device)

    def _embed_here(
        self,
        samples: Sequence[Sample],
        space: Modality,
        observer: EmbeddingObserver | None = None,
        as_windows: bool = False,
    ) -> Vectors:
        with self._evaluating():
            encoders = [(self.path, self._get_embedding_function(space))]
            (vectors,) = self.embedder.embed(
                encoders,
                samples,
                observer,
                keeps_order=space == "video" and not as_windows,
                max_clips=1 if as_windows else None,
            )
        return vectors

    def _classify_here(self, samples: Sequence[Sample]) -> FloatArray:
        assert isinstance(self.networks, ClassifierNetworks)
        with self._evaluating():
            return compute_probabilities(self.networks, self.description, samples, self.device)

    def _to_saved(self) -> SavedModel:
        """Returns the networks built so far for other processes, which must not open this process's GPU."""
        if self._networks is None:
            weights = self.encoder.state_dict(prefix="encoder.")
        else:
            weights = self._networks.state_dict()
        weights = {key: tensor.cpu() for key, tensor in weights.items()}
        return SavedModel(self.description, weights)

    def _decode(self, video: StrPath) -> list[Sample]:
        return self._decoder.decode_one(absolute_path(video), self.store_settings).samples()


def _embed_part(
    samples: Sequence[Sample],
    saved: SavedModel,
    device_type: str,
    space: Modality,
    observer: EmbeddingObserver | None,
    as_windows: bool,
) -> Vectors:
    model = VideoModel(saved, choose_device(device_type), space)
    tune_for_throughput(model.device)
    return model._embed_here(samples, space, observer, as_windows)


def _classify_part(samples: Sequence[Sample], saved: SavedModel, device_type: str) -> FloatArray:
    model = VideoModel(saved, choose_device(device_type))
    tune_for_throughput(model.device)
    return model._classify_here(samples)
