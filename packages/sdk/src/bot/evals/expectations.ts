// The builders that `t.check` and `t.require` take.

import { isDeepStrictEqual } from "node:util";
import { accepts, matchesValue, show, textOf } from "./matching.js";
import type { Severity } from "./protocol.js";
import type { Loose } from "./types.js";

export class Expectation {
  readonly name: string;
  /** From 0 to 1. */
  readonly score: (value: Loose) => number;
  readonly severity: Severity;
  readonly threshold: number | undefined;

  constructor(name: string, score: Expectation["score"], severity: Severity, threshold?: number) {
    this.name = name;
    this.score = score;
    this.severity = severity;
    this.threshold = threshold;
  }

  gate(threshold?: number): Expectation {
    return new Expectation(this.name, this.score, "gate", share(threshold));
  }

  soft(threshold?: number): Expectation {
    return new Expectation(this.name, this.score, "soft", share(threshold));
  }

  atLeast(threshold: number): Expectation {
    return new Expectation(this.name, this.score, "atLeast", share(threshold));
  }
}

export function share<T extends number | undefined>(value: T): T {
  if (value !== undefined && !(typeof value === "number" && value >= 0 && value <= 1)) {
    throw new RangeError(`a score or a threshold is from 0 to 1, and not ${show(value)}`);
  }
  return value;
}

/** Part of a text, or one item of a list. */
export function includes(part: unknown): Expectation {
  const holds = (value: unknown) => {
    if (Array.isArray(value)) return value.some((item) => matchesValue(part, item));
    if (typeof part === "string") return value != null && textOf(value).includes(part);
    return matchesValue(part, value);
  };
  return satisfies(holds, `includes(${show(part)})`);
}

export function equals(expected: unknown): Expectation {
  return satisfies((value) => isDeepStrictEqual(value, expected), `equals(${show(expected)})`);
}

interface Schema {
  safeParse?(value: unknown): { success: boolean };
  "~standard"?: { validate(value: unknown): object };
}

/** A schema of Zod's or any other Standard Schema, or a regular expression. */
export function matches(schema: Schema | RegExp): Expectation {
  if (schema instanceof RegExp) {
    return satisfies((value) => matchesValue(schema, value), `matches(${schema})`);
  }
  const holds = (value: unknown) => {
    const result = schema.safeParse?.(value) ?? schema["~standard"]?.validate(value);
    if (result === undefined) throw new TypeError("matches() takes a Zod schema or a RegExp");
    if (result instanceof Promise) return result;
    return "success" in result ? result.success : !("issues" in result && result.issues);
  };
  return satisfies(holds, "matches(schema)");
}

export function satisfies(predicate: (value: Loose) => unknown, label = "satisfies"): Expectation {
  return new Expectation(label, (value) => Number(accepts(predicate, value)), "gate");
}

/** One less the edit distance, as a share of the longer text. It is soft. */
export function similarity(expected: string): Expectation {
  const score = (value: unknown) => {
    const [first, second] = [[...expected], [...textOf(value)]] as const;
    let row = Array.from({ length: second.length + 1 }, (_, index) => index);
    for (const [done, one] of first.entries()) {
      const next = [done + 1];
      for (const [at, other] of second.entries()) {
        const [diagonal = 0, above = 0, left = 0] = [row[at], row[at + 1], next[at]];
        next.push(Math.min(diagonal + Number(one !== other), above + 1, left + 1));
      }
      row = next;
    }
    return 1 - (row.at(-1) ?? 0) / Math.max(first.length, second.length, 1);
  };
  return new Expectation(`similarity(${show(expected)})`, score, "soft");
}
