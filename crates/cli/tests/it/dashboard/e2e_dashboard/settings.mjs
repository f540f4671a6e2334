import assert from "node:assert/strict";
import { api, check, journey, signIn } from "./browser.mjs";

const LONG = `<img src=x onerror=alert(1)> ${"long".repeat(16)}`;

await journey(async ({ page, newPage }) => {
  const press = (name, on = page) => on.getByRole("button", { name, exact: true }).click();
  const open = async (name) => {
    await page.getByRole("navigation", { name: "Settings" }).getByText(name).click();
    await page.getByRole("heading", { name, exact: true }).waitFor();
  };
  const fill = (label, text) => page.getByLabel(label, { exact: true }).fill(text);
  const told = (text) => page.getByRole("status").getByText(text).waitFor();

  await signIn(page);
  await page.goto("/settings");
  await fill("Name", LONG);
  await press("Create key");
  await page.getByText("cannot be shown again").waitFor();
  await check(page, "keys");
  await page.reload();
  assert.equal((await api("GET", "/v1/keys")).items.length, 2, "a reload makes no second key");
  assert.equal(await page.locator(".copyable").count(), 0);

  await open("Secrets");
  await page.getByLabel("Kind").selectOption("brokered");
  await fill("Name", "STRIPE_KEY");
  await fill("Sent to", "stripe");
  await fill("Value", "a long enough value");
  await page.keyboard.press("Control+Enter");
  await page.locator("[name=url][aria-invalid]:focus").waitFor();
  await check(page, "secrets-refused");
  await fill("Sent to", "https://api.example.com");
  await fill("Value", "a long enough value");
  await press("Store secret");
  await told("Stored STRIPE_KEY.");
  await press("Delete");
  await check(page, "secrets-confirm");
  await press("Go back");

  await open("Models");
  await press("Test lab/coder");
  await told("answered");
  await check(page, "models");
  await open("Connections");
  await press("Test GitHub");
  await told("GitHub works.");
  await check(page, "connections");

  await open("Users");
  await fill("Name", "ada");
  await fill("Email", `${"ada".repeat(15)}@example.com`);
  await press("Add user");
  await fill("Pattern", "github.com/acme/*");
  await press("Grant");
  await told("Granted.");
  await check(page, "user");
  for (const name of ["users", "accounts", "environments", "policy", "audit"]) {
    await page.goto(`/settings/${name}`);
    await check(page, name);
  }

  const plain = await newPage({ javaScriptEnabled: false });
  await signIn(plain);
  await plain.goto("/settings/secrets");
  await press("Delete", plain);
  await press("Delete", plain.getByRole("dialog"));
  await plain.getByText("No secrets yet").waitFor();
});
