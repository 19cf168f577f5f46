"""The tracker's keys, with their meanings, units and limits. `presets` gives them their values."""

from typing import Annotated

from pydantic import Field

from vclcli.support.settings import Fraction, Settings, one_of

# A threshold with one of these values has no effect.
NO_LIMIT = 1e6
MAX_FRAME_COUNT = 100_000

FrameCount = Annotated[int, Field(ge=0, le=MAX_FRAME_COUNT)]
Positive = Annotated[float, Field(gt=0, le=NO_LIMIT)]
Weight = Annotated[float, Field(ge=0, le=NO_LIMIT)]
Number = Annotated[float, Field(ge=-NO_LIMIT, le=NO_LIMIT)]

# These keys have an effect only with ReID embeddings, and only in offline tracking, respectively.
APPEARANCE_KEYS = ("appearance_weight", "appearance_neutral")
OFFLINE_KEYS = (
    "break_age",
    "join_gap",
    "join_cost",
    "keep_score",
    "least_length",
    "smoothing",
    "both_ways",
    "extend",
)


class TrackerConfig(Settings):
    """The settings of the tracker for one class of objects.

    The defaults here turn every feature off. A preset turns on those that it uses.
    """

    # Calibration.
    estimate_camera: bool = Field(
        default=False,
        description="For 2D boxes, estimates the camera's pan, zoom and roll as the motion that the tracks "
        "share. Where frames or a `pose` give that motion, it estimates what they leave.",
    )
    estimate_scores: bool = Field(
        default=False,
        description="Divides the scores by the detector's usual one, which 60% of the confident tracks' "
        "detections reach, before they meet any other key. Where stray detections score over 0.5, it also "
        "asks more of `neutral_score` and `keep_score`. Setting a threshold of scores, `confirm` or "
        "`most_logit` makes the default false, so that they apply to the scores as they are.",
    )

    # The Kalman filter.
    estimate_noise: bool = Field(
        default=False,
        description="Estimates the Kalman filter's noise from the detections seen so far. Otherwise the "
        "noise is fixed: ByteTrack's for 2D boxes, and AB3DMOT's for 3D boxes.",
    )
    jitter: Positive = Field(
        default=1,
        description="The factor on the estimated variance of the Kalman filter's measurement noise. It "
        "needs `estimate_noise`.",
    )
    wander: Weight = Field(
        default=1,
        description="The factor on the estimated variance of the process noise of position and size. It "
        "needs `estimate_noise`.",
    )
    agility: Positive = Field(
        default=1,
        description="The factor on the estimated variance of the process noise of velocity. It needs "
        "`estimate_noise`.",
    )
    size_wander: Weight = Field(
        default=1,
        description="A further factor on `wander`, for the size and the yaw. It needs `estimate_noise`.",
    )
    size_agility: Weight = Field(
        default=0,
        description="For 2D boxes, a further factor on `agility`, for the size. With 0, the size has no "
        "velocity. Otherwise a box that grows also speeds up, as an approaching object does. It needs "
        "`estimate_noise`.",
    )
    score_noise: Annotated[float, Field(ge=0, le=2)] = Field(
        default=0,
        description="How much less a low-score detection moves its track. Its measurement noise is "
        "multiplied by `exp(score_noise * (mean logit - logit))`, with logits held between -2 and 6.",
    )
    first_speed: Positive = Field(
        default=1,
        description="The standard deviation of a new track's horizontal velocity, in box heights (2D) or "
        "metres (3D) per frame. It needs `estimate_noise`.",
    )
    tails: Weight = Field(
        default=0,
        description="The degrees of freedom of the Student's t distribution whose negative log-likelihood "
        "is the motion cost. With 0, the motion cost is the Mahalanobis distance.",
    )

    # Association.
    matching: Annotated[str, one_of(("hungarian", "greedy"))] = Field(
        default="hungarian",
        description="The assignment algorithm. `hungarian` finds the best set of matches, and `greedy` "
        "takes the cheapest remaining pair each time.",
    )
    gate: Positive = Field(
        default=NO_LIMIT,
        description="The largest Mahalanobis distance between a track and a detection that may match, in "
        "standard deviations.",
    )
    overlap: Annotated[str, one_of(("iou", "giou", "centre"))] = Field(
        default="iou",
        description="The measure of overlap between a predicted box and a detection: `iou`, `giou` "
        "(generalised IoU), or `centre`, which is minus the distance between them in pixels or metres.",
    )
    least_overlap: Number = Field(
        default=-NO_LIMIT,
        description="The minimum overlap for a match with a high-score detection, in the measure that "
        "`overlap` names.",
    )
    weak_overlap: Number = Field(
        default=-NO_LIMIT,
        description="The minimum overlap for a match with a low-score detection, in the measure that "
        "`overlap` names.",
    )
    motion_weight: Weight = Field(
        default=0, description="The weight of the motion cost (see `tails`) in the cost of a match."
    )
    overlap_weight: Weight = Field(
        default=0, description="The weight of `1 - overlap` in the cost of a match."
    )
    appearance_weight: Weight = Field(
        default=0,
        description="The weight of `appearance_neutral - similarity` in the cost of a match, where the "
        "similarity is the cosine between ReID embeddings. `--learn` fits it.",
    )
    appearance_neutral: Number = Field(
        default=0.5,
        description="The cosine similarity of ReID embeddings that neither raises nor lowers the cost of a "
        "match. `--learn` fits it.",
    )
    score_weight: Number = Field(
        default=0,
        description="The weight of `usual_logit - logit` in the cost of a match, where the logit is that of "
        "the detection's score. It applies only together with ReID embeddings. `--learn` fits it.",
    )
    usual_logit: Number = Field(
        default=0,
        description="The logit of a detection's score that neither raises nor lowers the cost of a match. "
        "`--learn` fits it.",
    )
    age_cost: Weight = Field(
        default=0,
        description="The weight of `log(1 + frames since the track's last detection)` in the cost of a "
        "match, and of a join with `--offline`.",
    )
    tentative_cost: Weight = Field(
        default=0, description="What a match costs more while its track's score is below `confirm`."
    )
    most_cost: Number = Field(
        default=1000, description="A match with a high-score detection must cost less than this."
    )
    weak_cost: Number = Field(
        default=1000, description="A match with a low-score detection must cost less than this."
    )
    leap: Weight = Field(
        default=0,
        description="For 2D boxes, how far a track with one detection may move in a frame without any "
        "overlap, in lengths of its box's longer side. If the next frame repeats that step, or any track's "
        "last long step, it becomes the track's velocity. A stricter `least_overlap` or `gate` than the "
        "preset's makes the default 0.",
    )

    # The life of a track.
    weak_score: Fraction = Field(
        default=0,
        description="ByteTrack's low threshold, a probability. Detections from this score up to "
        "`strong_score` are matched in a second pass, to the tracks that are still unmatched.",
    )
    strong_score: Fraction = Field(
        default=0,
        description="ByteTrack's high threshold, a probability. Detections with at least this score are "
        "matched in the first pass.",
    )
    birth_score: Fraction = Field(
        default=0,
        description="ByteTrack's new-track threshold, a probability. An unmatched detection with at least "
        "this score starts a track.",
    )
    far_bonus: Number = Field(
        default=0,
        description="For 3D boxes, the amount added to a detection's logit for every 50 m of distance, "
        "because far objects return few lidar points and so score low.",
    )
    neutral_score: Fraction = Field(
        default=0,
        description="The detection score, a probability, that leaves a track's score unchanged. Each match "
        "adds `min(logit, most_logit) - logit(neutral_score)` to the track's score, which stays between "
        "-12 and 12.",
    )
    most_logit: Number = Field(
        default=6, description="The cap on the logit that one detection adds to its track's score."
    )
    confirm: Number = Field(
        default=-NO_LIMIT,
        description="The minimum track score, in logits (see `neutral_score`), of a confirmed track. Only "
        "confirmed tracks are reported.",
    )
    steady_hits: FrameCount = Field(
        default=0,
        description="Online, a track that has a detection of at least `birth_score` in this many successive "
        "frames has its score raised to `confirm`. With `--offline`, a track of only such detections is kept "
        "if their scores hardly vary. With 0, neither happens. A higher `confirm`, `neutral_score` or "
        "`keep_score` than the preset's makes the default 0.",
    )
    min_hits: FrameCount = Field(
        default=1,
        description="The minimum number of detections of a confirmed track. It is waived for this many "
        "frames at the start of a sequence.",
    )
    tentative_age: FrameCount = Field(
        default=MAX_FRAME_COUNT,
        description="The maximum age of an unconfirmed track: the number of frames that it survives without "
        "a detection. `max_age` applies too.",
    )
    max_age: FrameCount = Field(
        default=1,
        description="The maximum age of a confirmed track: the number of frames that it survives without a "
        "detection.",
    )
    patience: Positive = Field(
        default=NO_LIMIT,
        description="The maximum age per hit: a track survives without a detection for at most this many "
        "frames for each detection that it has had.",
    )
    seniority: Weight = Field(
        default=0,
        description="The new-track penalty. A match costs `seniority * exp(-hits / 30)` more, so an old "
        "track wins a detection over a new duplicate.",
    )

    # The reported boxes.
    coast: FrameCount = Field(
        default=0,
        description="The number of frames for which a track without a detection is still reported, at its "
        "predicted position.",
    )
    coast_error: Positive = Field(
        default=NO_LIMIT,
        description="A predicted box is reported only while the standard deviation of its position is below "
        "this, in box heights (2D) or metres (3D).",
    )
    follow: Fraction = Field(
        default=0,
        description="The blend between the Kalman filter's box (0) and the matched detection (1) in the "
        "reported box.",
    )
    project: bool = Field(
        default=False,
        description="For 3D boxes with `--calib`, reports the projection of the tracked box as the 2D box. "
        "Otherwise the 2D box is that of the last detection.",
    )
    narrow: Fraction = Field(
        default=0,
        description="The fraction cut off the width of a projected box, because a person does not fill the "
        "corners of a cuboid.",
    )

    # Offline tracking.
    break_age: FrameCount = Field(
        default=MAX_FRAME_COUNT,
        description="With `--offline`, a tracklet's maximum age: it ends after this many frames without a "
        "detection. `max_age` applies too.",
    )
    both_ways: bool = Field(
        default=False,
        description="With `--offline`, also tracks backwards in time, and cuts a tracklet wherever the two "
        "directions disagree.",
    )
    join_gap: FrameCount = Field(
        default=30,
        description="With `--offline`, the longest gap between two tracklets that may be joined, in frames.",
    )
    join_cost: Number = Field(
        default=0,
        description="With `--offline`, two tracklets are joined only if the cost is below this. The cost is "
        "the negative log-likelihood of their motion, plus the appearance cost.",
    )
    keep_score: Fraction = Field(
        default=0,
        description="With `--offline`, the minimum mean score of a track that is kept, a probability. The "
        "mean is taken over logits.",
    )
    least_length: FrameCount = Field(
        default=1,
        description="With `--offline`, the minimum number of detections of a track that is kept.",
    )
    smoothing: Positive = Field(
        default=1,
        description="With `--offline`, the factor on the stiffness of the Whittaker smoother. Larger values "
        "give smoother paths.",
    )
    extend: Annotated[int, Field(ge=0, le=100)] = Field(
        default=0,
        description="With `--offline`, the number of frames by which a track is continued before its first "
        "detection and after its last. A 2D box is reported there only inside the image.",
    )
