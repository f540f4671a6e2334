// Comforts of the automations' and deliveries' pages.

import { connection, post, toast } from "./live.js";

const TYPING_PAUSE_MS = 150;
const POLL_MS = 1000;
const LONGEST_POLL_MS = 10_000;

/**
 * The element with this id in the page that `reply` holds.
 * @param {Response} reply
 * @param {string} id
 */
async function partOf(reply, id) {
  return new DOMParser().parseFromString(await reply.text(), "text/html").getElementById(id);
}

/** Counts the requests for the triggers, so that only the latest is shown. */
let steps = 0;

/**
 * Has the server draw the triggers anew, and leaves the rest of the form as it is.
 * @param {HTMLFormElement} form
 * @param {string} step
 * @param {string} focusOn A selector; the last element that it finds gets the focus.
 */
async function redrawTriggers(form, step, focusOn) {
  const fields = new FormData(form);
  fields.set("step", step);
  const turn = ++steps;
  const reply = await post(form.action, fields).catch(() => null);
  const drawn = reply && (await partOf(reply, "f-triggers"));
  if (turn !== steps) return;
  if (!drawn) return toast("The triggers could not be changed. Try again.");
  document.getElementById("f-triggers")?.replaceWith(drawn);
  const target = [...drawn.querySelectorAll(focusOn)].at(-1);
  if (target instanceof HTMLElement) target.focus();
}

/** @param {Element} trigger */
async function showTimes(trigger) {
  const query = () => {
    const values = ["schedule", "timezone"].map((key) => {
      const field = trigger.querySelector(`[name$=".${key}"]`);
      return [key, field instanceof HTMLInputElement ? field.value : ""];
    });
    return `${new URLSearchParams(values)}`;
  };
  const asked = query();
  const reply = await fetch(`/automations/new/times?${asked}`).catch(() => null);
  const text = reply?.ok && !reply.redirected ? await reply.text() : "";
  const output = trigger.querySelector("output");
  if (output && asked === query()) output.textContent = text;
}

/** @param {HTMLFormElement} form */
function enliven(form) {
  form.addEventListener("submit", (event) => {
    const button = event.submitter;
    if (!(button instanceof HTMLButtonElement) || button.name !== "step") return;
    event.preventDefault();
    const isAdding = button.value === "add" && new FormData(form).get("new_trigger");
    void redrawTriggers(form, button.value, isAdding ? "[data-event]" : "#f-new_trigger");
  });
  form.addEventListener("change", ({ target }) => {
    if (!(target instanceof Element) || !target.matches("[data-event]")) return;
    void redrawTriggers(form, "redraw", `#${CSS.escape(target.id)}`);
  });
  let timer = 0;
  form.addEventListener("input", ({ target }) => {
    const trigger = target instanceof Element ? target.closest(".trigger:has(output)") : null;
    if (!trigger) return;
    clearTimeout(timer);
    timer = window.setTimeout(showTimes, TYPING_PAUSE_MS, trigger);
  });
}

/** Keeps a test's or a delivery's outcome fresh until nothing more can come of it. */
async function follow() {
  let pause = POLL_MS;
  let last = "";
  while (document.querySelector("#progress[data-open]")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    pause = Math.min(pause * 1.1, LONGEST_POLL_MS);
    if (document.hidden || document.querySelector("dialog[open]")) continue;
    const reply = await fetch(location.href).catch(() => null);
    connection(reply !== null && reply.status < 500);
    if (reply?.redirected) return location.reload();
    const drawn = reply?.ok ? await partOf(reply, "progress") : null;
    // Drawing it again would take away the focus and the selection.
    if (!drawn || drawn.outerHTML === last) continue;
    last = drawn.outerHTML;
    document.getElementById("progress")?.replaceWith(drawn);
  }
}

for (const field of document.querySelectorAll("input[name=zone]")) {
  field.setAttribute("value", Intl.DateTimeFormat().resolvedOptions().timeZone);
}

const editor = document.querySelector("form.editor");
if (editor instanceof HTMLFormElement) enliven(editor);

document.querySelector("[data-drafting]")?.addEventListener("submit", () => {
  const status = document.querySelector("[data-drafting] [role=status]");
  if (status) status.textContent = "The model is drafting. This can take a minute…";
});

// A page that shows a key answers a POST, which a reload would repeat.
const address = document.querySelector("[data-address]")?.getAttribute("data-address");
if (address) history.replaceState(null, "", address);

void follow();
