// Starts the page, and connects its keys and buttons to the grid, the player and the labels.

import * as api from "./api.js";
import { baseName, byId, isSame, make, mostlyOverlap, pluralize, showError } from "./common.js";
import * as grid from "./grid.js";
import * as labels from "./labels.js";
import * as player from "./player.js";
import * as views from "./views.js";

const CLASS_KEYS = [..."1234567890"];

/** Calls `action` with the stretch that is selected in the player or the grid, or says that there is none. */
function withSelection(action) {
  const stretch = player.isOpen() ? player.getSelected() : grid.getSelected();
  if (stretch) return action(stretch);
  showError(new Error(player.isOpen() ? "Set a start and an end first." : "Select a video first."));
}

function label(name) {
  return withSelection(async (stretch) => {
    if (player.isOpen()) {
      player.select(stretch);
      // Moving the ends of a label and giving the same class again adjusts that label.
      return labels.add(stretch, name, (old) => mostlyOverlap(old, stretch));
    }
    // The selection moves on at once, so that quick keys each label their own card.
    const saving = labels.add(stretch, name);
    stretch.isSaving = true;
    views.advance();
    const isSaved = await saving;
    stretch.isSaving = false;
    if (!isSaved) grid.selectStretch(stretch);
  });
}

function unlabel() {
  return withSelection((stretch) => labels.remove((old) => isSame(old, stretch)));
}

async function undo() {
  const stretch = await labels.undo();
  if (stretch && !player.isOpen()) grid.selectStretch(stretch);
}

function findSimilar(stretch) {
  player.close();
  return views.search({ like: [stretch] });
}

function focusSelection() {
  return player.isOpen() ? byId("stage").focus() : grid.focus();
}

function drawClasses() {
  const counts = Map.groupBy(labels.all, (each) => each.label);
  const buttons = labels.classes.map((name, index) =>
    labels.makeColoured(
      name,
      "button",
      { className: "class", onclick: () => label(name), ariaKeyShortcuts: CLASS_KEYS[index] ?? null },
      ...(index in CLASS_KEYS ? [make("kbd", { ariaHidden: true }, CLASS_KEYS[index])] : []),
      make("span", {}, name),
      make("span", { className: "count" }, counts.get(name)?.length ?? 0),
    ),
  );
  const focused = [...byId("classes").children].indexOf(document.activeElement);
  const hint = make("p", { className: "muted" }, "Type the first class below. It then gets a key.");
  byId("classes").replaceChildren(...(buttons.length ? buttons : [hint]));
  buttons[focused]?.focus();
  byId("class-names").replaceChildren(...labels.classes.map((name) => new Option(name)));
  byId("label-count").textContent = labels.all.length;
  byId("undo").disabled = !labels.canUndo();
}

const cardActions = {
  play: player.open,
  similar: findSimilar,
  like: (stretch) => views.addExample("like", stretch),
  unlike: (stretch) => views.addExample("unlike", stretch),
  skip: views.skip,
};
const commonKeys = {
  ...Object.fromEntries(
    CLASS_KEYS.map((key, index) => [key, () => index in labels.classes && label(labels.classes[index])]),
  ),
  n: () => byId("class-name").focus(),
  u: undo,
  delete: unlabel,
  backspace: unlabel,
  m: () => withSelection(findSimilar),
  "?": () => byId("keys").showModal(),
};
const gridKeys = {
  ...commonKeys,
  arrowleft: () => grid.move(-1),
  arrowright: () => grid.move(1),
  arrowup: () => grid.move(0, -1),
  arrowdown: () => grid.move(0, 1),
  enter: () => withSelection(cardActions.play),
  "+": () => withSelection(cardActions.like),
  "-": () => withSelection(cardActions.unlike),
  s: () => withSelection(cardActions.skip),
  "/": () => byId("words").select(),
};
const playerKeys = {
  ...commonKeys,
  " ": player.togglePlaying,
  arrowleft: ({ shiftKey }) => player.step(shiftKey ? -10 : -1),
  arrowright: ({ shiftKey }) => player.step(shiftKey ? 10 : 1),
  ",": () => player.step(-0.1),
  ".": () => player.step(0.1),
  i: player.markStart,
  o: player.markEnd,
  r: player.replay,
};

function handleKey(event) {
  const key = event.key?.toLowerCase();
  if (byId("keys").open || byId("app").hidden || event.altKey) return;
  let action = (player.isOpen() ? playerKeys : gridKeys)[key];
  if (event.ctrlKey || event.metaKey) action = key === "z" && !event.shiftKey && undo;
  if (event.target.matches("input:not([type=range]), select")) action = key === "escape" && focusSelection;
  if (event.target.matches("button, a, summary") && ["enter", " "].includes(key)) return;
  if (!action) return;
  event.preventDefault();
  // A key that is held down may move, but must not label a whole row of cards.
  if (!event.repeat || key.startsWith("arrow") || [",", "."].includes(key)) action(event);
}

function describeServer(info) {
  const [knowsText, knowsPhotos] = ["text", "image"].map((ability) => info.abilities.includes(ability));
  document.title = `${baseName(info.data)} · vcl`;
  Object.assign(byId("set-name"), { textContent: baseName(info.data), title: info.data });
  const model = baseName(info.model.replace(/[\\/]checkpoint\.pt$/, ""));
  byId("set-facts").textContent = `${pluralize(info.videos, "video")} · ${model}`;
  byId("labels-file").textContent = info.labels;
  byId("commands").textContent = info.commands.join("\n");
  const hasOnlyClips = info.longest <= player.LONG_VIDEO_SECONDS;
  byId("stretch-length").hidden = byId("background-advice").hidden = hasOnlyClips;
  byId("choose-file").textContent = knowsText
    ? "By a file…"
    : `Search by a ${knowsPhotos ? "photo or " : ""}clip…`;
  byId("words").hidden = byId("search-words").hidden = !knowsText;
  if (knowsText && knowsPhotos) return;
  const lacks = [!knowsText && "words", !knowsPhotos && "photos"].filter(Boolean).join(" or ");
  const advice = "For those, start vcl serve with --weights hf:google/siglip2-base-patch16-224.";
  Object.assign(byId("model-limits"), {
    hidden: false,
    textContent: `This model cannot search by ${lacks}. ${advice}`,
  });
}

function acceptFiles() {
  const searchBy = (file) => {
    if (!file) return;
    player.close();
    views.search({ file });
  };
  byId("choose-file").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    searchBy(target.files[0]);
    target.value = "";
  };
  document.ondragover = (event) => {
    event.preventDefault();
    byId("drop").hidden = !event.dataTransfer.types.includes("Files");
  };
  document.ondragleave = ({ relatedTarget }) => (byId("drop").hidden ||= !relatedTarget);
  document.ondrop = (event) => {
    event.preventDefault();
    byId("drop").hidden = true;
    searchBy(event.dataTransfer.files[0]);
  };
  document.onpaste = ({ clipboardData }) => searchBy(clipboardData.files[0]);
}

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

function askForToken() {
  player.close();
  byId("app").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function start(info) {
  describeServer(info);
  byId("app").hidden = false;
  document.onkeydown = handleKey;
  grid.start(info, cardActions);
  acceptFiles();
  byId("show-keys").onclick = commonKeys["?"];
  byId("similar").onclick = commonKeys.m;
  byId("unlabel").onclick = unlabel;
  byId("undo").onclick = undo;
  byId("player").addEventListener("close", grid.focus);
  onSubmit("search", () => views.search({ text: byId("words").value.trim() }));
  onSubmit("new-class", () => {
    const name = byId("class-name").value.trim();
    byId("new-class").reset();
    byId("class-name").blur();
    focusSelection();
    label(name);
  });
  labels.events.addEventListener("change", drawClasses);
  window.onfocus = labels.refresh;
  labels.refresh();
  views.start(info);
}

document.addEventListener("signed-out", askForToken);
onSubmit("sign-in", () =>
  api.signIn(byId("token").value.trim()).then(
    () => location.reload(),
    () => (byId("sign-in-error").textContent = "That is not the token, or the server has stopped."),
  ),
);
api.get("info").then(start, (error) => {
  if (byId("sign-in").hidden) document.body.append(make("p", { className: "empty error" }, error.message));
});
