import { check, journey } from "./browser.mjs";

await journey(async ({ page }) => {
  await page.goto("/");
  await page.getByText("the model’s replies are scripted").waitFor();
  await check(page, "demo");
  await page.getByRole("button", { name: "Fire the event" }).click();
  await page.locator("#agent-badge", { hasText: "Finished" }).waitFor();
  await page.getByText("Recorded, and not sent").click();
  await page.locator(".note[open]").getByText("This drops the remainder").waitFor();
  await check(page, "demo-review");
});
