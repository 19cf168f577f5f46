"""Tiny random models of each family in `transformers`, saved as their authors save theirs."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[UNK]", "[PAD]", "a", "photo", "video", "of", ".", "red", "green", "blue", "dog", "[END]"]
_SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
_IMAGE = _SIZES | {"intermediate_size": 64, "image_size": 32, "patch_size": 8}
_TEXT = _SIZES | {
    "intermediate_size": 64,
    "vocab_size": len(WORDS),
    "max_position_embeddings": 12,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": len(WORDS) - 1,
}
_AUDIO = {
    "spec_size": 64,
    "num_mel_bins": 16,
    "window_size": 4,
    "depths": [1, 1],
    "num_attention_heads": [1, 2],
    "patch_embeds_hidden_size": 16,
    "hidden_size": 32,
}
_CROP = {"crop_size": {"height": 32, "width": 32}}
_COLOURS = {"image_mean": [0.6, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
FAMILIES = ("siglip", "clip", "dinov2", "registers", "videomae", "vjepa2")


def build(family, **sizes):
    """Returns a model and its processor."""
    t = transformers
    torch.manual_seed(0)
    if family == "siglip":
        model = t.SiglipModel(t.SiglipConfig(text_config=_TEXT, vision_config=_IMAGE | sizes))
        torch.nn.init.constant_(model.logit_scale, 3)
        processor = t.SiglipImageProcessor(size={"height": 32, "width": 32}, resample=2, **_COLOURS)
    elif family == "clip":
        model = t.CLIPModel(t.CLIPConfig(text_config=_TEXT, vision_config=_IMAGE, projection_dim=24))
        processor = t.CLIPImageProcessor(size={"shortest_edge": 32}, **_CROP)
    elif family in ("dinov2", "registers"):
        config = (t.Dinov2Config if family == "dinov2" else t.Dinov2WithRegistersConfig)(
            **_SIZES | sizes, image_size=64, patch_size=8
        )
        model = t.AutoModel.from_config(config)
        processor = t.BitImageProcessor(size={"shortest_edge": 38}, **_CROP, **_COLOURS)
    elif family in ("clap", "clap_unfused"):
        is_fused = family == "clap"
        audio = _AUDIO | {"enable_fusion": is_fused}
        model = t.ClapModel(t.ClapConfig(text_config=_TEXT, audio_config=audio, projection_dim=24))
        processor = t.ClapFeatureExtractor(
            feature_size=16, max_length_s=1, truncation="fusion" if is_fused else "rand_trunc"
        )
    elif family == "videomae":
        decoder = {
            "decoder_hidden_size": 16,
            "decoder_num_hidden_layers": 1,
            "decoder_num_attention_heads": 2,
        }
        model = t.VideoMAEForPreTraining(t.VideoMAEConfig(**_IMAGE, **decoder, num_frames=4))
        processor = t.VideoMAEImageProcessor(size={"shortest_edge": 32}, **_CROP, **_COLOURS)
    else:
        predictor = {"pred_hidden_size": 24, "pred_num_hidden_layers": 1, "pred_num_attention_heads": 2}
        model = t.VJEPA2Model(
            t.VJEPA2Config(**_SIZES, **predictor, crop_size=32, patch_size=8, frames_per_clip=6)
        )
        processor = t.VJEPA2VideoProcessor(crop_size=32)
    # As the library initialises them, the networks give nearly one vector for every picture.
    for parameter in model.parameters():
        if parameter.ndim > 1 and len(parameter) > 1:
            torch.nn.init.normal_(parameter, std=1.5 * parameter[0].numel() ** -0.5)
    return model.eval(), processor


def build_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A [END]", special_tokens=[("[END]", len(WORDS) - 1)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")


def save(family, folder, **sizes):
    transformers.logging.disable_progress_bar()
    model, processor = build(family, **sizes)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if family in ("siglip", "clip", "clap", "clap_unfused"):
        build_tokenizer().save_pretrained(folder)
    return folder


@torch.no_grad()
def embed_in_library(model, processor, clips):
    """The mean direction of uint8 clips (N, T, H, W, 3), by the library's own code alone."""
    kind = model.config.model_type
    if kind == "videomae":
        inputs = processor([list(clip) for clip in clips], return_tensors="pt")
        vectors = model.videomae(**inputs).last_hidden_state.mean(dim=1)
    elif kind == "vjepa2":
        vectors = model.get_vision_features(**processor(list(clips), return_tensors="pt")).mean(dim=1)
    else:
        inputs = processor(images=list(clips[:, 0]), return_tensors="pt")
        vectors = (model.get_image_features if kind in ("siglip", "clip") else model)(**inputs).pooler_output
    normalize = torch.nn.functional.normalize
    return normalize(normalize(vectors).sum(dim=0), dim=0).numpy()
