// Schemas are recognised by their shape, so that the package depends on no version of Zod.

import type { Untyped } from "./definition.js";

/** Zod 3, Zod 4, or any other Standard Schema. */
export type Validator<T = unknown> =
  | { readonly _output: T; safeParseAsync(value: unknown): Promise<unknown> }
  | {
      readonly "~standard": {
        readonly validate: (value: unknown) => unknown;
        readonly types?: { readonly output: T } | undefined;
      };
    };

/** A validator, or JSON Schema. */
export type Schema = Validator | Readonly<Record<string, unknown>>;

/** What passes the schema. JSON Schema is not enforced, and so promises no type. */
export type Parsed<S> = S extends Validator<infer T> ? T : Record<string, Untyped>;

export type Checked = { ok: true; value: unknown } | { ok: false; message: string };

interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[];
}

interface Runnable {
  safeParseAsync?(value: unknown): Promise<{ data?: unknown; error?: { issues: Issue[] } }>;
  "~standard"?: { validate(value: unknown): Promise<{ value?: unknown; issues?: Issue[] }> };
}

/** Applies the schema's defaults and transforms. JSON Schema lets everything pass. */
export async function check(schema: unknown, value: unknown): Promise<Checked> {
  const validator = (schema ?? {}) as Runnable;
  if (typeof validator.safeParseAsync === "function") {
    const { data, error } = await validator.safeParseAsync(value);
    return error ? refuse(error.issues) : { ok: true, value: data };
  }
  if (typeof validator["~standard"]?.validate === "function") {
    const result = await validator["~standard"].validate(value);
    return result.issues ? refuse(result.issues) : { ok: true, value: result.value };
  }
  return { ok: true, value };
}

function refuse(issues: Issue[]): Checked {
  const lines = issues.map(({ message, path = [] }) => {
    const steps = path.map((step) => String(typeof step === "object" ? step.key : step));
    return steps.length > 0 ? `${steps.join(".")}: ${message}` : message;
  });
  return { ok: false, message: lines.join("; ") };
}
