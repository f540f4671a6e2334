// Reads requests as JSON, and prints the operations that they are and what is wrong with them.

const fs = require("node:fs");
const Ajv = require("ajv");
const graphql = require("graphql");

const load = (file) => JSON.parse(fs.readFileSync(`${process.env.NODE_PATH}/@octokit/${file}`));
const api = load("openapi/generated/api.github.com.json");
const graph = graphql.buildClientSchema(load("graphql-schema/schema.json"));

const options = { strict: false, validateFormats: false };
const ofBodies = new Ajv(options);
const ofParameters = new Ajv({ ...options, coerceTypes: true });

// Resolves references, and closes objects: a misspelt field must not pass as an extra one.
function resolved(node) {
  if (Array.isArray(node)) return node.map(resolved);
  if (node === null || typeof node !== "object") return node;
  if (node.$ref) return resolved(node.$ref.split("/").slice(1).reduce((it, key) => it[key], api));
  const copy = Object.fromEntries(Object.entries(node).map(([key, it]) => [key, resolved(it)]));
  if (copy.type === "object" && copy.properties) copy.additionalProperties ??= false;
  return copy;
}

// Fixed segments win over variables, as in /pulls/comments and /pulls/{pull_number}.
const routes = Object.keys(api.paths)
  .sort((a, b) => a.split("{").length - b.split("{").length)
  .map((path) => {
    const pattern = path.replace(/{([^}]+)}/g, (_, name) => `(?<${name.replaceAll("-", "_")}>[^/]+)`);
    return { pattern: new RegExp(`^${pattern}$`), methods: api.paths[path] };
  });

const checkers = new Map();
function checkersOf(operation) {
  if (!checkers.has(operation)) {
    const parameters = resolved(operation.parameters ?? []);
    const body = operation.requestBody?.content["application/json"].schema;
    checkers.set(operation, [
      ofParameters.compile({
        type: "object",
        properties: Object.fromEntries(parameters.map((it) => [it.name, it.schema])),
        required: parameters.filter((it) => it.required).map((it) => it.name),
        additionalProperties: false,
      }),
      ofBodies.compile(body ? resolved(body) : { type: "null" }),
    ]);
  }
  return checkers.get(operation);
}

function examine({ method, path, body }) {
  if (path === "/graphql") {
    const query = graphql.parse(body.query);
    const { operation, variableDefinitions } = query.definitions[0];
    const variables = graphql.getVariableValues(graph, variableDefinitions, body.variables ?? {});
    return [`graphql/${operation}`, [...graphql.validate(graph, query), ...(variables.errors ?? [])]];
  }
  const [route, query] = path.split("?");
  const found = routes.find((it) => it.pattern.test(route) && it.methods[method.toLowerCase()]);
  if (!found) return [null, ["no such operation"]];
  const operation = found.methods[method.toLowerCase()];
  const parameters = { ...found.pattern.exec(route).groups, ...Object.fromEntries(new URLSearchParams(query)) };
  const [checkParameters, checkBody] = checkersOf(operation);
  checkParameters(parameters);
  checkBody(body ?? null);
  return [operation.operationId, [...(checkParameters.errors ?? []), ...(checkBody.errors ?? [])]];
}

const [operations, faults] = [new Set(), new Set()];
for (const call of JSON.parse(fs.readFileSync(0))) {
  const [operation, errors] = examine(call);
  operations.add(operation);
  if (errors.length > 0) faults.add(`${call.method} ${call.path}: ${JSON.stringify(errors)}`);
}
console.log(JSON.stringify({ operations: [...operations].sort(), faults: [...faults] }));
