import json
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from safetensors.torch import load_file
from torchvision.models import get_model

import vclcli
from tests.kit.commands import TINY
from tests.kit.stored import read_manifest_rows
from vclcli.core.backbones import BACKBONES
from vclcli.core.backbones.base import BackboneSpec


@pytest.fixture
def onnxruntime():
    return pytest.importorskip("onnxruntime", reason="it has no build for this Python")


def cosine(vectors, vector):
    mean = vectors.mean(axis=0)
    return mean @ vector / np.linalg.norm(mean)


def test_onnx_is_written_without_onnx_runtime_and_gives_the_vectors_of_embed_for_any_batch_or_raw_frames(
    request, monkeypatch, vcl, data, run
):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "onnxruntime", None)
        files = vcl("export", "--checkpoint", run, "--out", "shipped", "--json").json
    embedded, clips = vclcli.embed(data, run), vclcli.load(run).clips(read_manifest_rows(data)[0]["path"])
    (vectors,) = ReferenceEvaluator(files["onnx"]).run(None, {"frames": clips})
    assert cosine(vectors, embedded.vectors[0]) > 0.9999

    session = request.getfixturevalue("onnxruntime").InferenceSession(files["onnx"])
    assert session.get_inputs()[0].shape == ["clips", 4, "height", "width", 3]
    assert str(Path(vclcli.__file__).parent).encode() not in Path(files["onnx"]).read_bytes()
    model = vclcli.load("shipped")
    for path, vector in zip(embedded.paths[:3], embedded.vectors, strict=False):
        clips = model.clips(path)
        (vectors,) = session.run(None, {"frames": clips})
        assert cosine(vectors, vector) > 0.9999
        assert model.embed(path) @ vector > 0.9999
        np.testing.assert_allclose(session.run(None, {"frames": clips[:1]})[0], vectors[:1], atol=1e-5)
    with av.open(path) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert json.loads(Path(files["description"]).read_text())["preprocessing"]["frames"] == 4
    raw = np.stack([frames[3 * start :: 3][:4] for start in (1, 4)])  # where the two test clips lie
    (vectors,) = session.run(None, {"frames": raw})
    # These lack the store's compression, so they are not the very same pixels.
    assert [cosine(vectors, each) > 0.9 for each in embedded.vectors] == [
        each == path for each in embedded.paths
    ]


def test_an_exported_classifier_of_two_streams_gives_the_scores_of_predict(
    onnxruntime, tints, data, classifier
):
    run = vclcli.finetune(tints, classifier.run, target=data, settings={"batch_size": 4}, steps=12).run
    files, video = vclcli.export(run), read_manifest_rows(tints)[0]["path"]
    frames = vclcli.load(run).clips(video)
    assert json.loads(files.description.read_text())["preprocessing"]["frames"] == frames.shape[1] == 5
    (scores,) = onnxruntime.InferenceSession(files.onnx).run(["probabilities"], {"frames": frames})
    expected = dict(zip(files.classes, 100 * scores.mean(axis=0), strict=True))
    assert np.ptp(list(expected.values())) > 1
    for model in (run, files.onnx.parent):
        found = {row.label: row.score for row in vclcli.predict(video, model, k=3)}
        assert found == pytest.approx(expected, abs=0.02)


def test_a_video_transformer_is_exported_for_any_batch(onnxruntime, data):
    run = vclcli.pretrain("levjepa", data, settings=TINY, steps=1).run
    session = onnxruntime.InferenceSession(vclcli.export(run, "shipped").onnx)
    embedded = vclcli.embed(data, run)
    clips = vclcli.load(run).clips(embedded.paths[0])
    (vectors,) = session.run(None, {"frames": clips})
    assert cosine(vectors, embedded.vectors[0]) > 0.9999
    np.testing.assert_allclose(session.run(None, {"frames": clips[:1]})[0], vectors[:1], atol=1e-4)


def test_a_torch_module_gives_the_vector_of_embed_from_the_frames_of_clips(data, run):
    model, video = vclcli.load(run, device="cpu"), read_manifest_rows(data)[0]["path"]
    clips, vector = torch.from_numpy(model.clips(video)), model.embed(video)
    with torch.no_grad():
        for frames in (clips, clips / 255):
            assert model.network(frames).numpy() @ vector > 0.9999
        features = model.encoder(clips.permute(0, 4, 1, 2, 3) / 255)
    assert cosine(torch.nn.functional.normalize(features).numpy(), vector) > 0.9999
    with pytest.raises(vclcli.UsageError, match="height, width, 3"):
        model.network(clips.permute(0, 4, 1, 2, 3))


def test_a_torchvision_backbone_loads_into_its_own_class(data):
    run = vclcli.pretrain("quick", data, settings=TINY | {"backbone": "mc3_18", "view": "rgb"}, steps=1).run
    files, net = vclcli.export(run, "net.safetensors"), get_model("mc3_18")
    net.fc = torch.nn.Identity()
    net.load_state_dict(load_file(files.backbone))
    facts, clips = json.loads(files.description.read_text())["preprocessing"], torch.rand(2, 3, 4, 24, 24)
    mean, std = (torch.tensor(facts[key]).view(3, 1, 1, 1) for key in ("mean", "std"))
    expected = vclcli.load(run).encoder.encode(clips).pooled
    torch.testing.assert_close(net.eval()((clips - mean) / std), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["r3d_18", "r2plus1d_18", "s3d", "swin3d_t"])
def test_only_the_classifier_is_missing_from_the_librarys_names(name):
    with torch.device("meta"):
        names, theirs = BACKBONES[name](BackboneSpec(8, 32)).upstream_keys, get_model(name).state_dict()
    assert set(names.values()) == {
        key for key in theirs if not key.startswith(("fc.", "classifier.", "head."))
    }


def test_nothing_is_overwritten_unasked_and_faults_are_explained(vcl, tmp_path, twenty, run):
    command = ("export", "--checkpoint", run, "--out", "mine.safetensors")
    (tmp_path / "mine.json").write_text("{}")
    vcl(*command).assert_fails(2, "mine.json", "--overwrite")
    assert vcl(*command, "--overwrite").exit_code == 0
    (tmp_path / "mine.safetensors").write_bytes(b"cut")
    vcl("embed", "--checkpoint", "mine.safetensors").assert_fails(1, "mine.safetensors", "damaged")
    flow = vclcli.pretrain("quick", twenty, settings=TINY | {"view": "flow"}, steps=1).run
    vcl("export", "--checkpoint", flow).assert_fails(1, "optical flow", ".safetensors")
