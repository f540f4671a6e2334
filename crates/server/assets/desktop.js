// Shows an agent's desktop, and who has control of it.

import { listen, toast } from "./live.js";
import { Remote, send } from "./remote.js";

/** @typedef {{ isOn: boolean, isMine: boolean, parts: Record<string, string> }} State */

const root = /** @type {HTMLElement} */ (document.getElementById("desktop"));
const screen = /** @type {HTMLCanvasElement} */ (root.querySelector("canvas"));
const address = root.dataset.address;
const mainButton = () => /** @type {HTMLElement | null} */ (root.querySelector(".primary"));
const remote = new Remote(root, screen, `${address}/input`, () => mainButton()?.focus());

/** @type {Record<string, string>} */
let shown = {};
let drawing = Promise.resolve();
let stop = () => {};

/** @param {State} state */
function show({ isOn, isMine, parts }) {
  const hadFocus = document.activeElement?.closest("#desktop-state, .remote, .screen");
  const isNews = parts["desktop-state"] !== shown["desktop-state"];
  for (const [id, markup] of Object.entries(parts)) {
    const part = document.getElementById(id);
    if (part && markup !== shown[id]) part.innerHTML = markup;
  }
  shown = parts;
  for (const it of root.querySelectorAll(".screen, .zoom")) it.toggleAttribute("hidden", !isOn);
  root.querySelector(".remote")?.toggleAttribute("hidden", !isMine);
  if (!isOn) screen.getContext("2d")?.reset();
  const wasMine = remote.isActive;
  remote.isActive = isMine;
  screen.role = isMine ? "application" : "img";
  if (isMine) screen.setAttribute("aria-describedby", "desktop-keys");
  else screen.removeAttribute("aria-describedby");

  // When control lapses the focus stays on the screen, where a stray key presses no button.
  if (isMine && !wasMine && hadFocus) screen.focus();
  else if (isNews && hadFocus && !root.contains(document.activeElement)) mainButton()?.focus();
}

/** @param {string} jpeg In base64. */
async function draw(jpeg) {
  const bytes = Uint8Array.from(atob(jpeg), (byte) => byte.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes])).catch(() => null);
  if (!picture) return;
  screen.getContext("2d")?.drawImage(picture, 0, 0);
  picture.close();
}

/** A hidden tab needs no pictures, and the server makes none for nobody. */
function followWhileSeen() {
  stop();
  if (document.hidden) return;
  stop = listen(`${address}/live`, {
    state: (data) => show(JSON.parse(data)),
    picture: (data) => {
      drawing = drawing.then(() => draw(JSON.parse(data)));
    },
  });
}

document.getElementById("desktop-state")?.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await remote.settled();
  const refusal = await send(form.action, {});
  form.ariaBusy = null;
  if (refusal) toast(refusal);
});
document.addEventListener("visibilitychange", followWhileSeen);
followWhileSeen();
