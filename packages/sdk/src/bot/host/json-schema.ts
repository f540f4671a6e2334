// The JSON Schema that the model is shown, from whatever kind of schema the author wrote.

import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Untyped } from "../definition.js";
import { project } from "./project.js";
import type { JsonSchema } from "./protocol.js";
import { fromZod3 } from "./zod3.js";

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];

export async function toJsonSchema(schema: Untyped, io: "input" | "output"): Promise<JsonSchema> {
  const { $schema: _, ...converted } = await convert(schema, io);
  return JSON.parse(JSON.stringify(converted));
}

async function convert(schema: Untyped, io: "input" | "output"): Promise<JsonSchema> {
  if (schema._zod) {
    const options = { io, unrepresentable: "any" };
    return schema.toJSONSchema?.(options) ?? (await zodCore()).toJSONSchema(schema, options);
  }
  if (schema._def?.typeName) return fromZod3(schema);
  const standard = schema["~standard"];
  if (standard?.jsonSchema) return standard.jsonSchema[io]({ target: "draft-2020-12" });
  if (standard) throw new TypeError(`${standard.vendor} gives no JSON Schema for it`);
  if (Object.values<Untyped>(schema).some((field) => field?.safeParse)) {
    throw new TypeError("its fields must be wrapped in `z.object(...)`");
  }
  checkPlain(schema, "");
  return schema;
}

/** Before Zod 4.2, and in Zod Mini, a schema cannot convert itself. */
function zodCore(): Promise<Untyped> {
  const manifest = createRequire(join(project.folder, "package.json")).resolve("zod/package.json");
  // The ES module, as that is the copy which knows the schema's descriptions.
  return import(pathToFileURL(join(dirname(manifest), "v4/core/index.js")).href);
}

/** Finds the slips for which a provider would refuse every request of the run. */
function checkPlain(schema: Untyped, path: string): void {
  if (typeof schema === "boolean") return;
  const wrong = (what: string) => new TypeError(`\`${path}${what}`);
  if (typeof schema !== "object" || schema === null || Array.isArray(schema) || schema.safeParse) {
    throw new TypeError(`\`${path.slice(0, -1)}\` is not JSON Schema`);
  }
  if (![schema.type ?? []].flat().every((type) => TYPES.includes(type))) {
    throw wrong(`type\` must be one of ${TYPES.join(", ")}`);
  }
  for (const keyword of ["required", "enum", "anyOf", "oneOf", "allOf"]) {
    if (!Array.isArray(schema[keyword] ?? [])) throw wrong(`${keyword}\` must be a list`);
  }
  for (const [name, property] of Object.entries(schema.properties ?? {})) {
    checkPlain(property, `${path}properties.${name}.`);
  }
  for (const item of [schema.items ?? []].flat()) checkPlain(item, `${path}items.`);
}

/** Providers take only an object as a tool's input, and some take no union at the top. */
export function asToolInput(schema: JsonSchema): JsonSchema {
  const { anyOf, oneOf, allOf, ...own } = schema;
  const parts = (anyOf ?? oneOf ?? allOf) as JsonSchema[] | undefined;
  if ((schema.type ?? "object") !== "object") throw new TypeError("it must describe an object");
  if (!parts) return { type: "object", properties: {}, ...schema };

  const objects = parts.map(asToolInput);
  const choices = new Map<string, Set<string>>();
  for (const [name, field] of [own, ...objects].flatMap((it) =>
    Object.entries(it.properties ?? {}),
  )) {
    choices.set(name, (choices.get(name) ?? new Set()).add(JSON.stringify(field)));
  }
  const properties = [...choices].map(([name, texts]) => {
    const fields = [...texts].map((text) => JSON.parse(text));
    return [name, fields.length > 1 ? { [allOf ? "allOf" : "anyOf"]: fields } : fields[0]];
  });
  const requires = (name: string) => (it: JsonSchema) => [it.required].flat().includes(name);
  const isRequired = (name: string) =>
    requires(name)(own) || (allOf ? objects.some(requires(name)) : objects.every(requires(name)));
  const required = [...choices.keys()].filter(isRequired);
  return { ...own, type: "object", properties: Object.fromEntries(properties), required };
}
