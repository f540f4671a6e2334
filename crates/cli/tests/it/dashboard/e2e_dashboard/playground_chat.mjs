import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { check, journey } from "./browser.mjs";

await journey(async ({ page, given }) => {
  const open = (name) => page.getByRole("link", { name, exact: true }).first().click();
  await page.goto("/");
  await check(page, "playground");
  await page.getByLabel("Message").fill("Book a berth for the Tern");
  await page.getByRole("button", { name: "Start a session" }).click();
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await check(page, "playground-question");
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("The Tern has a berth.").first().waitFor();
  await page.getByLabel("Message").fill("Thanks");
  await page.getByRole("button", { name: "Follow up" }).click();
  await page.locator(".reply", { hasText: "done" }).waitFor();
  assert.match(page.url(), /\/playground\/sessions\//);

  await open("Tools");
  await page.getByRole("link", { name: "book" }).waitFor();
  await check(page, "playground-tools");
  await open("book");
  const field = page.getByLabel("Arguments");
  const call = async (text) => {
    await field.fill(text);
    await page.getByRole("button", { name: "Call" }).click();
  };
  assert.deepEqual(JSON.parse(await field.inputValue()), { boat: "" });
  await call('{"boat": <Puffin>');
  await page.getByText("That is not JSON").waitFor();
  assert.equal(await field.inputValue(), '{"boat": <Puffin>');
  assert.equal(await field.getAttribute("aria-invalid"), "true");
  await check(page, "playground-tool-refused");
  const result = page.getByRole("region", { name: "Result" });
  await call("{}");
  await result.getByText("name the boat").waitFor();
  await page.getByLabel("Session").selectOption({ index: 1 });
  await call('{"boat": "<Puffin>"}');
  await result.getByText('"booked": "<Puffin>"').waitFor();
  await check(page, "playground-tool");

  await field.fill("half typed");
  writeFileSync(`${given.folder}/agent.toml`, "timeout = [");
  await page.getByText("The reload failed.").waitFor();
  assert.equal(await field.inputValue(), "half typed");
  await open("Discovered");
  await page.getByRole("heading", { name: "Instructions" }).waitFor();
  await check(page, "playground-broken");
  writeFileSync(`${given.folder}/instructions.md`, "You keep the harbour.");
  writeFileSync(`${given.folder}/agent.toml`, "description = 'The harbour master'");
  await page.getByText("You keep the harbour.").waitFor();
  await page.getByText("The reload failed.").waitFor({ state: "detached" });

  await open("Schedules");
  await page.getByRole("button", { name: "Fire morning" }).waitFor();
  await check(page, "playground-schedules");
  await page.getByRole("button", { name: "Fire morning" }).click();
  await page.locator("#agent-badge", { hasText: "Finished" }).waitFor();
});
