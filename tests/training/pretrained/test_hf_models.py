"""Models from `transformers`: their vectors against the library's own, their files, and each verb."""

import json
import pickle
import shutil

import av
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import transformers
from PIL import Image

import vclcli
from tests.kit import hf_models, videos

EXACT = {"precision": "fp32"}


def write_texture(path, width, height, count=50):
    """Colours that differ everywhere, so that a wrong crop, filter or frame shows."""
    rng = np.random.default_rng(width)
    pictures = rng.integers(256, size=(count // 5, 7, 9, 3), dtype=np.uint8).repeat(5, axis=0)
    frames = [np.asarray(Image.fromarray(each).resize((width, height), Image.NEAREST)) for each in pictures]
    return videos.write_video(path, frames)


@pytest.mark.parametrize("family", hf_models.FAMILIES)
def test_each_family_gives_its_library_s_vector(tmp_path, hf_folder, family):
    model = vclcli.load(weights=hf_folder(family), settings=EXACT)
    library = hf_models.build(family)
    vectors = []
    for width, height in [(96, 54), (20, 30)]:
        video = write_texture(tmp_path / f"{width}.mp4", width, height)
        clips = model.clips(video)
        assert clips.shape[1] == {"videomae": 4, "vjepa2": 6}.get(family, 1)
        vectors.append(model.embed(video))
        assert vectors[-1] @ hf_models.embed_in_library(*library, clips) > 0.9999
        if clips.shape[1] == 1:  # These frames owe nothing to vcl's decoding.
            with av.open(video) as container:
                frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
            assert (
                vectors[-1] @ hf_models.embed_in_library(*library, np.array(frames)[[8, 25, 41], None])
                > 0.999
            )
    assert vectors[0] @ vectors[1] < 0.99
    # Frames that are larger than the model's input go through its own filter and crop too.
    large = np.random.default_rng(0).integers(256, size=(1, clips.shape[1], 71, 50, 3), dtype=np.uint8)
    assert model.network(large).detach().numpy() @ hf_models.embed_in_library(*library, large) > 0.9999
    has_text, reads_stills = family in ("siglip", "clip"), family not in ("videomae", "vjepa2")
    assert ("text" in model.abilities, "image" in model.abilities) == (has_text, reads_stills)


@pytest.mark.parametrize(("family", "padding"), [("siglip", "max_length"), ("clip", False)])
def test_a_sentence_gets_its_library_s_vector(hf_folder, family, padding):
    model = pickle.loads(pickle.dumps(vclcli.load(weights=f"hf:{hf_folder(family)}")))
    library, _ = hf_models.build(family)
    tokens = hf_models.build_tokenizer()(["a red dog"], padding=padding, max_length=12, return_tensors="pt")
    expected = library.get_text_features(tokens["input_ids"]).pooler_output[0].detach().numpy()
    vectors = model.embed_sentences(["A Red dog", "a video of a green dog " * 9, "\udcff"])
    assert vectors[0] @ expected / np.linalg.norm(expected) > 0.99999 > 0.99 > vectors[0] @ vectors[1]


@pytest.mark.parametrize("family", ["siglip", "clip", "dinov2", "videomae", "vjepa2"])
def test_a_folder_without_a_processor_gets_its_family_s_preprocessing(tmp_path, family):
    hf_models.build(family)[0].save_pretrained(tmp_path / "bare")
    model = vclcli.load(weights="bare")
    framing = {
        "siglip": (32, 32),
        "clip": (32, 32),
        "dinov2": (64, 73),
        "videomae": (32, 32),
        "vjepa2": (32, 36),
    }
    assert (model.settings.size, model.settings.read_size) == framing[family]
    if "text" in model.abilities:
        with pytest.raises(vclcli.VclError, match="it has no tokeniser"):
            model.embed_text("a dog")


def test_no_code_from_a_model_s_files_runs(vcl, tmp_path, hf_folder, library):
    folder = shutil.copytree(hf_folder("clip"), tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    classes = ["AutoConfig", "AutoModel", "AutoImageProcessor", "AutoProcessor"]
    hooks = {"auto_map": dict.fromkeys(classes, "own.Own") | {"AutoTokenizer": ["own.Own", "own.Own"]}}
    hooks |= {
        "_attn_implementation": "someone/kernel",
        "attn_implementation": "someone/kernel",
        "return_dict": False,
    }
    for name in ("config.json", "preprocessor_config.json", "tokenizer_config.json"):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | hooks))
    assert vcl("retrieve", "--data", library, "--weights", folder, "--text", "a dog", "--json").rows

    (folder / "config.json").write_text(json.dumps(hooks | {"model_type": "own"}))
    vcl("embed", "--data", library, "--weights", folder).assert_fails(2, "runs no code", "SigLIP", "VideoMAE")
    assert not (tmp_path / "ran").exists()


def test_faulty_models_get_one_clear_error(vcl, tmp_path, hf_folder, data):
    def embed(weights, *flags):
        return vcl("embed", "--data", data, "--weights", weights, *flags)

    folder = shutil.copytree(hf_folder("dinov2"), tmp_path / "model")
    embed(folder, "--set", "backbone=lstm").assert_fails(2, "DINOv2 needs the backbone hf_image")
    embed(hf_folder("videomae"), "--set", "frames=1").assert_fails(2, "a patch has 2 frames")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["layernorm.weight"]
    safetensors.torch.save_file({key: value.clone() for key, value in weights.items()}, folder / "part")
    (folder / "part").replace(folder / "model.safetensors")
    embed(folder).assert_fails(1, "its weights lack layernorm.weight")
    (folder / "model.safetensors").write_bytes(b"cut short")
    embed(folder).assert_fails(1, folder, "its weights cannot be read")
    (folder / "config.json").write_text('{"model_type": "siglip2"}')
    embed(folder).assert_fails(2, "NaFlex")
    search = ["retrieve", "--data", data, "--text", "a dog", "--weights", hf_folder("siglip")]
    vcl(*search, "--set", "pooling=max").assert_fails(2, "has not learned from text")
    vcl("pretrain", "speednet", "--data", data, "--weights", hf_folder("clip")).assert_fails(2, "no speed")
    embed("hf:").assert_fails(2, "names no model")
    embed("hf:not a/valid/name").assert_fails(1, "could not be fetched")
    embed("facebook/dinov2-small").assert_fails(2, "as hf:facebook/dinov2-small")
    vcl("pretrain", "quick", "--data", data, "--set", "backbone=hf_image").assert_fails(
        2, "--weights hf:NAME"
    )


@pytest.mark.parametrize(
    ("family", "recipe"),
    [("siglip", "simclr"), ("vjepa2", "moco"), ("videomae", "pirl"), ("dinov2", "adapt")],
)
def test_a_run_starts_from_the_weights_and_opens_without_their_files(
    tmp_path, hf_folder, data, family, recipe
):
    folder = shutil.copytree(hf_folder(family), tmp_path / "model")
    start = vclcli.load(weights=folder).encoder.backbone.net.state_dict()
    run = vclcli.pretrain(recipe, data, weights=folder, steps=2, settings={"batch_size": 4, "warmup": 0}).run
    shutil.rmtree(folder)
    model = vclcli.load(run)
    backbone = model.encoder.backbone
    trained = {name: backbone.state_dict()[key] for key, name in backbone.upstream_keys.items()}
    change = max(float((trained[name] - tensor).abs().max()) for name, tensor in start.items())
    assert change == 0 if recipe == "adapt" else 0 < change < 0.001
    assert model.settings.size == 32
    assert vclcli.retrieve(data, run).queries == 4


def test_a_run_opens_after_the_library_has_renamed_its_layers(tmp_path, hf_folder, library):
    """DINOv2's published files still have the names that `transformers` 4 gave its layers."""
    vclcli.export(weights=hf_folder("dinov2"), out="model.safetensors")
    video = next(library.rglob("*.mp4"))
    expected = vclcli.load("model.safetensors").embed(video)
    stored = safetensors.torch.load_file("model.safetensors")
    published = safetensors.torch.load_file(hf_folder("dinov2") / "model.safetensors")
    renamed = {key: tensor.clone() for key, tensor in stored.items() if ".net." not in key}
    renamed |= {f"encoder.backbone.net.{key}": tensor for key, tensor in published.items()}
    safetensors.torch.save_file(renamed, "renamed.safetensors")
    shutil.copy("model.json", "renamed.json")
    np.testing.assert_allclose(vclcli.load("renamed.safetensors").embed(video), expected, atol=1e-6)


def test_finetune_learns_from_the_weights(vcl, hf_folder, tints):
    flags = ["--weights", hf_folder("clip"), "--data", tints, "--json"]
    assert vcl("finetune", "--linear", *flags).json["top1"] == 100
    assert vcl("finetune", "--steps", 3, *flags).json["steps"] == 3


def test_an_export_holds_the_model_s_own_preprocessing(vcl, tmp_path, hf_folder):
    files = vcl("export", "--weights", hf_folder("clip"), "--json").json
    frames = np.random.default_rng(0).integers(256, size=(1, 1, 45, 80, 3), dtype=np.uint8)
    expected = hf_models.embed_in_library(*hf_models.build("clip"), frames)
    (vectors,) = onnxruntime.InferenceSession(files["onnx"]).run(None, {"frames": frames})
    assert vectors[0] @ expected > 0.9999
    assert vclcli.load(files["safetensors"]).network(frames).detach().numpy() @ expected > 0.9999
    config = vclcli.load(files["safetensors"]).encoder.backbone.net.config
    transformers.CLIPVisionModelWithProjection(config).load_state_dict(
        safetensors.torch.load_file(files["backbone"])
    )
    refused = vcl("export", "--weights", f"HF:{hf_folder('clip')}", "--out", hf_folder("clip"), "--overwrite")
    refused.assert_fails(2, hf_folder("clip"))


@pytest.mark.parametrize("kind", ["kernels", "activations", "embedding", "views"])
def test_visualize_draws_the_weights(vcl, hf_folder, library, data, kind):
    inputs = {
        "activations": [next(library.rglob("*.mp4"))],
        "embedding": ["--data", library],
        "views": ["--data", data],
    }
    flags = ["--weights", hf_folder("dinov2"), "--out", "picture.png", "--json"]
    picture = Image.open(vcl("visualize", kind, *inputs.get(kind, []), *flags).json["out"])
    assert np.asarray(picture).std() > 10


def test_a_store_that_is_too_small_is_never_enlarged(vcl, tmp_path, hf_folder, tints):
    for width in (96, 98):
        write_texture(tmp_path / f"videos/{width}.mp4", width, 54)
    small = vclcli.prepare("videos", "small", size=16).data
    flags = ["--weights", hf_folder("siglip"), "--data", small]
    vcl("pretrain", "simclr", *flags).assert_fails(2, f"vcl prepare {tmp_path / 'videos'}", "--size 32")
    large = vclcli.prepare("videos", "large").data
    adapted = vcl("finetune", "--weights", hf_folder("siglip"), "--data", tints, "--target", small)
    adapted.assert_fails(2, "--size 32")
    assert vclcli.pretrain("simclr", large, weights=hf_folder("siglip"), steps=1).steps == 1
    from_sources = vclcli.embed("videos", weights=hf_folder("siglip")).vectors
    np.testing.assert_allclose(
        vclcli.embed(small, weights=hf_folder("siglip")).vectors, from_sources, atol=1e-5
    )


def test_a_model_from_the_hub_gives_its_library_s_vector(tmp_path):
    name = "facebook/dinov2-small"
    try:
        library = (
            transformers.AutoModel.from_pretrained(name),
            transformers.AutoImageProcessor.from_pretrained(name),
        )
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    video = write_texture(tmp_path / "video.mp4", 160, 120)
    exact = vclcli.load(weights=f"hf:{name}", settings=EXACT)
    expected = hf_models.embed_in_library(*library, exact.clips(video))
    assert exact.embed(video) @ expected > 0.999
    assert vclcli.load(weights=f"hf:{name}").embed(video) @ expected > 0.99
