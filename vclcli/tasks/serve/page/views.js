// The four views that fill the grid: videos, results, proposals and labelled stretches.

import * as api from "./api.js";
import { byId, describe, isSame, make, mostlyOverlap, pluralize } from "./common.js";
import * as grid from "./grid.js";
import * as labels from "./labels.js";

const PAGE_SIZE = 24;
const MAX_SKIPPED = 1000;

// A view's `load` returns its next state: its stretches, the note below them, and whether there are more.
const views = {
  videos: { load: loadVideos },
  results: { load: loadResults },
  proposals: { load: loadProposals },
  labelled: { load: loadLabelled },
};
let info;
let query = { text: "", like: [], unlike: [], file: null };
export let current = "videos";

async function loadVideos(shown) {
  const name = byId("name-filter").value;
  const { total, videos } = await api.get("videos", { name, offset: shown.length, k: PAGE_SIZE });
  const stretches = [...shown, ...videos];
  const note = total
    ? `${stretches.length} of ${pluralize(total, "video")}`
    : "No video has that in its name.";
  return { stretches, note, hasMore: stretches.length < total };
}

async function loadResults(shown) {
  const { file, ...examples } = query;
  if (!file && !query.text && !query.like.length) {
    const ways = info.abilities.includes("text") ? "Type some words, drop a file here," : "Drop a clip here,";
    return { stretches: [], note: `${ways} or press “More like this” on any video.` };
  }
  if (file?.size > info.max_upload_bytes) {
    throw new Error(
      `${file.name}: it is over the limit of ${info.max_upload_bytes / 2 ** 20} MB. Cut it shorter.`,
    );
  }
  const k = Math.min(shown.length + PAGE_SIZE, info.max_results);
  const options = { k, per_video: Number(byId("per-video").value) || null };
  const stretches = await (file
    ? api.upload(file, options)
    : api.post("search", { ...examples, ...options }));
  const note = stretches.length
    ? `${pluralize(stretches.length, "result")}, the most similar first`
    : "Nothing found.";
  return { stretches, note, hasMore: stretches.length === k && k < info.max_results };
}

async function loadProposals(shown) {
  await labels.refresh();
  const skip = shown.filter(({ isSkipped }) => isSkipped).slice(-MAX_SKIPPED);
  const proposed = await api.post("proposals", { seconds: Number(byId("seconds").value), skip });
  const stretches = [...shown.filter((old) => !proposed.some((each) => isSame(each, old))), ...proposed];
  return {
    stretches,
    note: proposed.length ? "" : "Nothing is left to label. Test videos are never proposed.",
  };
}

function loadLabelled(shown, extra = PAGE_SIZE) {
  const name = byId("class-filter").value;
  const matching = labels.all.filter(({ label }) => !name || label === name).reverse();
  const stretches = matching.slice(0, Math.max(shown.length + extra, PAGE_SIZE));
  const note = matching.length
    ? `${pluralize(matching.length, "label")}, the newest first`
    : "No labels yet.";
  return { stretches, note, hasMore: stretches.length < matching.length };
}

function draw() {
  const { stretches = [], note = "", hasMore = false, isLoading = false, hasFailed = false } = views[current];
  grid.show(stretches);
  byId("grid").ariaBusy = isLoading;
  byId("grid-note").textContent = isLoading ? "Working…" : note;
  byId("grid-note").classList.toggle("error", hasFailed && !isLoading);
  byId("more").hidden = isLoading || !(hasMore || hasFailed);
  byId("more").textContent = hasFailed ? "Try again" : "Show more";
}

/** Loads a view, from its start or after the stretches that it has. Of two loads, the later one counts. */
export async function load(name, { isMore = false, takesFocus = true } = {}) {
  const view = views[name];
  const shown = isMore ? (view.stretches ?? []) : [];
  const ticket = Object.assign(view, { stretches: shown, isLoading: true, ticket: Symbol() }).ticket;
  if (name === current) {
    draw();
    grid.select(-1, false); // A key that is pressed too early must not label an old card.
  }
  const focusedBefore = document.activeElement;
  let state;
  try {
    state = { hasMore: false, hasFailed: false, ...(await view.load(shown)) };
  } catch (error) {
    state = { hasFailed: true, note: error.message };
  }
  if (ticket !== view.ticket) return;
  Object.assign(view, state, { isLoading: false });
  if (name !== current) return;
  draw();
  const first = name === "proposals" ? view.stretches.findIndex(isOpen) : shown.length;
  const isTyping = document.activeElement !== focusedBefore && document.activeElement.matches("input");
  grid.select(Math.min(first, view.stretches.length - 1), takesFocus && !isTyping);
}

export function open(name, { reloads = false } = {}) {
  current = name;
  byId("grid").dataset.view = name;
  for (const tab of document.querySelectorAll("nav button"))
    tab.ariaCurrent = tab.dataset.view === name || null;
  for (const tools of document.querySelectorAll("[data-tools]")) tools.hidden = tools.dataset.tools !== name;
  if (reloads || name === "labelled" || !views[name].stretches) return load(name);
  draw();
  if (name === "proposals") return advance();
  grid.select(Math.min(0, views[name].stretches.length - 1));
}

/** Returns whether a proposal still waits for an answer. */
function isOpen(stretch) {
  return (
    !stretch.isSkipped && !stretch.isSaving && !labels.all.some((label) => mostlyOverlap(label, stretch))
  );
}

/** Selects the next card to label. After the last proposal, it asks for more. */
export function advance() {
  if (current !== "proposals") return grid.move(1);
  const next = views.proposals.stretches.findIndex(isOpen);
  return next >= 0 ? grid.select(next) : load("proposals", { isMore: true });
}

export function skip(stretch) {
  if (current !== "proposals") return;
  stretch.isSkipped = true;
  grid.drawTags();
  advance();
}

/** Searches by a new query, or by the last one with some changes. */
export function search(changes, { isNew = true } = {}) {
  query = { ...(isNew ? { text: "", like: [], unlike: [] } : query), file: null, ...changes };
  byId("words").value = query.text;
  byId("examples").replaceChildren(
    ...(query.file ? [buildExample(`Like ${query.file.name}`, { file: null })] : []),
    ...(query.text ? [buildExample(`“${query.text}”`, { text: "" })] : []),
    ...["like", "unlike"].flatMap((kind) =>
      query[kind].map((stretch) => {
        const rest = { [kind]: query[kind].filter((other) => other !== stretch) };
        return buildExample(`${kind === "like" ? "Like" : "Not like"} ${describe(stretch)}`, rest, stretch);
      }),
    ),
  );
  return open("results", { reloads: true });
}

/** Adds a stretch to the query. `kind` is "like" or "unlike". */
export function addExample(kind, stretch) {
  const [like, unlike] = [query.like, query.unlike].map((each) =>
    each.filter((other) => !isSame(other, stretch)),
  );
  const examples = { like, unlike };
  examples[kind].push(stretch);
  return search(examples, { isNew: false });
}

function buildExample(text, withoutIt, stretch) {
  const onclick = () => search(withoutIt, { isNew: false });
  const picture = stretch ? [make("img", { src: api.thumbnailAddress(stretch), alt: "" })] : [];
  const remove = make("button", { ariaLabel: `Remove from the query: ${text}`, onclick }, "×");
  return make("li", { className: "example" }, ...picture, make("span", {}, text), remove);
}

function showNewLabels() {
  const filter = byId("class-filter");
  const options = labels.classes.map((name) => new Option(name, name, false, name === filter.value));
  filter.replaceChildren(new Option("all", ""), ...options);
  if (current !== "labelled" || views.labelled.isLoading) return grid.drawTags();
  Object.assign(views.labelled, loadLabelled(views.labelled.stretches, 0));
  draw();
}

export function start(serverInfo) {
  info = serverInfo;
  for (const tab of document.querySelectorAll("nav button")) tab.onclick = () => open(tab.dataset.view);
  byId("more").onclick = () => load(current, { isMore: true });
  byId("name-filter").oninput = () => load("videos", { takesFocus: false });
  for (const id of ["per-video", "seconds", "class-filter"]) {
    byId(id).onchange = () => load(current, { takesFocus: false });
  }
  labels.events.addEventListener("change", showNewLabels);
  open("videos");
}
