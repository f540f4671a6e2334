// What a field may hold. Drover strips types without checking them, so definitions are checked here.

import type { Untyped } from "../../definition.js";
import type { Problem } from "../protocol.js";

export interface Rule {
  /** Follows "must be". */
  expected: string;
  accepts(value: Untyped): boolean;
  isRequired?: boolean;
  fields?: Shape;
  each?: Rule;
  lack?: { applies(value: Untyped): boolean; severity: Problem["severity"]; help: string };
}

export type Shape = Record<string, Rule>;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const rule = (expected: string, accepts: Rule["accepts"]): Rule => ({ expected, accepts });

export const anything = rule("anything", () => true);
export const text = rule("a string", (value) => typeof value === "string");
export const words = rule(
  "a string with some text",
  (value) => text.accepts(value) && !!value.trim(),
);
export const flag = rule("true or false", (value) => typeof value === "boolean");
export const callable = rule("a function", (value) => typeof value === "function");
export const amount = rule("a number, 0 or more", (value) => Number.isFinite(value) && value >= 0);
export const count = rule("a whole number, 1 or more", (it) => Number.isSafeInteger(it) && it > 0);
export const schema = rule(
  "a Zod schema or JSON Schema",
  (it) => isObject(it) || !!it?.["~standard"],
);

export const required = (inner: Rule): Rule => ({ ...inner, isRequired: true });
export const object = (fields: Shape): Rule => ({ ...rule("an object", isObject), fields });
export const listOf = (each: Rule): Rule => ({ ...rule("a list", Array.isArray), each });
export const mapOf = (each: Rule): Rule => ({ ...rule("an object", isObject), each });
export const texts = listOf(text);

export function oneOf(...choices: string[]): Rule {
  const expected = choices.map((choice) => `"${choice}"`).join(" or ");
  return rule(expected, (value) => choices.includes(value));
}

/** Only `other` may have fields or items. */
export function either(one: Rule, other: Rule): Rule {
  const accepts = (value: unknown) => one.accepts(value) || other.accepts(value);
  return { ...other, ...rule(`${one.expected} or ${other.expected}`, accepts) };
}

/** A warning if the bot can do its work without it, and no less safely. Otherwise an error. */
export function lacking(
  severity: Problem["severity"],
  help: string,
  applies = (value: Untyped) => value !== false,
): Rule {
  return { ...anything, lack: { applies, severity, help } };
}
