import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { api, check, journey, signIn } from "../e2e_dashboard/browser.mjs";

const picture = (page) => page.locator("canvas").evaluate((screen) => screen.toDataURL());
const hasPicture = () =>
  document.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1).data[3] > 0;

await journey(async ({ page, newPage, given }) => {
  const tab = `/agents/${given.agent}/desktop`;
  const button = (name, on = page) => on.getByRole("button", { name, exact: true });
  const log = async () => JSON.stringify(await api("GET", `/v1/agents/${given.agent}/events`));
  // The agent has opened the pad when its second call has finished.
  while ((await log()).split('"call_finished"').length <= 2) await sleep(200);
  await signIn(page, given.key);
  // The first connection fails, and the page tries again.
  await page.route("**/desktop/live", (route) => route.abort(), { times: 1 });
  await page.goto(tab);
  await page.waitForFunction(hasPicture);
  await check(page, "desktop-watching");

  await button("Take control").click();
  const screen = page.getByRole("application");
  await screen.click();
  const before = await picture(page);
  await page.keyboard.type("wrong");
  await page.keyboard.press("Control+a");
  // The dashboard's own shortcuts are among these.
  await page.keyboard.type("Hi, Zo & g a?!");
  await page.keyboard.press("Backspace");
  await page.waitForFunction((old) => document.querySelector("canvas").toDataURL() !== old, before);
  await page.keyboard.press("Escape");
  await page.keyboard.press("Escape");
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Hand back");
  await check(page, "desktop-in-control");

  const admin = await newPage();
  await signIn(admin);
  await admin.goto(tab);
  await admin.getByText("ada has control.").waitFor();
  await admin.waitForFunction(hasPicture);
  assert.equal(await button("Take control", admin).count(), 0);
  await check(admin, "desktop-taken");

  await page.getByLabel("Text to type").fill(" From a phone!");
  await button("Send text").click();
  await button("Backspace").click();
  await button("Hand back").press("Enter");
  await page.getByText("its sandbox stays up until").waitFor();
  await page.getByText("Finished", { exact: true }).waitFor();
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Take control");
  await check(page, "desktop-lingering");

  const other = await admin.context().newPage();
  await other.goto("/agents");
  await other.getByRole("button", { name: "Account:" }).click();
  await button("Sign out", other).click();
  await admin.waitForURL("**/sign-in?next=*");
});
