"""The verb `track`: it reads the sequences, adds appearance if asked to, tracks, writes and scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from vclcli.support import workspace
from vclcli.support.errors import UsageError, format_suggestion, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list, split_lone_name
from vclcli.support.outputs import check_output_files
from vclcli.support.reporting import log, progress_bar
from vclcli.support.tables import ColumnChoices
from vclcli.support.times import TimeRange, parse_time_range
from vclcli.tasks.track.appearance_flags import AppearanceFlags
from vclcli.tasks.track.detection import VideoDetector
from vclcli.tasks.track.outputs import RESULT_SUFFIXES, resolve_output_paths, write_result
from vclcli.tasks.track.result import SequenceOutput, TrackingResult, build_result
from vclcli.tasks.track.video_pass import VideoPass
from vclcli.tracking.io.box_reader import BoxReader
from vclcli.tracking.io.companions import CompanionPaths, find_companions, list_input_paths
from vclcli.tracking.io.detections import SCORE_SCALES
from vclcli.tracking.io.footage import parse_frame_size
from vclcli.tracking.io.inputs import ReadOptions, SequenceInputs, read_sequence_inputs
from vclcli.tracking.io.layout import SequenceLocation, find_sequences
from vclcli.tracking.io.results import TrackRow, iter_track_rows
from vclcli.tracking.io.vocabulary import BOX_VOCABULARY
from vclcli.tracking.pipeline import choose_score_overrides, resolve_class_configs, track_sequence
from vclcli.tracking.presets import is_default_preset, resolve_tracker_config
from vclcli.tracking.settings import APPEARANCE_KEYS, OFFLINE_KEYS
from vclcli.training.recipes.files import merge_overrides

_MAX_FRAME_RATE = 10_000


@translate_os_errors
def track(
    detections: StrPath,
    out: StrPath | None = None,
    *,
    video: StrPath | None = None,
    at: TimeRange | None = None,
    truth: StrPath | None = None,
    calib: StrPath | None = None,
    oxts: StrPath | None = None,
    lidar: StrPath | None = None,
    only: str | Sequence[str] = (),
    classes: str | Sequence[str] = (),
    scores: str = "auto",
    column: str | Sequence[str] = (),
    truth_column: str | Sequence[str] = (),
    frame_size: str | tuple[int, int] | None = None,
    frame_rate: float | None = None,
    detector: str | None = None,
    detect_every: int | None = None,
    merge_classes: bool = True,
    preset: str = "vcl",
    offline: bool = False,
    camera: bool = True,
    settings: Mapping[str, object] | None = None,
    weights: StrPath | None = None,
    learn: bool = False,
    resume: bool = False,
    checkpoint: StrPath | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    film: StrPath | None = None,
    overwrite: bool = False,
    each: Callable[[TrackRow], None] | None = None,
    device: str = "auto",
) -> TrackingResult:
    """Links detections into tracks, for 2D boxes in images or KITTI's 3D boxes.

    With several sequences, `video`, `truth`, `calib`, `oxts` and `lidar` are folders in which each sequence
    is found by its name.

    Args:
        detections: A file of detections (MOTChallenge, KITTI, COCO's JSON, or a table with a header), a
            folder of YOLO's text files, a folder of sequences, or a video or folder of frames to run the
            detector on.
        out: The file for the tracks, or a folder with a file for each sequence. `.txt` and `.csv` give the
            result format of MOTChallenge or KITTI, and `.jsonl` gives JSON rows. By default it is a new
            folder in the workspace.
        video: The video, or the folder of frames, that the 2D detections are from.
        at: The only stretch to detect, track, score and draw, as text such as `"1:20-1:26"` or as a pair of
            seconds. Frames keep their numbers. Without a video, it needs the frame rate.
        truth: Ground-truth tracks to score against. They never affect the tracks.
        calib: KITTI's calibration file.
        oxts: KITTI's ego-motion (OXTS) file. It needs `calib`.
        lidar: KITTI's folder of lidar scans, for appearance and for `film`. It needs `calib`.
        only: The names of the sequences to track. By default all are tracked.
        classes: The classes to track, in any letter case. A lone name is split at commas. By default all
            are tracked. One that the detector does not have is refused.
        scores: The scale of the detections' scores: `probability`, `logit`, `percent`, or `auto` to tell
            it from their range.
        column: What columns of the detections mean. Each value is `MEANING=COLUMN` with a heading or a
            number, `ignore=COLUMN`, or a whole header such as `frame,x1,y1,x2,y2,score`.
        truth_column: The same for the columns of `truth`.
        frame_size: The width and the height of the picture that the boxes refer to, as a pair or as
            `1920x1080`. Boxes in fractions need it if there is no video.
        frame_rate: The frames per second, for `at` and for rows that have a time in place of a frame. By
            default it is the video's.
        detector: For a video, the detector's name on Hugging Face or its folder. By default it is
            `facebook/detr-resnet-50`. Its detections are kept in the workspace, and are used again.
        detect_every: For a video, the most frames from one run of the detector to the next. Optical flow
            carries the boxes through the frames between. By default it is 2.
        merge_classes: Whether an object that has 2D boxes of several classes, such as car and truck, gets
            one box in each frame and one class.
        preset: `vcl`, or a baseline: `sort` or `bytetrack` in 2D, `ab3dmot` in 3D, or `mahalanobis` in both.
        offline: Whether to use later frames too, in order to join tracklets, drop doubtful tracks, fill
            gaps and smooth.
        camera: Whether the preset `vcl` compensates for the camera's pan, zoom and roll in 2D. It estimates
            them from the frames if there are any, and from the boxes.
        settings: Tracker keys whose values replace the preset's, for all classes. With `learn`, it may also
            hold keys of the recipe `appearance`, and with `weights` those of the encoder, such as `size`.
        weights: A pretrained image model, whose features tell the objects apart from the first frame: a timm
            name such as `resnet18.a1_in1k`, `hf:` and a name on the Hugging Face hub, a folder or a file. It
            needs frames. With `learn`, a head is trained on top of it.
        learn: Whether to train ReID embeddings on the tracker's own tracks, and track with them. It needs
            frames or `lidar`, and writes a run into the workspace.
        resume: With `learn`, whether to carry on the run that `checkpoint` names, or else the workspace's
            newest appearance run. The detections, the video or scans, and the settings must be those that
            it began with.
        checkpoint: A finished run of `learn`, whose ReID embeddings are used without training. With `learn`
            and `resume`, it is the run to carry on.
        steps: With `learn`, the number of training steps. By default it is the recipe's.
        minutes: With `learn`, the training time in minutes, in place of `steps`.
        seed: With `learn`, the seed of the initial weights and the batches. By default it is 0.
        film: An `.mp4` file, or a folder for several sequences, to render the tracks into. 3D tracks are
            drawn from above.
        overwrite: Whether to replace output files that are not vcl's own earlier results.
        each: A function that is called with every tracked box, once all sequences have been tracked.
        device: The device of the detector and the ReID network, such as `cpu` or `cuda`. With `auto`, a GPU
            is used if there is one.

    Returns:
        The paths of the outputs, the numbers of tracks and frames, and the scores if there is ground truth.
    """
    companions = CompanionPaths(
        video=_optional_path(video),
        truth=_optional_path(truth),
        calib=_optional_path(calib),
        oxts=_optional_path(oxts),
        lidar=_optional_path(lidar),
    )
    training_flags = merge_overrides(None, steps=steps, minutes=minutes, seed=seed)
    _check_input_flags(companions, scores, frame_rate)
    flags = AppearanceFlags(weights, learn, resume, checkpoint, training_flags)
    flags.check(preset, has_lidar=bool(lidar))
    overrides, recipe_overrides = flags.split_settings(settings)
    _check_keys_have_effect(overrides, offline, flags.uses_appearance)
    if not camera:
        overrides.setdefault("estimate_camera", False)

    source = absolute_path(detections)
    detection_reader, truth_reader = _make_readers(column, truth_column, companions.truth)
    size = parse_frame_size(frame_size) if frame_size else None
    within = None if at is None else parse_time_range(at)
    class_names = split_lone_name(_as_names(classes))
    options = ReadOptions(
        detection_reader, truth_reader, scores, class_names, size, frame_rate, within, merge_classes
    )
    list_sequences = partial(find_sequences, source, reader=detection_reader, has_detector=bool(detector))
    locations = list_sequences(_as_names(only))
    video_detector = None
    if locations[0].detection_files:
        require(
            not detector and detect_every is None,
            f"{source}: these are detections. --detector and --detect-every are for a video.",
        )
    else:
        require(
            not (column or size), f"{source}: --column and --frame-size are for detections. Leave them out."
        )
        # A wrong key or class is refused before the slow detector runs.
        resolve_tracker_config(preset, None, overrides)
        video_detector = VideoDetector(detector, detect_every, device)
        video_detector.check_classes(options.classes)
    names = [location.name for location in locations]
    film_paths = resolve_output_paths(film, names, ".mp4") if film else []

    with workspace.reserve_output_path(_optional_path(out), f"tracks/{source.stem}") as target:
        if out:
            result_paths = resolve_output_paths(target, names, *RESULT_SUFFIXES)
        else:
            result_paths = [target / f"{name}.txt" for name in names]
        input_paths = _list_all_input_paths(list_sequences(()), companions, options, len(locations) == 1)
        check_output_files([*result_paths, *film_paths], input_paths, overwrite=overwrite)

        sequences = _read_sequences(source, locations, companions, options)
        overrides = _adapt_overrides(sequences, preset, overrides)
        video_pass = VideoPass(options, video_detector, camera=camera and is_default_preset(preset))

        appearance = None
        if flags.uses_appearance:
            appearance = flags.add_embeddings(sequences, video_pass, overrides, recipe_overrides, device)
        else:
            for inputs in sequences:
                video_pass.run(inputs, None)
        reid_overrides = appearance.tracker_overrides if appearance else {}
        outputs = _track_and_write(sequences, result_paths, preset, overrides, reid_overrides, offline)

    if film_paths:
        outputs = [_render(output, path) for output, path in zip(outputs, film_paths, strict=True)]
    if each:
        for output in outputs:
            for row in iter_track_rows(output.inputs.name, output.tracks):
                each(row)
    return build_result(outputs, appearance.folder if appearance else None)


def _optional_path(path: StrPath | None) -> Path | None:
    return absolute_path(path) if path else None


def _as_names(names: str | Sequence[str]) -> list[str]:
    return [str(name) for name in as_path_list(names)]


def _make_readers(
    column: str | Sequence[str], truth_column: str | Sequence[str], truth: Path | None
) -> tuple[BoxReader, BoxReader]:
    """Returns the readers of the detections and of the ground truth."""
    require(bool(truth or not truth_column), "--truth-column is for --truth. Add that, or leave it out.")
    truth_reader = BoxReader(ColumnChoices.parse(truth_column, BOX_VOCABULARY, "--truth-column"))
    index = truth_reader.find_index(truth)
    return BoxReader(ColumnChoices.parse(column, BOX_VOCABULARY), index), truth_reader


def _check_input_flags(companions: CompanionPaths, score_scale: str, frame_rate: float | None) -> None:
    if frame_rate is not None and not 0 < frame_rate <= _MAX_FRAME_RATE:
        raise UsageError(f"--frame-rate {frame_rate:g}: it must be above 0, and at most {_MAX_FRAME_RATE:,}.")
    if score_scale not in SCORE_SCALES:
        suggestion = format_suggestion(score_scale, SCORE_SCALES)
        raise UsageError(f"--scores {score_scale}: no such scale. {suggestion}")
    if (companions.oxts or companions.lidar) and not companions.calib:
        raise UsageError("--oxts and --lidar need --calib, which ties them to the camera.")


def _check_keys_have_effect(overrides: Mapping[str, object], offline: bool, uses_appearance: bool) -> None:
    for key in sorted(overrides):
        if key in OFFLINE_KEYS and not offline:
            raise UsageError(
                f"--set {key} would change nothing without --offline. Add that, or leave it out."
            )
        if key in APPEARANCE_KEYS and not uses_appearance:
            raise UsageError(
                f"--set {key} would change nothing without --weights, --learn or --checkpoint. Leave it out."
            )


def _list_all_input_paths(
    locations: list[SequenceLocation],
    companions: CompanionPaths,
    options: ReadOptions,
    is_only_sequence: bool,
) -> list[Path | None]:
    """Returns the paths that no output may replace, even those of sequences that `only` leaves out."""
    paths = []
    for path in {path for location in locations for path in location.detection_files}:
        paths += options.detection_reader.list_input_paths(path)
    for location in locations:
        paths += list_input_paths(location, companions, is_only_sequence, options.truth_reader)
    return paths


def _read_sequences(
    source: Path,
    locations: list[SequenceLocation],
    companions: CompanionPaths,
    options: ReadOptions,
) -> list[SequenceInputs]:
    sequences = []
    for location in locations:
        own_companions = find_companions(companions, location.name, len(locations) == 1, options.truth_reader)
        sequences.append(read_sequence_inputs(location, own_companions, options))
    spaces = {inputs.detections.space for inputs in sequences if len(inputs.detections)}
    require(len(spaces) < 2, f"{source}: it mixes KITTI's detections with others. Track them apart.")
    return sequences


def _adapt_overrides(
    sequences: list[SequenceInputs], preset: str, overrides: dict[str, object]
) -> dict[str, object]:
    """Adds the thresholds that suit the detector's scores, and checks the keys before any slow work."""
    adapted = choose_score_overrides([inputs.detections for inputs in sequences], preset) | overrides
    for inputs in sequences:
        resolve_class_configs(inputs.detections, preset, adapted)
    return adapted


def _track_and_write(
    sequences: list[SequenceInputs],
    paths: list[Path],
    preset: str,
    overrides: dict[str, object],
    reid_overrides: dict[str, object],
    offline: bool,
) -> list[SequenceOutput]:
    """Tracks each sequence. `reid_overrides` apply to those with embeddings, below the user's `overrides`."""
    outputs = []
    with progress_bar("Tracking") as show:
        for index, (inputs, path) in enumerate(zip(sequences, paths, strict=True)):
            show(index / len(sequences), f"{index:,} of {len(sequences):,} sequences")
            has_embeddings = inputs.sequence.embeddings is not None
            own_overrides = reid_overrides | overrides if has_embeddings else overrides
            tracks = track_sequence(inputs.sequence, preset, own_overrides, offline=offline)
            if len(inputs.detections) and not len(tracks):
                _explain_no_tracks(inputs)
            write_result(path, inputs.name, tracks)
            outputs.append(SequenceOutput(inputs=inputs, tracks=tracks, result_path=path, film_path=None))
    return outputs


def _explain_no_tracks(inputs: SequenceInputs) -> None:
    log.warning(
        "%s: its detections make no track. A track needs several in successive frames, near each other and "
        "with good scores (the median is %.2f). See docs/guides/track.md#if-there-are-no-tracks.",
        inputs.name,
        median(inputs.detections.scores.tolist()),
    )


def _render(output: SequenceOutput, path: Path) -> SequenceOutput:
    """Draws a sequence's tracks into a video, unless it has no detections."""
    from vclcli.tasks.plots.track_overlay import draw_tracks

    if not len(output.inputs.detections):
        return output
    draw_tracks(path, output.tracks, output.inputs)
    return replace(output, film_path=path)
