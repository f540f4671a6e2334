import assert from "node:assert/strict";
import { check, journey, signIn } from "../e2e_dashboard/browser.mjs";

await journey(async ({ page, given }) => {
  await signIn(page);
  await page.goto(`/agents/${given.agent}/desktop`);
  await page.getByRole("heading", { name: "No desktop yet" }).waitFor();
  await check(page, "desktop-off");
  await page.getByRole("link", { name: "Preview" }).click();
  await page.getByText(`localhost:${given.port}`).waitFor();
  await check(page, "preview");

  const opened = page.context().waitForEvent("page");
  await page.getByRole("button", { name: `Open port ${given.port}` }).click();
  const app = await opened;
  await app.getByLabel("Pad").waitFor();
  assert.match(app.url(), /^http:\/\/\d+-[0-9a-f]+\.localhost:\d+\/$/);
  const seen = await app.evaluate(async () => {
    const request = await (await fetch("/", { method: "POST", body: "x" })).json();
    const socket = new WebSocket(`ws://${location.host}/socket`);
    globalThis.ended = new Promise((done) => socket.addEventListener("close", () => done(true)));
    socket.addEventListener("open", () => socket.send("hello"));
    const echo = new Promise((done) => socket.addEventListener("message", (it) => done(it.data)));
    return [request.cookie, document.cookie, opener, await Promise.race([echo, globalThis.ended])];
  });
  assert.deepEqual(seen, ["cart=tea", "cart=tea", null, "HELLO"]);

  await page.getByRole("button", { name: "Account:" }).click();
  await page.getByRole("button", { name: "Sign out" }).click();
  await app.evaluate(() => globalThis.ended);
  assert.equal((await app.reload()).status(), 401);
});
