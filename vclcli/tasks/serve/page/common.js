// Small helpers for elements, messages and stretches. A stretch is {path, name, start, end}, in seconds.

export const byId = (id) => document.getElementById(id);

/** Makes an element. Strings among its children become text, never markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showStatus(text) {
  Object.assign(byId("status"), { textContent: text, className: "" });
}

export function showError(error) {
  Object.assign(byId("status"), { textContent: error.message, className: "error" });
}

export function pluralize(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function baseName(path) {
  return path.split(/[\\/]/).at(-1);
}

export function formatTime(seconds) {
  const tenths = Math.round(seconds * 10);
  const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
  const prefix = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${prefix}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export function formatRange({ start, end }) {
  return `${formatTime(start)}–${formatTime(end)}`;
}

export function describe(stretch) {
  return `${baseName(stretch.name)}, ${formatRange(stretch)}`;
}

export function isSame(first, second) {
  return first.path === second.path && first.start === second.start && first.end === second.end;
}

/** Returns whether two stretches share over half of the shorter one. */
export function mostlyOverlap(first, second) {
  const shared = Math.min(first.end, second.end) - Math.max(first.start, second.start);
  return (
    first.path === second.path && 2 * shared > Math.min(first.end - first.start, second.end - second.start)
  );
}
