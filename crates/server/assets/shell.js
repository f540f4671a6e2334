// Comforts that every page has. Each page works without them.

import { dismissLater, post, toast } from "./live.js";
import "./palette.js";
import "./times.js";

/** Long enough to swallow a double click, and over by the time that a download has begun. */
const BUSY_MS = 3000;
const CHANGED_FILTER = "changed filter";

/** @param {Element} button */
async function copy(button) {
  const code = button.parentElement?.querySelector("code");
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    toast("Copied.");
  } catch {
    // There is no clipboard over plain HTTP.
    getSelection()?.selectAllChildren(code);
  }
}

/**
 * For browsers that do not know `commandfor`.
 * @param {Element} button
 */
function command(button) {
  const dialog = document.getElementById(button.getAttribute("commandfor") ?? "");
  if (!(dialog instanceof HTMLDialogElement)) return;
  if (button.getAttribute("command") === "close") dialog.close();
  else dialog.showModal();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.hasAttribute("data-copy")) void copy(button);
  if (button?.hasAttribute("commandfor") && !("commandForElement" in button)) command(button);
});

document.addEventListener("change", ({ target }) => {
  // Typed text waits for Enter, or leaving the field would swallow the click that left it.
  if (!(target instanceof Element) || target.matches("[type=search], [type=text]")) return;
  const form = target.closest("form[data-autosubmit]");
  if (!(form instanceof HTMLFormElement)) return;
  sessionStorage.setItem(CHANGED_FILTER, `${location.pathname} ${target.getAttribute("name")}`);
  form.requestSubmit();
});

// An arrow key changes a filter and so loads a page, on which the next press must find it again.
for (const filter of document.querySelectorAll("[data-autosubmit] select")) {
  const id = `${location.pathname} ${filter.getAttribute("name")}`;
  if (filter instanceof HTMLElement && sessionStorage.getItem(CHANGED_FILTER) === id)
    filter.focus();
}
sessionStorage.removeItem(CHANGED_FILTER);

// Without a reload, so that nothing typed is lost.
document.querySelector("form[action='/theme']")?.addEventListener("submit", (event) => {
  const chosen = event instanceof SubmitEvent ? event.submitter : null;
  if (!(chosen instanceof HTMLButtonElement)) return;
  event.preventDefault();
  document.documentElement.dataset.theme = chosen.value;
  for (const button of chosen.form?.querySelectorAll("button") ?? []) {
    button.ariaPressed = `${button === chosen}`;
  }
  post("/theme", { theme: chosen.value }).catch(() => toast("The theme could not be saved."));
});

/** @type {WeakSet<EventTarget>} */
const sending = new WeakSet();
window.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || !(form instanceof Element) || !form.matches("[method=post]"))
    return;
  if (sending.has(form)) return event.preventDefault();
  sending.add(form);
  submitter?.setAttribute("aria-busy", "true");
  setTimeout(() => {
    sending.delete(form);
    submitter?.removeAttribute("aria-busy");
  }, BUSY_MS);
});

for (const note of document.querySelectorAll(".toast.passing")) dismissLater(note);

function showCurrentTab() {
  for (const tab of document.querySelectorAll(":is(.tabs, .segmented) > [aria-current=page]")) {
    const { left, width } = tab.getBoundingClientRect();
    tab.parentElement?.scrollBy(left + width / 2 - innerWidth / 2, 0);
  }
}
showCurrentTab();
window.addEventListener("resize", showCurrentTab);

// A reload must not send the form again, and make a second key.
if (document.querySelector("[data-once]")) history.replaceState(null, "", location.href);

const refused = document.querySelector("[aria-invalid=true]");
if (refused instanceof HTMLElement) {
  refused.closest("details")?.setAttribute("open", "");
  refused.focus({ preventScroll: true });
  // At the edge, its message would be under a bar.
  refused.scrollIntoView({ block: "center" });
}
