// The box that Ctrl+K opens: every page by name, and a search of the agents.

import { MODIFIER } from "./keys.js";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("palette"));
const input = /** @type {HTMLInputElement} */ (dialog.querySelector("input"));
const list = /** @type {HTMLElement} */ (dialog.querySelector("[role=listbox]"));

const places = [...document.querySelectorAll(".sections > a, #places > option")].map((place) => ({
  label: place.textContent ?? "",
  href: place.getAttribute("href") ?? place.getAttribute("value") ?? "/",
}));
let shown = places;
let chosen = 0;

/** @param {number} index */
function choose(index) {
  chosen = (index + shown.length) % shown.length;
  for (const [at, option] of [...list.children].entries()) option.ariaSelected = `${at === chosen}`;
  input.setAttribute("aria-activedescendant", `place-${chosen}`);
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
}

function filter() {
  const text = input.value.trim();
  const words = text.toLowerCase().split(/\s+/);
  shown = places.filter(({ label }) => words.every((word) => label.toLowerCase().includes(word)));
  if (text) {
    shown.push({
      label: `Search agents for “${text}”`,
      href: `/agents?q=${encodeURIComponent(text)}`,
    });
  }
  const options = shown.map(({ label, href }, index) => {
    const option = document.createElement("div");
    option.addEventListener("click", () => location.assign(href));
    option.addEventListener("pointermove", () => choose(index));
    return Object.assign(option, { id: `place-${index}`, role: "option", textContent: label });
  });
  list.replaceChildren(...options);
  choose(0);
}

input.addEventListener("input", filter);
dialog.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.key === "Enter") location.assign(shown[chosen]?.href ?? "/");
  else if (event.key === "ArrowDown") choose(chosen + 1);
  else if (event.key === "ArrowUp") choose(chosen - 1);
  else return;
  event.preventDefault();
});
dialog.addEventListener("close", () => {
  input.value = "";
  filter();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (dialog.open) dialog.close();
  else dialog.showModal();
});
document.querySelector(".jump > kbd")?.replaceChildren(`${MODIFIER} K`);
filter();
