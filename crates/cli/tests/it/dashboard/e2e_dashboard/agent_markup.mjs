import assert from "node:assert/strict";
import { api, check, journey, signIn } from "./browser.mjs";

/** The page's own policy would stop these too, but none should be there to stop. */
async function assertInert(page) {
  const live =
    "script, iframe, [onerror], [onload], a[href^=javascript], img:not([src^='/agents/'])";
  assert.equal(await page.locator("main").locator(live).count(), 0);
}

await journey(async ({ page, given }) => {
  await signIn(page);
  const { agent } = await api("POST", "/v1/agents", { prompt: { text: given.markup } });
  const address = `/agents/${agent.id}`;
  await page.goto(address);
  await page.locator("#draft", { hasText: "<script>alert(1)</script>" }).waitFor();
  for (const fold of await page.locator("details:not([open]) > summary").elementHandles()) {
    await fold.click();
  }
  await assertInert(page);
  await check(page, "agent-markup");
  await page.getByRole("button", { name: "Cancel run" }).click();
  await page.locator("#agent-badge", { hasText: "Cancelled" }).waitFor();

  for (const path of [address, `${address}/changes`, "/agents", `${address}/artifacts`]) {
    await page.goto(path);
    await page.getByText("<script>alert(1)</script>").first().waitFor();
    await assertInert(page);
  }
  await page.getByRole("link", { name: "drawing.svg", exact: true }).click();
  await page.getByText('onload="alert(4)"').waitFor();
  await check(page, "agent-artifacts");
  for (const name of ["page.html", "drawing.svg", "drawing.png"]) {
    const download = page.waitForEvent("download");
    await page.evaluate(
      (to) => location.assign(to),
      `${address}/artifacts/file?path=artifacts/${name}`,
    );
    assert.equal((await download).suggestedFilename(), name);
  }
});
