// Plays a video of any length as a series of short excerpts, and lets the user select a stretch of it.
// Times are the source's, in seconds, except for the <video> element's own.

import * as api from "./api.js";
import { byId, formatRange, formatTime, make, showError } from "./common.js";
import * as labels from "./labels.js";

export const LONG_VIDEO_SECONDS = 30;
const CONTEXT_SHARE = 0.2; // At least this much of an excerpt lies before the time that is asked for.
const PREFETCH_SECONDS = 10;
const SEEK_DELAY_MS = 150; // Moving on quickly asks for only the last excerpt.
const MIN_SELECTION_SECONDS = 0.1;

const [dialog, video, note] = ["player", "video", "stage-note"].map(byId);
let recording = null; // It is the API's description of the video.
let excerpt = null;
let isLoading = false;
let isPlaying = false;
let time = 0;
let selection = { start: null, end: null };
let stopTime = null;
let hasPrefetched = false;
let seekTimer;

export const isOpen = () => dialog.open;

export async function open(stretch) {
  recording = excerpt = null;
  byId("player-name").textContent = stretch.name;
  byId("player-side").append(byId("labeller"));
  note.textContent = "Loading…";
  dialog.showModal();
  try {
    const described = await api.get("video", { path: stretch.path });
    if (!dialog.open) return;
    recording = described;
  } catch (error) {
    note.textContent = error.message;
    return;
  }
  const isWhole = stretch.start <= recording.start && stretch.end >= recording.end;
  selection = isWhole && isLong() ? { start: null, end: null } : { start: stretch.start, end: stretch.end };
  isPlaying = true;
  seek(stretch.start);
}

export function close() {
  dialog.close();
  release();
}

function release() {
  clearTimeout(seekTimer);
  recording = excerpt = null;
  video.removeAttribute("src");
  video.load();
  byId("side").append(byId("labeller"));
}

function isLong() {
  return recording.end - recording.start > LONG_VIDEO_SECONDS;
}

/** Returns the selected stretch. Until its end is set, it reaches to the time that is shown. */
export function getSelected() {
  const [start, end] = [selection.start, selection.end ?? round(time)];
  if (!recording || start === null || end - start < MIN_SELECTION_SECONDS / 2) return undefined;
  return { path: recording.path, name: recording.name, start, end };
}

export function select({ start, end }) {
  selection = { start, end };
  drawMarks();
}

function round(seconds) {
  return Math.min(Math.max(Math.round(seconds * 100) / 100, recording.start), recording.end);
}

export function markStart() {
  if (!recording) return;
  const start = round(time);
  select({ start, end: selection.end >= start + MIN_SELECTION_SECONDS ? selection.end : null });
}

export function markEnd() {
  if (!recording) return;
  const end = round(time);
  if (selection.start !== null && end >= selection.start + MIN_SELECTION_SECONDS)
    select({ ...selection, end });
  else showError(new Error("Set a start first, and then move on to the end."));
}

/** Returns the usual length of an excerpt. Large frames are slow to decode, and the user waits for them. */
function getExcerptSeconds() {
  const megapixels = (recording.width * recording.height) / 1e6;
  if (megapixels > 4) return 5;
  return megapixels > 1 ? 10 : 20;
}

/** Returns the excerpt to load for a time. It never crosses a jump of the video's clock. */
function chooseExcerpt(wanted, hasContext) {
  const [first, last] = recording.spans.find(([, end]) => wanted < end) ?? recording.spans.at(-1);
  const seconds = getExcerptSeconds();
  const context = CONTEXT_SHARE * seconds;
  if (last - first <= seconds + context) return { path: recording.path, start: first, end: last };
  // Rounded starts let hits that lie close together share an excerpt.
  const start = Math.max(first, hasContext ? Math.floor(wanted / context - 1) * context : wanted);
  return { path: recording.path, start, end: start + seconds + context < last ? start + seconds : last };
}

function seek(wanted, { hasContext = true, delay = 0 } = {}) {
  if (!recording) return;
  const lastTime = recording.spans.at(-1)[1];
  time = Math.min(Math.max(wanted, recording.start), lastTime);
  stopTime = null;
  if (!excerpt || time < excerpt.start || (time >= excerpt.end && excerpt.end < lastTime)) {
    excerpt = chooseExcerpt(time, hasContext);
    time = Math.max(time, excerpt.start);
    [isLoading, hasPrefetched] = [true, false];
    note.textContent = "Loading…";
    video.pause();
    video.removeAttribute("src");
    clearTimeout(seekTimer);
    seekTimer = setTimeout(() => (video.src = api.excerptAddress(excerpt)), delay);
  } else if (!isLoading) {
    video.currentTime = time - excerpt.start;
  }
  drawMarks();
}

export function step(seconds) {
  if (Math.abs(seconds) < 1) setPlaying(false);
  if (!recording) return;
  // A step back into a jump of the clock goes to the pictures before it.
  const before = recording.spans.findLast(([start]) => start <= time + seconds);
  const wanted =
    seconds < 0 && before ? Math.min(time + seconds, before[1] - MIN_SELECTION_SECONDS) : time + seconds;
  seek(wanted, { delay: SEEK_DELAY_MS });
}

function setPlaying(wanted) {
  isPlaying = wanted;
  byId("play").textContent = isPlaying ? "Pause" : "Play";
  if (isLoading || !excerpt) return;
  if (!isPlaying) return video.pause();
  video.play().catch((error) => error.name === "NotAllowedError" && setPlaying(false));
}

export function togglePlaying() {
  setPlaying(!isPlaying);
}

export function replay() {
  const stretch = getSelected();
  if (!stretch) return;
  select(stretch);
  seek(stretch.start);
  stopTime = stretch.end;
  setPlaying(true);
}

function followVideo() {
  if (!recording || isLoading || video.seeking) return;
  if (isPlaying) time = excerpt.start + video.currentTime;
  if (stopTime !== null && time >= stopTime) {
    setPlaying(false);
    seek(stopTime);
  }
  if (isPlaying && !hasPrefetched && excerpt.end - time < PREFETCH_SECONDS && excerpt.end < recording.end) {
    hasPrefetched = true;
    const next = api.excerptAddress(chooseExcerpt(excerpt.end, false));
    api.send(next, { headers: { Range: "bytes=0-0" } }).catch(() => {}); // Playing it will report any fault.
  }
  drawTime();
}

function playOn() {
  if (!recording || isLoading || !isPlaying) return;
  const stop = stopTime;
  if (excerpt.end < recording.spans.at(-1)[1]) {
    seek(excerpt.end, { hasContext: false });
    stopTime = stop;
  } else {
    // A short clip loops.
    const loops = !isLong() && stop === null;
    seek(loops ? recording.start : recording.end);
    setPlaying(loops);
  }
}

async function explainFailure() {
  const failed = excerpt;
  if (!failed) return;
  const message = await api.send(api.excerptAddress(failed), { headers: { Range: "bytes=0-0" } }).then(
    () => "This browser cannot play H.264 video.",
    (error) => error.message,
  );
  if (failed === excerpt) note.textContent = message;
}

function listTracks() {
  return [
    [byId("near-track"), excerpt],
    [byId("whole-track"), recording],
  ];
}

function drawTime() {
  byId("clock").textContent = formatTime(time);
  for (const [track] of listTracks()) {
    Object.assign(track.querySelector("input"), { value: time, ariaValueText: formatTime(time) });
  }
  if (selection.start !== null && selection.end === null) drawSelection();
}

function placeMark(mark, { start, end }, range) {
  const toPercent = (at) => 100 * Math.min(Math.max((at - range.start) / (range.end - range.start), 0), 1);
  mark.hidden = end < range.start || start > range.end;
  Object.assign(mark.style, { left: `${toPercent(start)}%`, width: `${toPercent(end) - toPercent(start)}%` });
  return mark;
}

function drawSelection() {
  const { start, end } = selection;
  for (const [track, range] of listTracks()) {
    placeMark(
      track.querySelector(".selected"),
      { start: start ?? -1, end: end ?? (start === null ? -1 : time) },
      range,
    );
  }
  let text = "Nothing selected";
  if (start !== null) text = end === null ? `${formatTime(start)} to here` : formatRange(selection);
  if (byId("selection").value !== text) byId("selection").value = text;
}

function drawMarks() {
  if (!excerpt) return;
  byId("whole-track").hidden = excerpt.start <= recording.start && excerpt.end >= recording.end;
  const own = labels.all.filter(({ path }) => path === recording.path).sort((a, b) => a.start - b.start);
  for (const [track, range] of listTracks()) {
    const marks = own.map((each) => placeMark(labels.makeColoured(each.label, "span"), each, range));
    track.querySelector(".marks").replaceChildren(...marks, make("span", { className: "selected" }));
    Object.assign(track.querySelector("input"), { min: range.start, max: range.end });
    const [first, last] = track.querySelectorAll("time");
    [first.textContent, last.textContent] = [formatTime(range.start), formatTime(range.end)];
  }
  byId("video-labels").replaceChildren(...own.map(buildLabelButton));
  drawSelection();
  drawTime();
}

function buildLabelButton(label) {
  const onclick = () => {
    select(label);
    replay();
    byId("stage").focus();
  };
  const text = `${label.label} ${formatRange(label)}`;
  return make("li", {}, labels.makeColoured(label.label, "button", { className: "tag", onclick }, text));
}

function followEachFrame() {
  if (!video.paused) requestAnimationFrame(followEachFrame);
  followVideo();
}

video.onloadedmetadata = () => {
  if (!excerpt) return;
  isLoading = false;
  note.textContent = "";
  video.currentTime = time - excerpt.start;
  setPlaying(isPlaying);
};
video.onplay = followEachFrame;
video.onended = playOn;
video.onerror = explainFailure;
video.onclick = togglePlaying;
dialog.onclose = () => dialog.open || release();
byId("close-player").onclick = close;
byId("play").onclick = togglePlaying;
byId("mute").onclick = () => (byId("mute").ariaPressed = video.muted = !video.muted);
byId("mark-start").onclick = markStart;
byId("mark-end").onclick = markEnd;
byId("replay").onclick = replay;
for (const button of dialog.querySelectorAll("[data-step]"))
  button.onclick = () => step(Number(button.dataset.step));
byId("whole-track").oninput = ({ target }) => seek(target.valueAsNumber, { delay: SEEK_DELAY_MS });
// Dragging to the very end must not load the next excerpt, which would move the track under the pointer.
byId("near-track").oninput = ({ target }) =>
  excerpt && seek(Math.min(target.valueAsNumber, excerpt.end - 0.001));
// After a click, Space must play and pause, and not press that button again.
dialog.onclick = ({ target, detail }) =>
  detail && target.closest("button:not(form *)") && byId("stage").focus();
labels.events.addEventListener("change", drawMarks);
