// Opens Chromium for one journey. A script error, a breach of the content security policy, a
// request to another machine or a serious finding of axe's fails it.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

/** Only a test that is already failing waits this long. */
const STEP_MS = 60_000;
const JOURNEY_MS = 600_000;
const WIDE = { width: 1280, height: 800 };
const PHONE = { width: 390, height: 844 };

const { DROVER_URL: url, DROVER_API_KEY: adminKey, DROVER_E2E_SHOTS: shots } = process.env;

/** Calls the API as the admin. */
export async function api(method, path, body) {
  const headers = { authorization: `Bearer ${adminKey}`, "content-type": "application/json" };
  const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  const text = await reply.text();
  assert.ok(reply.ok, `${method} ${path}: ${text}`);
  return text ? JSON.parse(text) : undefined;
}

export async function signIn(page, key = adminKey) {
  await page.goto("/sign-in");
  await page.getByLabel("API key").fill(key);
  await page.getByRole("button", { name: "Sign in", exact: true }).click();
  await page.getByRole("navigation", { name: "Sections" }).waitFor();
}

/**
 * Has axe judge the page, wide and light and then narrow and dark, and sees that it does not scroll
 * sideways. With DROVER_E2E_SHOTS set to a folder, it leaves pictures there.
 */
export async function check(page, name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [viewport, colorScheme] of [
    [PHONE, "dark"],
    [WIDE, "light"],
  ]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const where = `${name}-${viewport.width}-${colorScheme}`;
    if (shots) await page.screenshot({ path: join(shots, `${where}.png`), fullPage: true });
    const { violations } = await page.evaluate(() =>
      globalThis.axe.run({ preload: false, resultTypes: ["violations"] }),
    );
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    const findings = serious.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id}: ${node.html}\n${node.failureSummary}`),
    );
    assert.deepEqual(findings, [], `${where}:\n${findings.join("\n\n")}`);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(width <= viewport.width, `${where} is ${width} pixels wide`);
  }
}

function watch(context, faults) {
  context.on("weberror", (fault) => faults.push(fault.error().stack));
  context.on("dialog", (dialog) => {
    if (dialog.type() === "alert") faults.push(`a script ran: ${dialog.message()}`);
    return dialog.accept();
  });
  context.on("console", (message) => {
    // A refused form has a status of 4xx, and a journey may cut the connection.
    const isAboutRequest = message.text().startsWith("Failed to load resource");
    const isExpected = isAboutRequest && !message.location().url.includes("/assets/");
    if (message.type() === "error" && !isExpected) faults.push(message.text());
  });
  context.on("request", (request) => {
    const { hostname } = new URL(request.url());
    if (!/^(|127\.0\.0\.1|(.+\.)?localhost)$/.test(hostname)) faults.push(`asked ${request.url()}`);
  });
}

/** `steps` gets `page`, what the test has `given`, and `newPage(options)` for a second browser. */
export async function journey(steps) {
  const places = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = places.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  const args = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, EXCLUDE 127.0.0.1",
  ];
  const browser = await chromium.launch({ executablePath, args: [...args, "--no-proxy-server"] });
  setTimeout(() => assert.fail("the journey did not end"), JOURNEY_MS).unref();
  const faults = [];
  const newPage = async (options) => {
    const usual = { baseURL: url, viewport: WIDE, reducedMotion: "reduce" };
    const context = await browser.newContext({ ...usual, ...options });
    context.setDefaultTimeout(STEP_MS);
    watch(context, faults);
    return context.newPage();
  };
  const page = await newPage();
  try {
    await steps({ page, newPage, given: JSON.parse(process.env.GIVEN ?? "null") });
    assert.deepEqual(faults, []);
  } catch (error) {
    const text = await page.innerText("body", { timeout: 5000 }).catch(() => "");
    console.error(`At ${page.url()}:\n${text.slice(0, 3000)}\n${faults.join("\n")}`);
    throw error;
  } finally {
    await browser.close();
  }
}
