// Keeps a transcript up to date, and loads its other parts in place.
//
// An entry knows its place (data-seq) and how recent it is (data-version), so it does not matter
// in which order, or how often, the stream and the links bring it.

import { listen, toast } from "./live.js";

/** A reader who is this near the end is taken to be following it. */
const NEAR_END_PX = 120;

/** @typedef {{ entries: [thread: string, html: string][], parts: Record<string, string> }} Update */

/** @param {string} html */
function parsed(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content;
}

/**
 * @param {Element} entry
 * @param {"seq" | "version"} name
 */
function number(entry, name) {
  return Number(entry.getAttribute(`data-${name}`));
}

/**
 * @param {Element} thread
 * @param {Element} entry
 * @param {boolean} [isFuller] Whether it also takes the place of one that is as recent.
 */
function put(thread, entry, isFuller = false) {
  const known = document.getElementById(entry.id);
  if (known) {
    const newerBy = number(entry, "version") - number(known, "version");
    if (newerBy > 0 || (newerBy === 0 && isFuller)) replace(known, entry);
    return;
  }
  let before = thread.lastElementChild;
  while (before && number(before, "seq") > number(entry, "seq")) {
    before = before.previousElementSibling;
  }
  if (before) before.after(entry);
  else thread.prepend(entry);
}

/**
 * What the reader has opened, loaded and focused stays so.
 * @param {Element} known
 * @param {Element} entry
 */
function replace(known, entry) {
  const focused = known.contains(document.activeElement) ? document.activeElement : null;
  const subagent = known.querySelector(".thread");
  if (known.querySelector("details")?.open)
    entry.querySelector("details")?.setAttribute("open", "");
  if (subagent) entry.querySelector(".thread")?.replaceWith(subagent);
  known.replaceWith(entry);
  const heir = focused?.isConnected ? focused : focused && entry.querySelector("summary");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {HTMLAnchorElement} link */
async function load(link) {
  const thread = link.closest(".thread");
  if (!thread || link.ariaBusy) return;
  link.ariaBusy = "true";
  const headers = { accept: "application/json, text/html" };
  const reply = await fetch(link.href, { headers }).catch(() => null);
  const html = reply?.ok ? await reply.text().catch(() => "") : "";
  link.ariaBusy = null;
  const part = parsed(html).querySelector(".thread");
  if (!part) return toast("That could not be loaded. Try again.");

  const anchor = link.matches(".earlier:not([data-load=on-open])") ? link.nextElementSibling : null;
  const top = anchor?.getBoundingClientRect().top;
  for (const entry of part.querySelectorAll(":scope > .entry")) {
    put(thread, entry, link.matches(".rest"));
  }
  const earlier = part.querySelector(":scope > .earlier");
  if (earlier) {
    link.href = earlier.getAttribute("href") ?? "";
    link.textContent = earlier.textContent;
    link.dataset.load = "";
  } else link.remove();
  if (anchor && top !== undefined) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[data-load]") : null;
  if (!(link instanceof HTMLAnchorElement) || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  void load(link);
});

document.addEventListener(
  "toggle",
  ({ target }) => {
    if (!(target instanceof HTMLDetailsElement) || !target.open) return;
    const link = target.querySelector(":scope > .inside > .thread > [data-load=on-open]");
    if (link instanceof HTMLAnchorElement) void load(link);
  },
  { capture: true },
);

/** @param {Element} transcript */
function follow(transcript) {
  const column = transcript.parentElement ?? transcript;
  const beyondEnd = () => column.getBoundingClientRect().bottom - innerHeight;
  const toEnd = () => scrollBy(0, Math.max(0, beyondEnd() + NEAR_END_PX));
  const address = new URL(transcript.getAttribute("data-live") ?? "", location.href);
  /** @type {Map<string, string>} */
  const shown = new Map();

  /** @type {(data: string, event: MessageEvent<string>) => void} */
  const update = (data, { lastEventId }) => {
    const { entries, parts } = /** @type {Update} */ (JSON.parse(data));
    const isFollowing = beyondEnd() < NEAR_END_PX;
    for (const [name, html] of entries) {
      const thread = transcript.querySelector(`[data-thread="${CSS.escape(name)}"]`);
      const entry = parsed(html).firstElementChild;
      if (thread && entry) put(thread, entry);
    }
    for (const [id, html] of Object.entries(parts)) {
      const part = document.getElementById(id);
      // Each connection sends them all, and a button should not be swapped under a finger.
      const isSame = part?.hasChildNodes() && shown.get(id) === html;
      if (!isSame) part?.replaceChildren(parsed(html));
      shown.set(id, html);
    }
    address.searchParams.set("after", lastEventId);
    if (isFollowing && entries.length + (parts.draft?.length ?? 0) > 0) toEnd();
  };

  // A browser has few connections to a server, so a tab that nobody looks at gives up its own.
  let close = () => {};
  const connect = () => {
    close();
    if (!document.hidden) close = listen(() => address.href, { update });
  };
  document.addEventListener("visibilitychange", connect);
  connect();
  if (!location.hash && beyondEnd() > 0) toEnd();
}

const live = document.querySelector(".transcript[data-live]");
if (live) follow(live);
