// Turns a person's mouse, touch and keys into a desktop's inputs, and sends them in order.

import { post, toast } from "./live.js";

/** @typedef {{ x: number, y: number }} Place */
/** @typedef {{ type: string, text?: string, dx?: number, dy?: number, [more: string]: unknown }} Input */

/** The desktop could not tell a double click from two that the network has spaced out. */
const DOUBLE_CLICK_MS = 250;
const MOVE_MS = 80;
const DRAG_PIXELS = 6;
const PIXELS_A_NOTCH = 100;
/** Few enough that handing back need not wait long for one. */
const LETTERS_AN_INPUT = 200;
const BUTTONS = ["left", "middle", "right"];
const NAMED_KEY =
  /^(Backspace|Tab|Enter|Escape|Page\w+|End|Home|Arrow\w+|Insert|Delete|F\d|F1[0-2])$/;

/**
 * Gives the reason if it was refused.
 * @param {string} url
 * @param {Record<string, string>} fields
 */
export async function send(url, fields) {
  const reply = await post(url, fields).catch(() => null);
  if (reply?.ok) return null;
  const error = await reply?.json().catch(() => null);
  return error ? `Refused: ${error.message}` : "That was not sent. Try again.";
}

export class Remote {
  /** Whether this person has control. */
  isActive = false;
  /** @type {Input[]} */
  #queue = [];
  /** @type {Promise<void> | undefined} */
  #sending;
  /** @type {{ input: Input, timer: number } | undefined} */
  #click;
  #url;
  #screen;
  #pointer;

  /**
   * @param {HTMLElement} root
   * @param {HTMLCanvasElement} screen
   * @param {string} url
   * @param {() => void} leave Takes the focus off the screen.
   */
  constructor(root, screen, url, leave) {
    this.#url = url;
    this.#screen = screen;
    this.#pointer = { x: screen.width / 2, y: screen.height / 2 };
    this.#hearPointer();
    this.#hearWheel();
    this.#hearKeys(leave);
    this.#hearButtons(root);
  }

  /** Resolves when all that was done so far has been sent. */
  async settled() {
    this.#releaseClick();
    await this.#sending;
  }

  /** @param {Input} input */
  #add(input) {
    if (!this.isActive) return;
    this.#releaseClick();
    const last = this.#queue.at(-1);
    if (last?.text && input.text && last.text.length < LETTERS_AN_INPUT) {
      last.text += input.text;
    } else if (last?.type === "scroll" && input.type === "scroll") {
      last.dx = (last.dx ?? 0) + (input.dx ?? 0);
      last.dy = (last.dy ?? 0) + (input.dy ?? 0);
    } else {
      if (last?.type === "move" && "x" in input) this.#queue.pop();
      this.#queue.push(input);
    }
    this.#sending ??= this.#drain();
  }

  async #drain() {
    for (let input = this.#queue.shift(); input; input = this.#queue.shift()) {
      const refusal = await send(this.#url, { input: JSON.stringify(input) });
      if (refusal) {
        // What follows a lost click would go to the wrong place.
        if (input.type !== "move" || this.#queue.length) toast(refusal);
        this.#queue = [];
      } else if (input.type === "move") {
        await new Promise((resume) => setTimeout(resume, MOVE_MS));
      }
    }
    this.#sending = undefined;
  }

  #releaseClick() {
    const click = this.#click;
    this.#click = undefined;
    clearTimeout(click?.timer);
    if (click) this.#add(click.input);
  }

  /**
   * @template {keyof HTMLElementEventMap} Name
   * @param {Name} name
   * @param {(event: HTMLElementEventMap[Name]) => void} handle
   */
  #on(name, handle) {
    this.#screen.addEventListener(name, (it) => this.isActive && handle(it), { passive: false });
  }

  /** @param {MouseEvent} event */
  #place({ clientX, clientY }) {
    const { width, height } = this.#screen;
    const box = this.#screen.getBoundingClientRect();
    /** @param {number} share @param {number} size */
    const pixel = (share, size) => Math.max(0, Math.min(size - 1, Math.round(share * size)));
    this.#pointer = {
      x: pixel((clientX - box.left) / box.width, width),
      y: pixel((clientY - box.top) / box.height, height),
    };
    return this.#pointer;
  }

  #hearPointer() {
    /** @type {{ place: Place, event: PointerEvent } | undefined} */
    let down;
    this.#on("contextmenu", (event) => event.preventDefault());
    this.#on("pointerdown", (event) => {
      down = { place: this.#place(event), event };
      this.#screen.setPointerCapture(event.pointerId);
    });
    // A finger that moves pans the picture.
    this.#on("pointercancel", () => {
      down = undefined;
    });
    this.#on("pointermove", (event) => {
      if (!event.buttons && !this.#click) this.#add({ type: "move", ...this.#place(event) });
    });
    this.#on("pointerup", (event) => {
      const [start, to, button] = [down, this.#place(event), BUTTONS[event.button]];
      down = undefined;
      if (!start || !button) return;
      const moved = Math.hypot(event.x - start.event.x, event.y - start.event.y);
      if (button === "left" && moved > DRAG_PIXELS) {
        this.#add({ type: "drag", ...start.place, toX: to.x, toY: to.y });
      } else {
        this.#clickAt(start.place, button);
      }
    });
  }

  /** @param {Place} place @param {string} button */
  #clickAt(place, button) {
    const first = this.#click?.input;
    const apart = Math.hypot(place.x - Number(first?.x), place.y - Number(first?.y));
    const isDouble = first?.button === button && apart <= DRAG_PIXELS;
    if (first && isDouble) first.double = true;
    this.#releaseClick();
    if (isDouble) return;
    const timer = window.setTimeout(() => this.#releaseClick(), DOUBLE_CLICK_MS);
    this.#click = { input: { type: "click", ...place, button }, timer };
  }

  #hearWheel() {
    const turned = { x: 0, y: 0 };
    this.#on("wheel", (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? PIXELS_A_NOTCH : 3;
      turned.x += event.deltaX / unit;
      turned.y += event.deltaY / unit;
      const [dx, dy] = [Math.trunc(turned.x), Math.trunc(turned.y)];
      turned.x -= dx;
      turned.y -= dy;
      if (dx || dy) this.#add({ type: "scroll", ...this.#place(event), dx, dy });
    });
  }

  /** @param {() => void} leave */
  #hearKeys(leave) {
    let wasEscape = false;
    this.#on("keydown", (event) => {
      const { key } = event;
      const isLetter = [...key].length === 1;
      if (!isLetter && !NAMED_KEY.test(key)) return;
      event.preventDefault();
      event.stopPropagation();
      const isLeaving = key === "Escape" && wasEscape;
      wasEscape = key === "Escape" && !isLeaving;
      if (isLeaving) return leave();
      // AltGr, and Option on a Mac, write letters. Command does there what Control does here.
      const writes = event.getModifierState("AltGraph") || (event.altKey && !/^\w$/.test(key));
      const control = event.ctrlKey || event.metaKey;
      if (isLetter && (writes || !(control || event.altKey))) {
        return this.#add({ type: "type", text: key });
      }
      const held = [control && "Control", event.altKey && "Alt", event.shiftKey && "Shift"];
      this.#add({ type: "press", key: [...held.filter(Boolean), key].join("+") });
    });
  }

  /**
   * A phone has no keys, and no wheel.
   * @param {HTMLElement} root
   */
  #hearButtons(root) {
    root.querySelector(".remote form")?.addEventListener("submit", (event) => {
      event.preventDefault();
      const form = /** @type {HTMLFormElement} */ (event.target);
      for (const text of String(new FormData(form).get("text"))) this.#add({ type: "type", text });
      form.reset();
    });
    root.querySelector(".remote")?.addEventListener("click", ({ target }) => {
      const { press, scroll } = target instanceof HTMLElement ? target.dataset : {};
      if (press) this.#add({ type: "press", key: press });
      if (scroll) this.#add({ type: "scroll", ...this.#pointer, dy: Number(scroll) });
    });
  }
}
