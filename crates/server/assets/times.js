// Keeps "5m ago" true, and puts dates in the reader's zone.

const DAY = 86_400;
const day = new Intl.DateTimeFormat("en", { dateStyle: "medium" });
const moment = new Intl.DateTimeFormat("en", {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});

/** @param {Date} then */
function relative(then) {
  const seconds = Math.trunc((Date.now() - then.getTime()) / 1000);
  const size = Math.abs(seconds);
  if (size < 60 && seconds > -5) return "just now";
  if (size >= 30 * DAY) return day.format(then);
  const [unit, length] =
    size < 60 ? ["s", 1] : size < 3600 ? ["m", 60] : size < DAY ? ["h", 3600] : ["d", DAY];
  const span = `${Math.floor(size / length)}${unit}`;
  return seconds < 0 ? `in ${span}` : `${span} ago`;
}

/** @param {ParentNode} root */
function update(root) {
  for (const time of root.querySelectorAll("time[data-ago], time[data-moment]")) {
    const then = new Date(time.getAttribute("datetime") ?? "");
    const isRelative = time.hasAttribute("data-ago");
    const text = isRelative ? relative(then) : moment.format(then);
    if (time.textContent !== text) time.textContent = text;
    time.setAttribute("title", isRelative ? moment.format(then) : then.toUTCString());
  }
}

update(document);
setInterval(() => update(document), 15_000);
new MutationObserver((changes) => {
  for (const node of changes.flatMap((change) => [...change.addedNodes])) {
    if (node instanceof Element) update(node);
  }
}).observe(document.body, { childList: true, subtree: true });
