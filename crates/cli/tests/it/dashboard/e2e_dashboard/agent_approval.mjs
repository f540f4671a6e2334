import assert from "node:assert/strict";
import { api, check, journey, signIn } from "./browser.mjs";

await journey(async ({ page }) => {
  await signIn(page);
  await api("POST", "/v1/agents", { prompt: { text: "Ship it" } });
  const row = page.getByRole("row", { name: "Needs approval" });
  await row.waitFor();
  await check(page, "agents-waiting");
  await row.getByRole("link", { name: "Ship it" }).click();

  assert.equal(await page.locator(".exact").textContent(), 'echo deploy  "to <prod>"');
  await check(page, "agent-question");
  await page.getByLabel("Message").fill("Half a thought");
  await page.getByRole("button", { name: "Approve" }).click();
  await page.locator("#agent-badge", { hasText: "Finished" }).waitFor();
  await page.getByText("Approved by admin").waitFor();
  assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 0);
  assert.equal(await page.getByLabel("Message").inputValue(), "Half a thought");
});
