import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { api, journey, signIn } from "./browser.mjs";

/** A way to the server under test that can be cut. */
async function relay() {
  const { hostname, port } = new URL(process.env.DROVER_URL);
  const sockets = new Set();
  let isUp = true;
  const server = createServer((near) => {
    if (!isUp) return near.destroy();
    const far = connect(Number(port), hostname);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}).unref());
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const set = (up) => {
    isUp = up;
    for (const socket of sockets) socket.destroy();
  };
  return { url: `http://127.0.0.1:${server.address().port}`, set };
}

async function question(command) {
  for (;;) {
    const { items } = await api("GET", "/v1/approvals");
    if (items[0]?.question.subject.command === command) return items[0].id;
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

const entries = (page) =>
  page.locator(".entry").evaluateAll((all) => all.map((it) => `${it.id} ${it.dataset.version}`));

await journey(async ({ page: fresh, newPage }) => {
  const line = await relay();
  const page = await newPage({ baseURL: line.url });
  await signIn(page);
  const { agent } = await api("POST", "/v1/agents", { prompt: { text: "Count" } });
  await page.goto(`/agents/${agent.id}`);
  await page.locator(".exact", { hasText: "deploy one" }).waitFor();

  line.set(false);
  await page.getByText("Connection lost").waitFor();
  await api("POST", `/v1/approvals/${await question("echo deploy one")}`, { allow: true });
  await question("echo deploy two");
  assert.equal(await page.getByText("Step 2.").count(), 0);

  line.set(true);
  await page.locator(".exact", { hasText: "deploy two" }).waitFor();
  await page.getByText("Connection lost").waitFor({ state: "hidden" });
  await page.getByRole("button", { name: "Approve" }).click();
  await page.locator(".note.end", { hasText: "Finished" }).waitFor();
  const steps = [...Array(45).keys()].filter((number) => number !== 1 && number !== 40);
  assert.deepEqual(
    (await page.locator(".reply", { hasText: "Step" }).allTextContents()).map((it) => it.trim()),
    steps.map((number) => `Step ${number}.`),
  );

  // A page that is opened now, and read back to its start, has the very same entries.
  await signIn(fresh);
  await fresh.goto(`/agents/${agent.id}`);
  const earlier = fresh.getByRole("link", { name: "Show earlier steps" });
  await earlier.click();
  await earlier.waitFor({ state: "detached" });
  assert.deepEqual(await entries(fresh), await entries(page));
});
