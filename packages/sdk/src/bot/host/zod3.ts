// JSON Schema for what a Zod 3 schema accepts. Zod 3 has no export of its own.

import { compact, mapValues } from "../../objects.js";
import type { Untyped } from "../definition.js";
import type { JsonSchema } from "./protocol.js";

export interface Zod3 {
  _def: Untyped;
}

const FORMATS: Record<string, string> = {
  email: "email",
  url: "uri",
  uuid: "uuid",
  datetime: "date-time",
  date: "date",
  time: "time",
  duration: "duration",
};

export function fromZod3(schema: Zod3, enclosing: unknown[] = []): JsonSchema {
  // A schema that holds itself is cut where it recurs. The input is still checked in full.
  const identity = schema._def.getter ?? schema;
  if (enclosing.includes(identity)) return {};
  const inner = (it: Zod3) => fromZod3(it, [...enclosing, identity]);
  const { description } = schema._def;
  return { ...compact(convert(schema._def, inner)), ...compact({ description }) };
}

function convert(def: Untyped, inner: (schema: Zod3) => JsonSchema): JsonSchema {
  switch (def.typeName) {
    case "ZodString":
      return Object.assign({ type: "string" }, ...def.checks.map(stringCheck));
    case "ZodNumber":
      return Object.assign({ type: "number" }, ...def.checks.map(numberCheck));
    case "ZodBigInt":
      return { type: "integer" };
    case "ZodBoolean":
      return { type: "boolean" };
    case "ZodNull":
      return { type: "null" };
    case "ZodDate":
      return { type: "string", format: "date-time" };
    case "ZodAny":
    case "ZodUnknown":
      return {};
    case "ZodNever":
    case "ZodUndefined":
    case "ZodVoid":
      return { not: {} };
    case "ZodLiteral":
      return { type: def.value === null ? "null" : typeof def.value, const: def.value };
    case "ZodEnum":
      return { type: "string", enum: def.values };
    case "ZodNativeEnum": {
      // A numeric enum also maps each number back to its name.
      const values = Object.values<string | number>(def.values);
      return { enum: values.filter((value) => typeof def.values[value] !== "number") };
    }
    case "ZodArray":
      return {
        type: "array",
        items: inner(def.type),
        minItems: (def.exactLength ?? def.minLength)?.value,
        maxItems: (def.exactLength ?? def.maxLength)?.value,
      };
    case "ZodTuple":
      return {
        type: "array",
        prefixItems: def.items.map(inner),
        items: def.rest ? inner(def.rest) : undefined,
        minItems: def.items.length,
        maxItems: def.rest ? undefined : def.items.length,
      };
    case "ZodObject":
      return object(def, inner);
    case "ZodRecord":
      return { type: "object", additionalProperties: inner(def.valueType) };
    case "ZodUnion":
    case "ZodDiscriminatedUnion":
      return { anyOf: [...def.options.values()].map(inner) };
    case "ZodIntersection":
      return { allOf: [inner(def.left), inner(def.right)] };
    case "ZodNullable":
      return { anyOf: [inner(def.innerType), { type: "null" }] };
    case "ZodDefault":
      return { ...inner(def.innerType), default: def.defaultValue() };
    case "ZodOptional":
    case "ZodCatch":
    case "ZodReadonly":
      return inner(def.innerType);
    case "ZodBranded":
      return inner(def.type);
    case "ZodEffects":
      return inner(def.schema);
    case "ZodPipeline":
      return inner(def.in);
    case "ZodLazy":
      return inner(def.getter());
    default:
      throw new TypeError(`JSON has no value for ${def.typeName}`);
  }
}

function object(def: Untyped, inner: (schema: Zod3) => JsonSchema): JsonSchema {
  const shape: Record<string, Zod3> = def.shape();
  const required = Object.entries(shape).filter(([, field]) => !isOptional(field));
  const closed = def.unknownKeys === "strict" ? false : undefined;
  return {
    type: "object",
    properties: mapValues(shape, inner),
    required: required.length > 0 ? required.map(([name]) => name) : undefined,
    additionalProperties: def.catchall._def.typeName === "ZodNever" ? closed : inner(def.catchall),
  };
}

/** Zod's own `isOptional` would run the author's refinements, and throws on asynchronous ones. */
function isOptional({ _def: def }: Zod3): boolean {
  if (/^Zod(Optional|Default|Catch|Any|Unknown|Undefined|Void)$/.test(def.typeName)) return true;
  if (def.typeName === "ZodUnion") return def.options.some(isOptional);
  const wrapped =
    def.typeName === "ZodBranded" ? def.type : (def.innerType ?? def.schema ?? def.in);
  return wrapped !== undefined && isOptional(wrapped);
}

function stringCheck({ kind, value, regex }: Untyped): JsonSchema {
  if (kind === "min") return { minLength: value };
  if (kind === "max") return { maxLength: value };
  if (kind === "length") return { minLength: value, maxLength: value };
  // A pattern has no flags, and without `i` it would turn down what the schema takes.
  if (kind === "regex") return regex.ignoreCase ? {} : { pattern: regex.source };
  return compact({ format: FORMATS[kind] });
}

function numberCheck({ kind, value, inclusive }: Untyped): JsonSchema {
  if (kind === "int") return { type: "integer" };
  if (kind === "min") return { [inclusive ? "minimum" : "exclusiveMinimum"]: value };
  if (kind === "max") return { [inclusive ? "maximum" : "exclusiveMaximum"]: value };
  return kind === "multipleOf" ? { multipleOf: value } : {};
}
