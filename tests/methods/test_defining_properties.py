"""What sets each method apart. Every check must hold for its recipe, and fail for plain NT-Xent."""

from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize, softplus
from torch.testing import assert_close

import vclcli
from tests.kit import videos
from tests.kit.commands import PRETRAIN_RECIPES
from tests.kit.trial import NO_AUGMENTATION, MethodHarness, build_tiny_recipe
from vclcli.core.projections.sinkhorn import sinkhorn
from vclcli.methods.instance import InstanceOptions

CHECKS = {}


def defines(name, data="twenty", **settings):
    def register(check):
        CHECKS[check.__name__] = name, data, settings, check

    return register


class LackingError(AssertionError):
    pass


@contextmanager
def unlike_nt_xent():
    """Marks where plain NT-Xent must fail. A failure anywhere else says nothing about the method."""
    try:
        yield
    except AssertionError as error:
        raise LackingError(str(error)) from error


def pairs(pairing):
    rows, columns = pairing.positive.nonzero(as_tuple=True)
    return pairing.anchors[rows], pairing.candidates[columns]


def positives(seen, number=0):
    return pairs(seen.pairings[number])[1]


def blended(old, new):
    return normalize(old + normalize(new.detach()))


@pytest.fixture(scope="module")
def crossings(tmp_path_factory):
    root = tmp_path_factory.mktemp("crossings")
    for number in range(4):
        videos.write_video(root / f"{number}.mp4", videos.make_crossing_frames(47 + number))
    return vclcli.prepare(root, tmp_path_factory.mktemp("prepared")).data


@defines("instdisc", bank_momentum=0.5)
def the_positive_is_what_the_bank_remembers(trial):
    first = trial.step()
    with unlike_nt_xent():
        assert_close(positives(trial.step(first.batch)), blended(positives(first), first.result.projected))
    assert first.batch.clips.shape[1] == 1


@defines("pirl")
def clip_and_jigsaw_match_one_row_that_only_the_clip_writes(trial):
    first = trial.step()
    with unlike_nt_xent():
        assert [(len(each), each.shape[-1]) for each in first.backbone_inputs] == [(4, 24), (4 * 9, 6)]
    assert_close(positives(first, 0), positives(first, 1))
    assert_close(positives(trial.step(first.batch), 1), blended(positives(first), first.result.projected))


@defines("cmc", view="lightness", second_view="chroma", bank_momentum=0.5)
def each_view_is_scored_against_the_others_bank(trial):
    first = trial.step()
    with unlike_nt_xent():
        assert [each.abs().amax(dim=(0, 2, 3, 4)).bool().tolist() for each in first.backbone_inputs] == [
            [1, 0, 0],
            [0, 1, 1],
        ]
    second = trial.step(first.batch)
    for view in (0, 1):
        assert_close(
            positives(second, view), blended(positives(first, view), first.pairings[1 - view].anchors)
        )


@defines("moco", momentum=0.9)
def negatives_are_earlier_keys_of_an_ema_copy(trial):
    first = trial.step()
    with unlike_nt_xent():
        assert not first.pairings[0].candidates.requires_grad
    online, copy = (next(each.parameters()) for each in (trial.method.encoder, trial.method.scheme.follower))
    expected = 0.9 * copy + 0.1 * online.detach()
    second = trial.step()
    assert_close(copy, expected)
    negatives = second.pairings[0].candidates[second.pairings[0].negative[0]]
    assert all((negatives == key).all(dim=1).any() for key in positives(first))
    assert not any((negatives == key).all(dim=1).any() for key in positives(second))
    batch, follower = trial.next_batch().clips[:, 1], trial.method.scheme.follower
    beside_others, beside_itself = (deepcopy(follower)(clips)[0] for clips in (batch, batch[[0, 0, 0, 0]]))
    assert_close(beside_others, beside_itself)


@defines("simclr")
def both_views_are_of_one_clip(trial):
    batch = trial.next_batch()
    with unlike_nt_xent():
        assert_close(*batch.seconds.unbind(1))
    assert not torch.equal(*batch.clips.unbind(1))


@defines("cvrl", fps=2.5, batch_size=20, view="rgb")
def the_probability_of_a_gap_falls_linearly_from_zero(trial):
    # Eight frames leave five starts for a clip of four.
    gaps = torch.cat([trial.next_batch().seconds.diff().abs().flatten() for _ in range(60)]) * 2.5
    with unlike_nt_xent():
        assert_close(
            gaps.round().long().bincount() / 1200, torch.tensor([9, 7, 5, 3, 1]) / 25, atol=0.04, rtol=0
        )


@defines("byol", clips=4, momentum=1)
def every_clip_predicts_the_targets_of_the_others(trial):
    first = trial.step()
    predictions, targets = pairs(first.pairings[0])
    with unlike_nt_xent():
        assert len(predictions) == 4 * 4 * 3
    assert first.loss == pytest.approx(
        4 - 4 * cosine_similarity(predictions, targets).mean().item(), abs=1e-5
    )
    second = trial.step(first.batch)
    assert_close(positives(second), targets)
    assert not torch.allclose(second.result.projected, first.result.projected)
    assert not torch.allclose(normalize(second.result.projected), second.pairings[0].anchors)


@defines("simsiam")
def the_gradient_passes_only_through_the_predictor(trial):
    seen = trial.step(optimize=False)
    projected = seen.result.projected
    targets = projected.unflatten(0, (4, 2)).flip(1).flatten(0, 1).detach()
    expected = -cosine_similarity(trial.method.predictor(projected), targets).mean()
    with unlike_nt_xent():
        assert_close(*(torch.autograd.grad(each, projected)[0] for each in (seen.result.loss, expected)))
    assert not torch.equal(seen.pairings[0].anchors, projected)


@defines("vicreg")
def a_collapse_costs_the_whole_variance_term(trial):
    batch = trial.next_batch()
    seen = trial.step(replace(batch, clips=torch.zeros_like(batch.clips)))
    with unlike_nt_xent():
        assert seen.loss == pytest.approx(25 * (1 - 1e-4**0.5), abs=0.01)


@defines("swav", temperature=0.1, epsilon=0.05)
def clips_predict_each_others_codes_and_are_never_compared(trial):
    seen = trial.step()
    with unlike_nt_xent():
        assert not seen.pairings
    prototypes = trial.method.prototypes.vectors.detach().clone()
    one, other = (seen.result.projected.detach() @ prototypes.T).unflatten(0, (4, 2)).unbind(1)
    terms = [sinkhorn(x, 0.05) * (y / 0.1).log_softmax(dim=1) for x, y in ((one, other), (other, one))]
    assert seen.loss == pytest.approx(-float(sum(terms).sum()) / 8, abs=1e-4)
    for step in range(1, 7):  # an epoch has five
        trial.step()
        assert torch.allclose(trial.method.prototypes.vectors, prototypes, atol=1e-6) == (step < 5)


@defines("pcl", clusterings=1, temperature=0.2)
def after_the_warm_up_a_clip_also_picks_its_centroid(trial):
    for _ in range(5):
        early = trial.step()
    late = trial.step(progress=0.9)
    assert early.loss == early.losses[0]
    with unlike_nt_xent():
        assert late.loss > late.losses[0]
    (clustering,) = trial.method.clusterings.each
    logits = normalize(late.result.projected) @ clustering.centroids.T / (0.2 * clustering.looseness)
    own = logits.log_softmax(dim=1)[range(4), clustering.members[late.batch.samples]]
    assert late.loss - late.losses[0] == pytest.approx(-own.mean().item(), abs=1e-4)


@defines("local-aggregation", batch_size=20, neighbours=8, clusterings=1)
def near_videos_of_one_cluster_attract_and_far_ones_are_ignored(trial):
    for _ in range(3):
        trial.step()
    seen = trial.step(progress=0.9)
    (pairing,) = seen.pairings
    with unlike_nt_xent():
        assert pairing.positive.sum(dim=1).max() > 1
    compared = pairing.positive | pairing.negative
    assert set(compared.sum(dim=1).tolist()) <= {8, 9}
    assert compared.gather(1, (pairing.anchors @ pairing.candidates.T).topk(8).indices).all()
    members = trial.method.scheme.clusterings.each[0].members
    assert torch.equal(pairing.positive, compared & (members[seen.batch.samples, None] == members))


@defines("dim", local_stage=2, temperature=1, clips=1)
def a_clip_is_matched_with_the_cells_of_its_own_early_map(trial):
    seen = trial.step()
    (pairing,) = seen.pairings
    with unlike_nt_xent():
        assert pairing.positive.sum(dim=1).tolist() == [4 * 4] * 4
    scores = pairing.anchors @ pairing.candidates.T
    expected = softplus(-scores[pairing.positive]).mean() + softplus(scores[pairing.negative]).mean()
    assert seen.loss == pytest.approx(expected.item(), rel=1e-4)


def assert_it_predicts(trial):
    """From the order of two clips, without a look at the two that follow."""
    batch = trial.next_batch()
    with unlike_nt_xent():
        assert batch.clips.shape[1] == 4
    assert (batch.seconds.diff() > 0).all()
    trial.method.eval()
    usual, other_past, other_future = (
        trial.step(replace(batch, clips=batch.clips[:, order]), optimize=False).pairings[0]
        for order in ([0, 1, 2, 3], [1, 0, 2, 3], [0, 1, 3, 2])
    )
    assert_close(usual.anchors, other_future.anchors)
    assert not torch.equal(usual.anchors, other_past.anchors)
    assert not torch.equal(usual.candidates, other_future.candidates)
    assert torch.equal(usual.positive, torch.eye(len(usual.anchors), dtype=torch.bool))
    assert torch.equal(usual.negative, ~usual.positive)
    return usual.anchors.detach()


@defines("cpc", context_clips=2, future_clips=2)
def each_later_clip_is_predicted_from_the_past(trial):
    assert len(assert_it_predicts(trial).unique(dim=0)) == 4 * 2


@defines("dpc", context_clips=2, future_clips=2)
def each_cell_of_each_later_clip_is_predicted(trial):
    assert len(assert_it_predicts(trial).unique(dim=0)) == 4 * 2 * (2 * 2)


@defines("memdpc", context_clips=2, future_clips=2, memory_slots=3)
def a_prediction_is_a_mixture_of_the_memory(trial):
    predictions = assert_it_predicts(trial)
    slots = trial.method.predictor[-1][-1].weight.detach().flatten(1)
    shares = torch.linalg.lstsq(slots, predictions.T).solution
    assert_close(slots @ shares, predictions.T, atol=1e-4, rtol=0)
    assert_close(shares.sum(dim=0), torch.ones(len(predictions)))
    assert (shares > 0).all()


@defines("tcn", positive_seconds=0.2, negative_seconds=0.6)
def near_clips_attract_and_distant_ones_of_the_same_video_repel(trial):
    seen = trial.step()
    (pairing,), seconds, samples = seen.pairings, seen.batch.seconds.flatten(), seen.batch.flat_samples
    gaps, same_video = (seconds[:, None] - seconds).abs(), samples[:, None] == samples
    with unlike_nt_xent():
        assert torch.equal(pairing.negative, same_video & (gaps > 0.6))
    assert 0 < gaps[pairing.positive].max() <= 0.2


@defines("tcn", cameras="several")
def a_timestamp_attracts_itself_in_another_camera(trial):
    seen = trial.step()
    (pairing,), seconds = seen.pairings, seen.batch.seconds.flatten()
    with unlike_nt_xent():
        assert not (seconds[:, None] - seconds)[pairing.positive].any()
    cameras = 2 * seen.batch.flat_samples + torch.arange(len(seconds)) % 2
    same_camera = cameras[:, None] == cameras
    assert not same_camera[pairing.positive].any()
    assert pairing.negative.any()
    assert same_camera[pairing.negative].all()


@defines("wang-gupta", "crossings", **NO_AUGMENTATION)
def both_patches_hold_the_moving_thing_and_negatives_get_harder(trial):
    batch = trial.next_batch()
    with unlike_nt_xent():
        assert (batch.clips[:, :, :, 2, 10:14, 10:14].mean(dim=(2, 3, 4)) > 0.6).all()
    assert (batch.seconds.diff() > 0.6).all()
    early, late = (trial.step(batch, progress=progress, optimize=False) for progress in (0, 0.9))
    assert late.loss > early.loss


@defines("multitask", exemplar_weight=1, lasso=0)
def four_tasks_pull_equally_hard_on_one_backbone(trial):
    seen = trial.step(optimize=False)
    with unlike_nt_xent():
        assert [each.shape[-1] for each in seen.backbone_inputs] == [24, 6]
    seen.result.loss.backward()
    assert all(lasso.mix.grad.any() for lasso in trial.method.lassos.values())
    for lasso in trial.method.lassos.values():
        for scale in (1e-3, 1e3):
            stages = torch.ones(3, 1, 2, 1, 1, 1, requires_grad=True)
            lasso.mean_square.zero_()
            (scale * lasso(stages)).sum().backward()
            assert float(stages.grad.norm()) == pytest.approx(1, abs=1e-3)


@defines("seco")
def clips_of_one_video_repel_and_their_order_counts(trial):
    batch = trial.next_batch()
    forwards, backwards = (
        trial.step(replace(batch, seconds=way * batch.seconds), optimize=False) for way in (1, -1)
    )
    with unlike_nt_xent():
        assert len(forwards.pairings) == 3 + 2
    for within in forwards.pairings[3:]:
        assert torch.equal(within.negative.nonzero()[:, 1], 4 + torch.arange(4))
    order = [
        each.loss - sum(each.losses[:3]) / 3 - sum(each.losses[3:]) / 2 for each in (forwards, backwards)
    ]
    assert abs(order[0] - order[1]) > 1e-4
    sides = (batch.seconds[:, 2:] - batch.seconds[:, :1]).sign()
    assert_close(*sides.unbind(1))


@defines("speednet", "crossings", frame_noise=0, **NO_AUGMENTATION)
def it_classifies_the_second_clip_as_sped_up(trial):
    seen = trial.step(optimize=False)
    with unlike_nt_xent():
        assert not seen.pairings
    # The bright square crosses at a steady pace, so its travel over a clip gives the clip's speed.
    bright = (seen.batch.clips.mean(dim=2) > 0.6).float().sum(dim=3)
    centres = (bright * torch.arange(bright.shape[-1])).sum(dim=-1) / bright.sum(dim=-1)
    normal, fast = centres.diff().nanmean(dim=(0, 2))
    assert fast > 1.2 * normal
    logits = trial.method.classifier(trial.method.encoder(seen.batch.flat_clips)).view(4, 2)
    assert seen.loss == pytest.approx(softplus(logits * torch.tensor([1, -1])).mean().item(), abs=1e-5)


def step_with_masks(trial, batch=None):
    """Returns the step's record, and the cells that each call of the online encoder was given."""
    encoder = trial.method.encoder
    with patch.object(encoder, "encode", wraps=encoder.encode) as encode:
        seen = trial.step(batch, optimize=False)
    masks = [call.kwargs.get("keep") for call in encode.call_args_list]
    with unlike_nt_xent():
        assert all(mask is not None for mask in masks)
    return seen, masks


def assert_tubes(mask, cells_per_frame):
    first, second = mask.chunk(2, dim=1)
    assert torch.equal(first + cells_per_frame, second)


@defines("videomae", size=32, view="rgb", mask_ratio=0.75)
def hidden_pixels_are_reconstructed_from_a_few_tubes(trial):
    seen, (visible,) = step_with_masks(trial)
    assert visible.shape == (4, 2 * 4 * 4 // 4)
    assert_tubes(visible, 4 * 4)
    # A prediction of zeros errs by the variance of the standardised cells, which is just under 1.
    trial.method.decoder.register_forward_hook(lambda _, given, predicted: 0 * predicted)
    noise = replace(seen.batch, clips=torch.rand_like(seen.batch.clips))
    assert trial.step(noise, optimize=False).loss == pytest.approx(1 - 1 / (2 * 8 * 8), abs=1e-4)


@defines("vjepa", size=32, momentum=0.9, final_momentum=0.9)
def the_features_of_hidden_blocks_are_predicted_and_an_ema_copy_gives_them(trial):
    seen, masks = step_with_masks(trial)
    assert len(masks) == 2
    for visible in masks:
        assert visible.shape[1] < 2 * 4 * 4 / 2
        assert_tubes(visible, 4 * 4)
    trial.step(seen.batch)
    online, copy = (next(each.parameters()) for each in (trial.method.encoder, trial.method.teacher))
    expected = 0.9 * copy + 0.1 * online.detach()
    before = trial.step(seen.batch, optimize=False).loss
    assert_close(copy, expected)
    copy.mul_(-1)
    assert abs(trial.step(seen.batch, optimize=False).loss - before) > 1e-3


@defines("levjepa", size=32, drop_ratio=0.75, local_clips=3, local_scale=0.5, sigreg_weight=0)
def a_few_tokens_of_each_crop_meet_the_global_clip_without_negatives_or_a_teacher(trial):
    seen, (local, whole) = step_with_masks(trial)
    assert (local.shape, whole.shape) == ((4 * 3, 2 * 2 * 2 // 4), (4, 2 * 4 * 4 // 4))
    errors = [(each.anchors - seen.result.projected).square().mean() for each in seen.pairings]
    assert seen.loss == pytest.approx(sum(errors).item() / 4, rel=1e-4)
    assert all(each.candidates.requires_grad for each in seen.pairings)
    assert {name for name, _ in trial.method.named_children()} == {"encoder", "head", "loss"}


@defines("coclr", mined=2, turns=2, mine_after=0.5, drop_own_chance=1)
def the_frozen_view_names_the_positives_of_the_other(trial):
    for _ in range(5):
        apart = trial.step()
    with unlike_nt_xent():
        assert [each.positive.sum().item() for each in apart.pairings] == [4, 4]
    method = trial.method
    for progress, learner, frozen in ((0.6, method.second, method.first), (0.9, method.first, method.second)):
        vectors, samples = frozen.queue.vectors, frozen.queue.samples
        seen = trial.step(progress=progress)
        own = seen.batch.samples[:, None] == samples
        nearest = (frozen.queue.vectors[:4] @ vectors.T).masked_fill(own, -9).topk(2).indices
        assert torch.equal(seen.pairings[0].positive[:, 4:], own.scatter(1, nearest, True))
        assert not seen.pairings[0].positive[:, :4].any()
        assert all(parameter.grad is None for parameter in frozen.online.encoder.parameters())
        assert next(learner.online.encoder.parameters()).grad.any()


def with_other_audio(batch):
    with unlike_nt_xent():
        assert batch.audio
    return replace(batch, audio=batch.audio._replace(waveforms=batch.audio.waveforms.roll(1, 0)))


@defines("tclr", segments=2)
def a_videos_other_segments_are_negatives_and_slices_match_them(trial):
    seen = trial.step()
    with unlike_nt_xent():
        assert len(seen.pairings) == 2 + 1 + 2
    assert_close(seen.batch.seconds[:, 3] - seen.batch.seconds[:, 2], torch.full((4,), 5 / 8.33))
    local, slices_to_clips, clips_to_slices = seen.pairings[2:]
    # A local clip has its twin for a positive, and both twins of the other segment for negatives.
    assert [mask[0].nonzero().flatten().tolist() for mask in (local.positive, local.negative)] == [
        [1],
        [2, 3],
    ]
    # A slice is compared with local clips alone, and a local clip with slices alone.
    assert torch.equal(slices_to_clips.anchors, clips_to_slices.candidates)
    for across in (slices_to_clips, clips_to_slices):
        assert [mask[0].nonzero().flatten().tolist() for mask in (across.positive, across.negative)] == [
            [0],
            [1],
        ]
    assert trial.method.slice_head[0].weight.grad.any()


@defines("vicc")
def the_streams_take_turns_to_predict_each_others_codes(trial):
    batch = trial.next_batch()
    with unlike_nt_xent():
        assert batch.second_view_clips is not None
    for progress, learner in ((0.95, "encoder"), (0.8, "second_encoder")):
        trial.step(batch, progress=progress)
        learned = {
            name.partition(".")[0] for name, each in trial.method.named_parameters() if each.grad is not None
        }
        assert learned & {"encoder", "second_encoder"} == {learner}
    other_flow = replace(batch, second_view_clips=batch.second_view_clips.roll(1, 0))
    assert trial.step(batch, progress=0.95, optimize=False).loss != trial.step(other_flow, progress=0.95).loss


@defines("slic", same_video_chance=0, cluster_after=0)
def positives_come_from_the_cluster_and_negatives_from_outside_it(trial):
    *_, seen = (trial.step() for _ in range(6))
    with unlike_nt_xent():
        assert len(seen.pairings) == 2
    members, samples = trial.method.clusters.members, seen.batch.samples
    assert members.bincount().min() >= 2
    sources = (positives(seen) @ trial.method.positives.rows.T).argmax(dim=1)
    assert torch.equal(members[sources], members[samples])
    assert (sources != samples).any()
    assert torch.equal(seen.pairings[0].negative[:, 4:8], members[samples, None] != members[samples])


@defines("adapt")
def the_image_model_is_not_run_in_a_step_but_its_features_are_measured(trial):
    runs = []
    trial.method.encoder.backbone.both.appearance.register_forward_hook(lambda *_: runs.append(1))
    trial.step()
    with unlike_nt_xent():
        assert not runs
    width = trial.method.appearances.shape[1]
    trial.method.on_train_start(lambda _, numbers, per_clip: torch.full((len(numbers), 3, width), 20.0))
    trial.step()
    assert_close(trial.method.encoder.standardise[0].running_mean[512 : 512 + width].unique(), torch.ones(1))


@defines("sync")
def each_frame_has_its_own_sound_alone_for_a_positive(trial):
    seen = trial.step(optimize=False)
    with unlike_nt_xent():
        assert seen.batch.audio is not None
    instants = torch.eye(4 * 4, dtype=bool)  # Four clips have four frames each.
    assert torch.equal(seen.pairings[0].positive, instants)
    assert torch.equal(seen.pairings[0].negative, ~instants)
    assert seen.batch.audio.waveforms.shape == (4, 16_000 * 4 // 25)
    assert trial.step(with_other_audio(seen.batch)).loss != seen.loss


@defines("distill")
def the_teachers_vectors_are_the_targets(trial):
    batch = trial.next_batch()
    losses = []
    for seed in (0, 1):
        vectors = torch.randn(20, 8, generator=torch.Generator().manual_seed(seed))
        with torch.no_grad():
            trial.method.on_train_start(lambda _, numbers, vectors=vectors: vectors[numbers])
        losses.append(trial.step(batch, optimize=False).loss)
    with unlike_nt_xent():
        assert losses[0] != losses[1]


@defines("avc")
def a_clip_and_its_audio_find_each_other(trial):
    seen = trial.step(optimize=False)
    with unlike_nt_xent():
        assert len(seen.pairings) == 2
    assert torch.equal(seen.pairings[0].anchors, seen.pairings[1].candidates)
    assert torch.equal(seen.pairings[0].positive, torch.eye(4, dtype=bool))
    assert trial.step(with_other_audio(seen.batch)).loss != seen.loss


@defines("mil-nce")
def a_clip_matches_a_bag_and_its_own_words_are_no_negatives(trial):
    batch = trial.next_batch()
    with unlike_nt_xent():
        assert batch.texts
    texts = batch.texts._replace(
        sentences=["a", "b", "c", "a", "d"], batch_indices=torch.tensor([0, 0, 1, 2, 2])
    )
    (pairing,) = trial.step(replace(batch, texts=texts)).pairings
    assert pairing.positive.int().tolist() == [[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 1], [0] * 5]
    assert pairing.negative.int().tolist() == [[0, 0, 1, 0, 1], [1, 1, 0, 1, 1], [0, 1, 1, 0, 0], [0] * 5]


@defines("mmv", batch_size=20, projection_size=32, coarse_size=8)
def text_lives_in_a_coarser_space_and_absent_modalities_are_skipped(trial):
    seen = trial.step(optimize=False)
    shapes = [(*each.anchors.shape, len(each.candidates)) for each in seen.pairings]
    with unlike_nt_xent():
        assert shapes == [(18, 32, 18), (18, 32, 18), (19, 8, 17)]
    assert_close(seen.pairings[2].anchors, trial.method.coarsen(seen.result.projected))
    assert len(trial.step(replace(seen.batch, audio=None)).pairings) == 1
    assert not any(parameter.grad is not None for parameter in trial.method.sound.parameters())


@defines("lvs", temperature=0.07, softness=0.03)
def the_background_of_the_frame_is_a_negative(trial):
    batch = trial.next_batch()
    assert trial.step(with_other_audio(batch), optimize=False).loss != trial.step(batch).loss
    own, other = torch.tensor([0.7, 0.5, 0.3]), torch.tensor([0.6, 0.4, 0.2])
    cosines = torch.stack([own, other, other, own]).view(2, 2, 3)
    assert trial.method.compute_loss(cosines).item() == pytest.approx(0.2214, abs=1e-4)


@defines("ez-vsl", temperature=0.1)
def only_the_best_region_counts(trial):
    batch = trial.next_batch()
    assert trial.step(with_other_audio(batch), optimize=False).loss != trial.step(batch).loss
    cosines = torch.tensor([[[0.7, -1], [0.1, 0.6]], [[0.2, 0.1], [0.0, 0.5]]])
    assert_close(trial.method.compute_loss(cosines), softplus(torch.tensor([-1.0, -3, -5, 1])).sum() / 2)


@pytest.mark.parametrize("check", CHECKS)
def test_a_method_has_what_plain_nt_xent_lacks(request, check):
    name, data, settings, run_check = CHECKS[check]
    recipe, folder = build_tiny_recipe(name, **settings), request.getfixturevalue(data)
    run_check(MethodHarness(recipe, folder))
    plain = replace(
        recipe, run=recipe.run.model_copy(update={"method": "instance"}), options=InstanceOptions()
    )
    with pytest.raises(LackingError):
        run_check(MethodHarness(plain, folder))


def test_no_method_is_without_a_check():
    assert {name for name, *_ in CHECKS.values()} == set(PRETRAIN_RECIPES) - {"quick", "motion", "moments"}
