import assert from "node:assert/strict";
import { api, check, journey, signIn } from "./browser.mjs";

await journey(async ({ page, given }) => {
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  const field = (label) => page.getByLabel(label, { exact: true });

  await signIn(page);
  await page.goto("/automations");
  await check(page, "automations-empty");
  await follow("New automation");
  await check(page, "automations-new");
  await follow("Start from scratch");

  await field("Name").fill("alerts");
  await field("Prompt").fill("Tell the team what is wrong.");
  for (const [index, event] of ["slack.mention", "cron", "github.pr_opened"].entries()) {
    await field("Event of a new trigger").selectOption(event);
    await press("Add trigger");
    await field(`Event of trigger ${index + 1}`).waitFor();
  }
  await field("Schedule").fill("30 9 29 2 *");
  await page.getByText(/Next: \w+ 29 Feb \d+, 09:30/).waitFor();
  await press("Remove trigger 1");
  await field("Event of trigger 3").waitFor({ state: "detached" });
  await field("Event of trigger 2").selectOption("webhook");
  await page.getByText("Its URL and key are shown").waitFor();
  await field("send_to_slack").and(page.locator("select")).selectOption("on");
  await field("Channels").fill(given.channel);
  await field("Time limit of a run").fill("soon");
  await field("Time limit of a run").press("Enter");

  await page.locator("[name=timeout][aria-invalid=true]").waitFor();
  assert.equal(await field("Schedule").inputValue(), "30 9 29 2 *");
  await check(page, "automations-refused");
  await field("Time limit of a run").fill("5m");
  await press("Create");

  const key = await page.locator("#webhook-key code").innerText();
  const url = await page.locator("#webhook-url code").innerText();
  await check(page, "automations-key");
  await page.reload();
  await page.getByText("It was shown once").waitFor();
  const { triggers } = await api("GET", "/v1/automations/alerts");
  assert.deepEqual(
    triggers.map(({ on }) => on),
    ["cron", "webhook"],
  );

  await follow("Test");
  await field("Event").selectOption("webhook");
  await field("Text").fill("This is a drill.");
  await check(page, "automations-test");
  await press("Run the test");
  await page.getByText("The drill is over.").waitFor();
  await page.locator(".written strong", { hasText: "drill" }).waitFor();
  await check(page, "automations-tested");

  const headers = { authorization: `Bearer ${key}` };
  const fired = await fetch(url, { method: "POST", headers, body: "Checkout is timing out" });
  await page.goto(`/deliveries/${(await fired.json()).id}`);
  await page.getByText("It ran, and finished.").waitFor();
  await page.getByText("Checkout is timing out").waitFor();
  await check(page, "delivery");
  await follow("alerts");
  await check(page, "automation");
  await follow("I have told the team.");
  await page.waitForURL(/\/agents\//);
  await page.getByText("I have told the team.").first().waitFor();

  const own = ["runs", "memory", "revisions", "edit"].map((part) => `automations/alerts/${part}`);
  for (const path of ["automations", ...own, "deliveries", "deliveries/writes?state=landed"]) {
    await page.goto(`/${path}`);
    await check(page, path.replaceAll(/\W/g, "-"));
  }
});
