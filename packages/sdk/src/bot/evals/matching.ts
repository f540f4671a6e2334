// Holds values against matchers, and shows both.

import { inspect, isDeepStrictEqual } from "node:util";

export function matchesValue(matcher: unknown, value: unknown): boolean {
  if (matcher instanceof RegExp) {
    // Unlike `test`, this keeps no position between calls.
    return value !== undefined && value !== null && textOf(value).search(matcher) >= 0;
  }
  if (typeof matcher === "function") {
    return accepts(matcher as (value: unknown) => unknown, value);
  }
  if (Array.isArray(matcher)) {
    return (
      Array.isArray(value) &&
      value.length === matcher.length &&
      matcher.every((item, index) => matchesValue(item, value[index]))
    );
  }
  if (isRecord(matcher)) {
    const fields = Object.entries(matcher);
    return isRecord(value) && fields.every(([key, item]) => matchesValue(item, value[key]));
  }
  return isDeepStrictEqual(matcher, value);
}

/** A promise would count as true whatever it came to. */
export function accepts<T>(predicate: (value: T) => unknown, value: T): boolean {
  const answer = predicate(value);
  if (answer instanceof Promise) {
    throw new TypeError("a predicate cannot be async: await the value before you check it");
  }
  return Boolean(answer);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

export function show(value: unknown): string {
  const text = inspect(value, { depth: 6, breakLength: Infinity, compact: true });
  return text.length > 1000 ? `${text.slice(0, 1000).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
