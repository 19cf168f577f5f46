// Holds the labels, sends changes one after another, and undoes them. It shows only what has been saved.

import * as api from "./api.js";
import { describe, make, showError, showStatus } from "./common.js";

const GOLDEN_ANGLE = 137.5; // Hues that are this far apart stay distinct for the longest.

/** Fires "change" whenever `all` or `classes` may have changed. */
export const events = new EventTarget();
export let all = [];
/** The classes in the order of their keys. It only grows, so that a key keeps its meaning. */
export const classes = [];

const history = [];
let queue = Promise.resolve();

function enqueue(job) {
  queue = queue.then(job).catch(showError);
  return queue;
}

async function read() {
  all = await api.get("labels");
  classes.push(...new Set(all.map(({ label }) => label).filter((name) => !classes.includes(name))));
  events.dispatchEvent(new Event("change"));
}

/** Reads the labels again once all changes are saved, since a spreadsheet or a colleague may add some. */
export function refresh() {
  return enqueue(read);
}

export function canUndo() {
  return history.length > 0;
}

async function save(change) {
  const done = await api.post("labels", change).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  const [[added], [removed]] = [done.added, done.removed];
  if (added || removed) history.push(done);
  if (added) showStatus(`Saved “${added.label}” for ${describe(added)}.`);
  else if (removed) showStatus(`Removed “${removed.label}” from ${describe(removed)}.`);
  else showStatus(change.add ? "It has that label already." : "The selection has no label to remove.");
  await read();
  return true;
}

/** Labels a stretch, and removes the labels that `isReplaced` picks. It resolves to true once saved. */
export async function add(stretch, text, isReplaced = () => false) {
  const typed = text.normalize();
  // `prepare` joins classes that differ only in letter case, unless they are single letters.
  const isSpelling = (name) => typed.length > 1 && name.toLowerCase() === typed.toLowerCase();
  const label = classes.includes(typed) ? typed : (classes.find(isSpelling) ?? typed);
  const isNew = !classes.includes(label);
  if (isNew) classes.push(label); // Its key works at once, and is taken back if the label is refused.
  const isSaved = await enqueue(() => {
    const remove = all.filter((old) => old.label === label && isReplaced(old));
    return save({ add: [{ ...stretch, label }], remove });
  });
  if (isNew && !isSaved) {
    classes.splice(classes.indexOf(label), 1);
    events.dispatchEvent(new Event("change"));
  }
  return isSaved;
}

export function remove(isRemoved) {
  return enqueue(() => save({ remove: all.filter(isRemoved) }));
}

/** Undoes this page's latest change, and resolves to the stretch that it was about. */
export function undo() {
  return enqueue(async () => {
    if (!canUndo()) return showStatus("There is nothing to undo.");
    const { added, removed } = history.at(-1);
    await api.post("labels", { add: removed, remove: added });
    history.pop();
    const stretch = added[0] ?? removed[0];
    showStatus(
      `Undid the ${added.length ? "label" : "removal of"} “${stretch.label}” on ${describe(stretch)}.`,
    );
    await read();
    return stretch;
  });
}

/** Makes an element in the colour of a class. */
export function makeColoured(name, tag, properties, ...children) {
  const element = make(tag, properties, ...children);
  element.style.setProperty("--hue", 25 + classes.indexOf(name) * GOLDEN_ANGLE);
  return element;
}
