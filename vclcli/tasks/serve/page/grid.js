// The grid of moving thumbnails, one of which is selected.

import { thumbnailAddress } from "./api.js";
import { baseName, byId, describe, formatRange, isSame, make, mostlyOverlap } from "./common.js";
import * as labels from "./labels.js";

const MAX_TAGS = 3;
const list = byId("grid");
let stretches = [];
let selectedIndex = -1;
let maxExampleSeconds;

export function getSelected() {
  return stretches[selectedIndex];
}

/** Shows these stretches. Cards that stay are kept, so that their thumbnails play on. */
export function show(newStretches) {
  const hadFocus = list.contains(document.activeElement);
  const kept = new Map(stretches.map((stretch, index) => [stretch, list.children[index]]));
  stretches = [...newStretches];
  list.replaceChildren(...stretches.map((stretch) => kept.get(stretch) ?? buildCard(stretch)));
  drawTags();
  select(Math.min(Math.max(selectedIndex, 0), stretches.length - 1), hadFocus);
}

/** Selects a card, or none for -1. Only that card is in the order of the Tab key. */
export function select(index, takesFocus = true) {
  selectedIndex = index;
  [...list.children].forEach((card, position) => {
    card.ariaCurrent = position === index ? "true" : null;
    for (const each of [card, ...card.querySelectorAll("button")])
      each.tabIndex = position === index ? 0 : -1;
  });
  if (takesFocus) focus();
}

export function selectStretch(stretch) {
  const index = stretches.findIndex((each) => isSame(each, stretch));
  if (index >= 0) select(index);
}

export function focus() {
  const card = list.children[selectedIndex];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
}

export function move(across, down = 0) {
  const columns = getComputedStyle(list).gridTemplateColumns.split(" ").length;
  const index = selectedIndex + across + down * columns;
  select(index in stretches ? index : selectedIndex);
}

export function drawTags() {
  const labelsByPath = Map.groupBy(labels.all, ({ path }) => path);
  stretches.forEach((stretch, index) => {
    const near = (labelsByPath.get(stretch.path) ?? []).filter((label) => mostlyOverlap(label, stretch));
    const own = near.filter((label) => isSame(label, stretch));
    const names = [...new Set((own.length ? own : near).map(({ label }) => label))].slice(0, MAX_TAGS);
    const tags = names.map((name) =>
      labels.makeColoured(name, "span", { className: "tag" }, own.length ? name : `partly ${name}`),
    );
    if (!own.length && stretch.isSkipped) tags.push(make("span", { className: "tag plain" }, "skipped"));
    list.children[index].querySelector(".tags").replaceChildren(...tags);
  });
}

function buildCard(stretch) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  card.ariaLabel = describe(stretch);
  card.querySelector(".thumbnail").ariaLabel = `Play ${describe(stretch)}`;
  card.querySelector("img").src = thumbnailAddress(stretch);
  Object.assign(card.querySelector(".name"), { textContent: baseName(stretch.name), title: stretch.name });
  const facts = "score" in stretch ? [stretch.score.toFixed(2), stretch.label] : [];
  if (["test", "val"].includes(stretch.split)) facts.push(stretch.split);
  card.querySelector(".facts").textContent = [formatRange(stretch), ...facts].filter(Boolean).join(" · ");
  const isTooLong = stretch.end - stretch.start > maxExampleSeconds;
  card.querySelector(isTooLong ? "[data-action=similar]" : ".actions [data-action=play]").remove();
  return card;
}

/** Calls `actions[name](stretch)` when a card's button of that name is pressed. */
export function start(info, actions) {
  maxExampleSeconds = info.max_example_seconds;
  list.addEventListener("click", ({ target }) => {
    const card = target.closest(".card");
    if (!card) return;
    select([...list.children].indexOf(card));
    actions[target.closest("button")?.dataset.action]?.(getSelected());
  });
}
