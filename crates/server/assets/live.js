// Talking to the server from a page, and saying when that fails.

const TOAST_MS = 5000;
const LONGEST_WAIT_MS = 15_000;
/** A stream that is cut and back at once is not worth a notice. */
const GRACE_MS = 1500;

/** @type {Set<unknown>} */
const broken = new Set();

/**
 * Shows the "connection lost" notice while any `source` is down.
 * @param {boolean} isUp
 * @param {unknown} [source]
 */
export function connection(isUp, source = "page") {
  const show = () => document.getElementById("offline")?.toggleAttribute("hidden", !broken.size);
  if (isUp) {
    broken.delete(source);
    show();
  } else if (!broken.has(source)) {
    broken.add(source);
    setTimeout(show, GRACE_MS);
  }
}

/**
 * Follows a stream of server-sent events until the function that it returns is called.
 * @param {string | (() => string)} url
 * @param {Record<string, (data: string, event: MessageEvent<string>) => void>} handlers
 */
export function listen(url, handlers) {
  /** @type {EventSource | undefined} */
  let source;
  let lastId = "";
  let failures = 0;
  let isClosed = false;

  const address = () => {
    const target = new URL(typeof url === "string" ? url : url(), location.href);
    if (lastId) target.searchParams.set("lastEventId", lastId);
    return target;
  };
  const open = () => {
    if (isClosed) return;
    source = new EventSource(address());
    source.addEventListener("open", () => {
      failures = 0;
      connection(true, handlers);
    });
    // The browser would try again by itself, but gives up for good on a proxy's 502.
    source.addEventListener("error", (event) => {
      if (event instanceof MessageEvent || isClosed) return;
      const wasRefused = source?.readyState === EventSource.CLOSED;
      source?.close();
      connection(false, handlers);
      if (wasRefused) void leaveIfSignedOut(address());
      setTimeout(open, Math.min(500 * 2 ** failures++, LONGEST_WAIT_MS));
    });
    for (const [name, handle] of Object.entries(handlers)) {
      source.addEventListener(name, (event) => {
        if (!(event instanceof MessageEvent)) return;
        lastId = event.lastEventId || lastId;
        handle(event.data, event);
      });
    }
  };
  open();
  return () => {
    isClosed = true;
    source?.close();
    connection(true, handlers);
  };
}

/**
 * An EventSource does not say why it was refused.
 * @param {URL} url
 */
async function leaveIfSignedOut(url) {
  const reply = await fetch(url, { headers: { accept: "text/event-stream" } }).catch(() => null);
  await reply?.body?.cancel();
  if (reply?.status === 401) {
    location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
  }
}

/**
 * Sends a form. A refusal that is not the form shown again comes as JSON.
 * @param {string} url
 * @param {Record<string, string> | FormData} [fields]
 */
export function post(url, fields = {}) {
  const body = new URLSearchParams();
  for (const [name, value] of fields instanceof FormData ? fields : Object.entries(fields)) {
    if (typeof value === "string") body.append(name, value);
  }
  body.set("csrf", document.querySelector("meta[name=csrf]")?.getAttribute("content") ?? "");
  return fetch(url, { method: "POST", body, headers: { accept: "application/json, text/html" } });
}

/** @param {string} text */
export function toast(text) {
  const note = Object.assign(document.createElement("p"), {
    className: "toast",
    textContent: text,
  });
  document.getElementById("toasts")?.append(note);
  dismissLater(note);
}

/**
 * A notice waits for somebody who has looked away.
 * @param {Element} note
 */
export function dismissLater(note) {
  setTimeout(() => {
    for (const sign of ["pointermove", "pointerdown", "keydown"]) {
      window.addEventListener(sign, () => note.remove(), { once: true });
    }
  }, TOAST_MS);
}
