// Draws a page's `data-fresh` parts again when the bot has been reloaded, or an eval has ended.

import { listen } from "./live.js";

let wanted = "";
let isBusy = false;

/** @param {ParentNode} page */
function versionOf(page) {
  return page.querySelector("[data-version][data-fresh]")?.getAttribute("data-version");
}

/**
 * What is ticked, unfolded and focused stays so.
 * @param {Element} part
 * @param {Element} fresh
 */
function redraw(part, fresh) {
  const controls = () => [...document.querySelectorAll(`#${part.id} :is(a, button, input)`)];
  const focused = controls().find((control) => control === document.activeElement);
  for (const box of part.querySelectorAll("input[type=checkbox]:checked")) {
    fresh.querySelector(`[name="${box.getAttribute("name")}"]`)?.setAttribute("checked", "");
  }
  fresh.toggleAttribute("open", part.hasAttribute("open"));
  part.replaceWith(fresh);
  const heir = focused && controls().find((control) => control.isEqualNode(focused));
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

async function refresh() {
  if (isBusy || wanted === versionOf(document)) return;
  const asked = wanted;
  isBusy = true;
  const reply = await fetch(location.href).catch(() => null);
  const page = new DOMParser().parseFromString(
    (await reply?.text().catch(() => "")) ?? "",
    "text/html",
  );
  isBusy = false;
  // What the page is about has gone, and the server says so best.
  if (reply?.status === 404) return location.reload();
  for (const part of document.querySelectorAll("[data-fresh]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) redraw(part, fresh);
  }
  if (wanted !== asked) await refresh();
}

/** @param {string} told */
function version(told) {
  wanted = told;
  void refresh();
}

// A browser has few connections to a server, so a tab that nobody looks at gives up its own.
let close = () => {};
function connect() {
  close();
  if (!document.hidden) close = listen("/playground/live", { version });
}
document.addEventListener("visibilitychange", connect);
connect();
