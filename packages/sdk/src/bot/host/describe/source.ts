// One module's definition: where it stands, and what is wrong with it.

import type { Untyped } from "../../definition.js";
import { toJsonSchema } from "../json-schema.js";
import { failure, project } from "../project.js";
import type { JsonSchema, Origin, Problem } from "../protocol.js";
import { isObject, type Rule, type Shape } from "./rules.js";

export class Source {
  readonly origin: Origin;
  readonly problems: Problem[] = [];

  constructor(origin: Origin) {
    this.origin = origin;
  }

  get isSound(): boolean {
    return this.problems.every((problem) => problem.severity !== "error");
  }

  /** `field` is a path such as `budget.runUsd`, or empty for the definition as a whole. */
  add(field: string, problem: Omit<Problem, "file" | "line">): void {
    const { file } = this.origin;
    let { line } = this.origin;
    for (const step of field.split(/[.[\]]/).filter((step) => /^[a-z_]\w*$/i.test(step))) {
      line = project.findLine(file, new RegExp(`^(?!\\s*(//|/?\\*)).*\\b${step}\\b`), line) ?? line;
    }
    this.problems.push({ ...problem, file, line });
  }

  error(field: string, message: string, help?: string): void {
    this.add(field, { severity: "error", message, help });
  }

  lacks(field: string, feature: string, severity: Problem["severity"], help: string): void {
    const message = `Drover does not support \`${feature}\``;
    this.add(field, { severity, message, help, unsupported: feature });
  }

  /** Holds a definition against its shape. `owner` is the function that took it. */
  check(owner: string, value: Untyped, shape: Shape, prefix = ""): boolean {
    for (const [name, rule] of Object.entries(shape)) {
      if (value[name] !== undefined) this.#apply(owner, prefix + name, value[name], rule);
      else if (rule.isRequired) this.error(prefix, `\`${prefix}${name}\` is missing`);
    }
    for (const name of Object.keys(value).filter((name) => !Object.hasOwn(shape, name))) {
      // A slip in a name such as `needsApproval` must not pass with only a warning.
      const meant = Object.keys(shape).find((known) => isNear(name, known));
      const field = prefix + name;
      if (meant) this.error(field, `${owner} has no \`${field}\``, `Did you mean \`${meant}\`?`);
      else this.lacks(field, `${owner}.${field}`, "warning", "It has no effect.");
    }
    return this.isSound;
  }

  #apply(owner: string, field: string, value: Untyped, rule: Rule): void {
    if (!rule.accepts(value)) {
      this.error(field, `\`${field}\` must be ${rule.expected}`);
    } else if (rule.lack?.applies(value)) {
      this.lacks(field, `${owner}.${field}`, rule.lack.severity, rule.lack.help);
    } else if (rule.fields && isObject(value)) {
      this.check(owner, value, rule.fields, `${field}.`);
    } else if (rule.each && typeof value === "object") {
      for (const [key, item] of Object.entries(value)) {
        const place = Array.isArray(value) ? `${field}[${key}]` : `${field}.${key}`;
        this.#apply(owner, place, item, rule.each);
      }
    }
  }

  /** `adapt` may throw too. */
  async schema(
    field: string,
    schema: unknown,
    adapt = (converted: JsonSchema) => converted,
  ): Promise<JsonSchema | undefined> {
    if (schema === undefined) return undefined;
    try {
      return adapt(await toJsonSchema(schema, field.endsWith("outputSchema") ? "output" : "input"));
    } catch (error) {
      this.error(field, `\`${field}\` is a bad schema: ${failure(error).message}`);
      return undefined;
    }
  }
}

/** Equal but for case, underscores, and one letter more, fewer or wrong. */
function isNear(given: string, known: string): boolean {
  let [one = "", other = ""] = [given, known].map((it) => it.toLowerCase().replaceAll("_", ""));
  if (one.length < 5) return one === other;
  while (one && one[0] === other[0]) [one, other] = [one.slice(1), other.slice(1)];
  return one.slice(1) === other.slice(1) || one.slice(1) === other || one === other.slice(1);
}
