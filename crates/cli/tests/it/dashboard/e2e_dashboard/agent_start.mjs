import assert from "node:assert/strict";
import { check, journey, signIn } from "./browser.mjs";

await journey(async ({ page, given }) => {
  await signIn(page);
  await check(page, "agents-empty");
  await page.getByRole("link", { name: "Start an agent" }).click();
  await page.getByLabel("Prompt").fill("Fix the total");
  await page.getByLabel("Repository", { exact: true }).fill(given.repository);
  await check(page, "agent-new");
  await page.getByRole("button", { name: "Start agent" }).dblclick();

  await page.locator("#agent-badge", { hasText: "Finished" }).waitFor();
  const transcript = page.getByRole("region", { name: "Transcript" });
  await transcript.getByText("The total is fixed.").waitFor();
  await page.locator("#agent-facts", { hasText: "drover/" }).waitFor();
  await transcript.locator("summary", { hasText: "Check the total" }).click();
  await transcript.locator("summary", { hasText: "seq 1000 1200" }).click();
  await transcript.getByRole("link", { name: "Show all" }).click();
  await transcript.getByText("1199").waitFor();
  await transcript.locator("summary", { hasText: "total.py" }).click();
  await check(page, "agent");

  await page.getByLabel("Message").fill("Thank you");
  await page.keyboard.press("Control+Enter");
  await transcript.getByText("You are welcome.").waitFor();
  await page.waitForFunction(() => !document.querySelector("textarea").value);
  await page.locator("#agent-badge", { hasText: "Finished" }).waitFor();
  assert.ok(await transcript.getByText("1199").isVisible(), "what was opened stays open");

  await page.getByRole("link", { name: "Changes" }).click();
  assert.deepEqual(await page.locator(".keyword").allTextContents(), ["def", "return"]);
  await check(page, "agent-changes");
  await page.goto("/usage");
  await check(page, "usage");

  await page.goto("/agents");
  await check(page, "agents");
  await page.getByLabel("Search agents").fill("refund");
  await page.getByText("No agent matches").waitFor();
  await page.getByLabel("Search agents").fill("tot");
  await page.getByRole("link", { name: "Fix the total" }).waitFor();
});
