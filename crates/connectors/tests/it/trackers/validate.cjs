// Reads GraphQL requests as JSON, and prints what is wrong with them.
//
// @linear/sdk holds Linear's schema only as the TypeScript that was generated from it, so this turns that back.
// It keeps every type, field, argument and deprecation. An argument that has a default becomes optional.

const fs = require("node:fs");
const graphql = require("graphql");

const folder = `${process.env.NODE_PATH}/@linear/sdk/dist`;
const texts = fs.readdirSync(folder).filter((name) => name.endsWith(".d.mts"));
const source = texts
  .map((name) => fs.readFileSync(`${folder}/${name}`, "utf8"))
  .find((text) => text.includes("\ntype Query = {"))
  .replace(/\/\*\*[\s\S]*?\*\//g, (comment) => (comment.includes("@deprecated") ? "@deprecated" : ""));

const objects = new Map();
for (const [, name, body] of source.matchAll(/^type (\w+) = (?:\w+ & )*\{\n([\s\S]*?)^\};/gm)) {
  const fields = [...body.matchAll(/(@deprecated\s+)?^ {2}(\w+)(\??): (.+);$/gm)];
  objects.set(name, fields.map(([, old, key, optional, type]) => ({ old, key, optional, type })));
}
const enums = new Map();
for (const [, name, body] of source.matchAll(/^declare enum (\w+) \{\n([\s\S]*?)^\}/gm)) {
  enums.set(name, [...body.matchAll(/= "(\w+)"/g)].map(([, value]) => value));
}

const definitions = new Map();

// Defines the type, and all that it leads to.
function reference(type, keyword) {
  const [, wrapper, inner] = /^(Maybe|InputMaybe|Array)<(.+)>$/.exec(type) ?? [];
  if (wrapper) return wrapper === "Array" ? `[${reference(inner, keyword)}]!` : reference(inner, keyword).slice(0, -1);
  const name = /^Scalars\["(\w+)"\]$/.exec(type)?.[1] ?? type;
  if (!definitions.has(name) && !graphql.specifiedScalarTypes.some((it) => it.name === name)) {
    // Unions stay scalars, so a query that selects from one fails.
    definitions.set(name, `scalar ${name}`);
    if (enums.has(name)) definitions.set(name, `enum ${name} { ${enums.get(name).join(" ")} }`);
    if (objects.has(name)) definitions.set(name, `${keyword} ${name} { ${members(name, keyword)} }`);
  }
  return `${name}!`;
}

function members(name, keyword) {
  const fields = objects.get(name).filter(({ key }) => key !== "__typename");
  const written = fields.map(({ old, key, optional, type }) => {
    const own = `${name}${key[0].toUpperCase()}${key.slice(1)}Args`;
    const parameters = keyword === "type" && objects.has(own) ? `(${members(own, "input")})` : "";
    const kind = optional ? reference(type, keyword).replace(/!$/, "") : reference(type, keyword);
    return `${key}${parameters}: ${kind}${old ? " @deprecated" : ""}`;
  });
  return written.join(" ");
}

reference("Query", "type");
reference("Mutation", "type");
const schema = graphql.buildSchema([...definitions.values()].join("\n"), { assumeValid: true });
const rules = [...graphql.specifiedRules, graphql.NoDeprecatedCustomRule];

const faults = JSON.parse(fs.readFileSync(0)).flatMap(({ operationName, query, variables }) => {
  const document = graphql.parse(query);
  const { variableDefinitions } = graphql.getOperationAST(document, operationName);
  const given = graphql.getVariableValues(schema, variableDefinitions, variables);
  const errors = [...graphql.validate(schema, document, rules), ...(given.errors ?? [])];
  return errors.map((error) => `${operationName}: ${error.message}`);
});
console.log(JSON.stringify([...new Set(faults)]));
