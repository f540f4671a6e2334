// Shortcuts. Any link, button or field gets one from its `data-key`, such as "n" or "g a".

const SEQUENCE_MS = 1200;
export const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

let prefix = { key: "", at: 0 };

const keyed = () =>
  [...document.querySelectorAll("[data-key]")].filter((it) => it instanceof HTMLElement);

/** @param {number} step */
function moveInList(step) {
  const rows = [...document.querySelectorAll("a.cover")].filter((it) => it instanceof HTMLElement);
  const current = rows.findIndex((row) => row.matches(":focus"));
  rows[Math.max(0, Math.min(rows.length - 1, current + step))]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.isComposing || !(target instanceof Element)) return;
  if (event.ctrlKey || event.metaKey) {
    if (key !== "Enter" || !target.matches("textarea, input")) return;
    event.preventDefault();
    target.closest("form")?.requestSubmit();
    return;
  }
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.altKey || document.querySelector("dialog[open]")) return;
  if (isTyping && key === "Escape" && target instanceof HTMLElement) target.blur();
  if (isTyping) return;

  const typed = event.timeStamp - prefix.at < SEQUENCE_MS && prefix.key ? `g ${key}` : key;
  prefix = { key: typed === "g" ? typed : "", at: event.timeStamp };
  const control = keyed().find((it) => it.dataset.key === typed);
  if (control) {
    event.preventDefault();
    if (control.matches("input, textarea")) control.focus();
    else control.click();
  } else if (typed === "j" || typed === "k") {
    moveInList(typed === "j" ? 1 : -1);
  }
});

/** @param {string} tag @param {...(string | Node)} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const shortcuts = [
  ["Go to a page", `${MODIFIER} K`],
  ...keyed()
    .filter((it) => it.dataset.key !== "?")
    .map((it) => [it.ariaLabel ?? it.textContent ?? "", it.dataset.key]),
  ["Next or previous row", "j k"],
  ["Send the form", `${MODIFIER} Enter`],
];
for (const [label = "", keys = ""] of shortcuts) {
  const caps = keys.split(" ").map((key) => element("kbd", key));
  document.querySelector(".shortcuts")?.append(element("dt", label), element("dd", ...caps));
}
