// Calls the server's JSON API. A failure is an Error whose message can be shown as it is.

const NO_ANSWER = "The server does not answer. Check that vcl serve is still running.";
const STILL_SECONDS = 0.1;
const wantsStills = matchMedia("(prefers-reduced-motion: reduce)");

export async function send(address, options = {}) {
  const response = await fetch(address, options).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  if (response.status === 401) document.dispatchEvent(new Event("signed-out"));
  const body = await response.json().catch(() => ({}));
  throw new Error(body.detail ?? `The server answered: ${response.status} ${response.statusText}.`);
}

function buildAddress(route, values) {
  const given = Object.entries(values).filter(([, value]) => value !== null);
  return `api/${route}?${new URLSearchParams(given)}`;
}

export async function get(route, values = {}) {
  return (await send(buildAddress(route, values))).json();
}

export async function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  return (await send(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export async function upload(file, options) {
  return (
    await send(buildAddress("upload", { name: file.name, ...options }), { method: "POST", body: file })
  ).json();
}

export function signIn(token) {
  return send("api/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

export function thumbnailAddress({ path, start, end }) {
  if (!wantsStills.matches) return buildAddress("thumbnail", { path, start, end });
  const middle = (start + end) / 2;
  return buildAddress("thumbnail", { path, start: middle, end: middle + STILL_SECONDS });
}

export function excerptAddress({ path, start, end }) {
  return buildAddress("excerpt", { path, start, end });
}
