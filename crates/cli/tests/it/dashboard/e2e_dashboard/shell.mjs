import assert from "node:assert/strict";
import { check, journey } from "./browser.mjs";

await journey(async ({ page, given }) => {
  await page.goto("/settings/secrets");
  await page.getByLabel("API key").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("That key is unknown").waitFor();
  await check(page, "sign-in");
  await page.getByRole("link", { name: "Continue with Acme" }).click();
  await page.waitForURL("**/settings/secrets");
  assert.equal(await page.evaluate(() => document.cookie), "");

  await page.keyboard.press("Tab");
  assert.equal(await page.locator(":focus").innerText(), "Skip to content");
  await page.keyboard.press("?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
  await check(page, "shortcuts");
  await page.keyboard.press("Escape");
  await page.keyboard.type("gu");
  await page.waitForURL("**/usage");
  await page.keyboard.press("Control+k");
  await page.keyboard.type("set");
  await check(page, "palette");
  await page.keyboard.type(" secr");
  await page.keyboard.press("Enter");
  await page.waitForURL("**/settings/secrets");

  await page.getByLabel("Value").fill("a made-up value");
  await page.getByLabel("Name", { exact: true }).fill("not a name");
  await page.keyboard.press("Control+Enter");
  await page.locator("[aria-invalid=true]:focus").waitFor();
  await page.keyboard.press("Escape");
  await page.keyboard.type("gd");
  await page.waitForURL("**/deliveries");
  await page.goto("/deliveries?outcome=started");
  await page.getByLabel("Outcome").press("ArrowDown");
  await page.waitForURL(/outcome=ignored/);
  await page.keyboard.press("ArrowDown");
  await page.waitForURL(/outcome=failed/);

  await page.goto("/settings/secrets");
  await page.getByLabel("Name", { exact: true }).fill("gu");
  await page.getByRole("button", { name: "Account: ada" }).click();
  await check(page, "account");
  const saved = page.waitForResponse("**/theme");
  await page.getByRole("button", { name: "Dark" }).click();
  await saved;
  assert.equal(await page.getByLabel("Name", { exact: true }).inputValue(), "gu");
  await page.reload();
  assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");

  // A page on another port is of the same site, so the cookie goes with its form.
  const { origin } = new URL(page.url());
  const token = await page.locator("meta[name=csrf]").getAttribute("content");
  await page.goto(given.neighbour);
  await page.setContent(`<form method="post" action="${origin}/sign-out">
    <button name="csrf" value="${token}">Send</button></form>`);
  await page.getByRole("button", { name: "Send" }).click();
  await page.getByText("This form was sent from another site.").waitFor();
  await check(page, "error");

  const tab = await page.context().newPage();
  await tab.goto("/agents/new");
  await tab.locator("textarea").first().fill("Say something");
  const following = tab.waitForResponse(/\/live\?/);
  await tab.keyboard.press("Control+Enter");
  await following;
  await page.getByRole("button", { name: "Account: ada" }).click();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.waitForURL("**/sign-in");
  await tab.waitForURL(/sign-in\?next=%2Fagents%2F/);
});
