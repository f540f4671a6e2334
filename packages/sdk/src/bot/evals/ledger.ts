// What one test has found so far.

import { project } from "../host/project.js";
import { share } from "./expectations.js";
import type { Check, Severity } from "./protocol.js";

/** Thrown by a `require` that missed. Its check says why. */
export class Aborted extends Error {}

/** Sets what a miss means. */
export class Handle {
  readonly #check: Check;

  constructor(check: Check) {
    this.#check = check;
  }

  /** A miss fails the case. */
  gate(threshold?: number): this {
    return this.#set("gate", threshold);
  }

  /** A miss is only recorded. */
  soft(threshold?: number): this {
    return this.#set("soft", threshold);
  }

  /** A miss makes the case `scored`, which fails only with `--strict`. */
  atLeast(threshold: number): this {
    return this.#set("atLeast", threshold);
  }

  #set(severity: Severity, threshold: number | undefined): this {
    Object.assign(this.#check, { severity, threshold: share(threshold) });
    return this;
  }
}

export class Ledger {
  readonly checks: Check[] = [];
  readonly metrics: Record<string, number> = {};
  readonly logs: string[] = [];
  readonly #file: string;
  readonly #pending: Promise<unknown>[] = [];

  constructor(file: string) {
    this.#file = file;
  }

  add(found: Partial<Check> & Pick<Check, "name" | "score">): Check {
    const place = project.locate(new Error());
    const line = place?.file === this.#file ? place.line : undefined;
    const check: Check = { severity: "gate", message: "", line, ...found };
    this.checks.push(check);
    return check;
  }

  /** The test need not await it. If it fails, so does {@link settle}. */
  expect<T>(work: Promise<T>): Promise<T> {
    work.catch(() => {});
    this.#pending.push(work);
    return work;
  }

  async settle(): Promise<void> {
    for (const work of this.#pending) await work;
  }
}
