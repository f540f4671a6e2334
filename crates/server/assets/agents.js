// Keeps the list of agents fresh, and filters it as one types.

import { connection } from "./live.js";

const REFRESH_MS = 3000;
const TYPING_MS = 150;

let timer = 0;
let asking = new AbortController();
let shown = "";

/** @param {number} wait */
function refreshIn(wait) {
  clearTimeout(timer);
  timer = setTimeout(refresh, wait);
}

async function refresh() {
  if (document.hidden) return;
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  try {
    const headers = { accept: "application/json, text/html" };
    const reply = await fetch(location.href, { headers, signal });
    if (reply.status === 401) return location.reload();
    connection(reply.ok);
    if (reply.ok) show(new DOMParser().parseFromString(await reply.text(), "text/html"));
  } catch {
    if (signal.aborted) return;
    connection(false);
  }
  refreshIn(REFRESH_MS);
}

/** @param {Document} page */
function show(page) {
  const [list, fresh] = [document, page].map((it) => it.getElementById("agents"));
  if (!list || !fresh || fresh.innerHTML === shown) return;
  shown = fresh.innerHTML;
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  list.replaceChildren(...fresh.childNodes);
  const heir = focused && list.querySelector(`a[href="${CSS.escape(focused)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

const filters = document.getElementById("filters");
if (filters instanceof HTMLFormElement) {
  /** @param {number} wait */
  const apply = (wait) => {
    const query = new URLSearchParams();
    for (const [name, value] of new FormData(filters)) if (value) query.set(name, String(value));
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refreshIn(wait);
  };
  filters.addEventListener("input", () => apply(TYPING_MS));
  filters.addEventListener("submit", (event) => {
    event.preventDefault();
    apply(0);
  });
}

document.addEventListener("visibilitychange", () => refreshIn(0));
refreshIn(REFRESH_MS);
