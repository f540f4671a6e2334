import { check, journey } from "./browser.mjs";

await journey(async ({ page }) => {
  await page.goto("/");
  await page.getByRole("link", { name: "Evals" }).click();
  await page.getByRole("button", { name: "Run tide/looks" }).click();
  const row = page.getByRole("row", { name: "Failed" });
  await row.getByRole("link", { name: "tide/looks" }).click();

  const expected = page.getByRole("region", { name: "Expected" }).getByRole("listitem");
  await expected.filter({ hasText: "called_tool" }).getByText("Missed").waitFor();
  const transcript = page.getByRole("region", { name: "Transcript" });
  await transcript.getByText("When is <b>high tide</b>?").waitFor();
  await transcript.locator("summary", { hasText: "shell" }).click();
  await check(page, "playground-case");

  await page.getByRole("link", { name: "Evals" }).click();
  await page.getByRole("link", { name: "Failed" }).waitFor();
  await check(page, "playground-evals");
  await page.getByRole("button", { name: "Run all" }).click();
  await page.getByRole("button", { name: "Run again" }).waitFor();
  await page.getByRole("heading", { name: "1 of 2 passed" }).waitFor();
  await check(page, "playground-run");
});
