// Sends messages and answers without leaving the page. The transcript's stream shows what follows.

import { post, toast } from "./live.js";

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const fields = new FormData(form, button);
  form.ariaBusy = "true";
  const reply = await post(form.action, fields).catch(() => null);
  const text = (await reply?.text().catch(() => "")) ?? "";
  form.ariaBusy = null;
  const isJson = reply?.headers.get("content-type") === "application/json";
  const page = new DOMParser().parseFromString(isJson ? "" : text, "text/html");
  const notice = page.querySelector(".refusal, .toast.passing")?.textContent;
  if (notice) toast(notice);
  if (reply?.ok) return renew(form, fields, page);
  if (!notice)
    toast(isJson ? `Refused: ${JSON.parse(text).message}.` : "That was not sent. Try again.");
}

/**
 * Makes the composer ready for the next message, which may have been begun already.
 * @param {HTMLFormElement} form
 * @param {FormData} sent
 * @param {Document} page
 */
function renew(form, sent, page) {
  const once = page.querySelector("[name=once]");
  if (once) form.querySelector("[name=once]")?.replaceWith(once);
  const box = form.querySelector("textarea");
  const message = String(sent.get("message"));
  if (box?.value.startsWith(message)) box.value = box.value.slice(message.length);
  box?.removeAttribute("aria-invalid");
  form.querySelector(".refusal")?.remove();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.hasAttribute("data-quiet")) return;
  event.preventDefault();
  if (!form.ariaBusy) void send(form, event.submitter);
});

// By the second half of a double click, another question may stand where the first one did.
document.addEventListener("click", (event) => {
  const isAnswer = event.target instanceof Element && event.target.closest(".question button");
  if (isAnswer && event.detail > 1) event.preventDefault();
});
