// A client in the shape of Octokit. Drover makes its requests, so no token enters this process.

import { mapValues } from "../../objects.js";
import { UnsupportedError, type Untyped } from "../definition.js";
import type { Json } from "../host/protocol.js";
import type { Back } from "../host/rpc.js";
import { ROUTES } from "./github-routes.js";

type Params = Record<string, unknown>;

/** The fields that hold lists are named, so that `.map((item) => ...)` passes a strict check. */
type Entity = Record<string, Untyped> & Record<ListField, Untyped[]>;
type ListField =
  | "assignees"
  | "check_runs"
  | "check_suites"
  | "commits"
  | "files"
  | "items"
  | "jobs"
  | "labels"
  | "parents"
  | "requested_reviewers"
  | "statuses"
  | "steps"
  | "teams"
  | "tree"
  | "users"
  | "workflow_runs";

export interface GitHubResponse<Data = Untyped> {
  status: number;
  headers: Record<string, string>;
  data: Data;
}

type Method<Data> = ((params?: Params) => Promise<GitHubResponse<Data>>) & { route: string };
type DataOf<Name> = Name extends `list${string}` ? Entity[] & Entity : Entity & Untyped[];
type Routes = typeof ROUTES;
type Rest = { [Area in keyof Routes]: { [Name in keyof Routes[Area]]: Method<DataOf<Name>> } };
type Pageable = string | { route: string };

// biome-ignore lint/suspicious/noTsIgnore: the import is an error only where the package is absent
/** @ts-ignore */
type Installed = import("@octokit/rest").Octokit;

/** Octokit's own type if the project has it, so that the client fits functions written for that. */
export type Octokit = [unknown] extends [Installed] ? Client : Installed;

interface Client extends Rest {
  rest: Rest;
  /** Any route, such as `"GET /repos/{owner}/{repo}/topics"`. */
  request(route: string, params?: Params): Promise<GitHubResponse>;
  /** Not supported: a query cannot be kept to the bot's repositories. */
  graphql<Data = Untyped>(query: string, variables?: Params): Promise<Data>;
  paginate: {
    <Item = Entity>(
      route: Pageable,
      params?: Params,
      map?: (page: GitHubResponse<Entity[]>, done: () => void) => Item[],
    ): Promise<Item[]>;
    iterator(route: Pageable, params?: Params): AsyncIterable<GitHubResponse<Entity[]>>;
  };
}

export function createOctokit(back: Back): Octokit {
  async function request(route: string, params: Params = {}): Promise<GitHubResponse> {
    const { status, headers, data } = await back("github.request", expand(route, params));
    const response = { status, headers: headers ?? {}, data };
    if (status < 400) return response;
    const message = (data as { message?: string } | null)?.message ?? `GitHub answered ${status}`;
    throw Object.assign(new Error(message), { name: "HttpError", status, response });
  }

  async function graphql(): Promise<never> {
    throw new UnsupportedError("octokit.graphql", "Use the REST API.");
  }

  async function* iterator(pageable: Pageable, params: Params = {}) {
    const route = typeof pageable === "string" ? pageable : pageable.route;
    for (let position: Params | undefined = {}; position; ) {
      const page = await request(route, { ...params, ...position });
      // Some routes wrap their list, beside a `total_count`.
      const data = Array.isArray(page.data)
        ? page.data
        : Object.values(page.data).find(Array.isArray);
      yield { ...page, data: (data ?? []) as Entity[] };
      // Only the query is taken: GitHub's links name the repository by its id.
      const next = /<[^>?]*\?([^>]*)>;\s*rel="next"/.exec(page.headers.link ?? "")?.[1];
      position = next ? Object.fromEntries(new URLSearchParams(next)) : undefined;
    }
  }

  async function paginate<Item>(
    route: Pageable,
    params?: Params,
    map?: (page: GitHubResponse<Entity[]>, done: () => void) => Item[],
  ): Promise<Item[]> {
    const items: Item[] = [];
    let isDone = false;
    const done = () => {
      isDone = true;
    };
    for await (const page of iterator(route, params)) {
      items.push(...(map ? map(page, done) : (page.data as Item[])));
      if (isDone) break;
    }
    return items;
  }

  const rest = mapValues<Record<string, string>, unknown>(ROUTES, (area) =>
    mapValues(area, (short) => {
      const route = short.replace("~", "/repos/{owner}/{repo}");
      return Object.assign((params?: Params) => request(route, params), { route });
    }),
  ) as Rest;
  const client: Client = {
    ...rest,
    rest,
    request,
    graphql,
    paginate: Object.assign(paginate, { iterator }),
  };
  return client as unknown as Octokit;
}

/** Parameters whose slashes divide the path. */
const NESTED = ["path", "ref", "branch", "base", "head", "basehead"];

/** What the route does not name goes into the query, or the body of a write. */
function expand(route: string, { mediaType, headers, request: _, ...params }: Params) {
  const [, method = "GET", template = ""] = /^(?:([A-Za-z]+) +)?(.*)$/s.exec(route) ?? [];
  const others = { ...params };
  let path = template.replace(/\{\+?(\w+)\}/g, (_slot, name: string) => {
    if (params[name] == null) throw new TypeError(`${route} needs \`${name}\``);
    delete others[name];
    const steps = NESTED.includes(name) ? String(params[name]).split("/") : [String(params[name])];
    if (steps.some((step) => step === "." || step === "..")) {
      throw new TypeError(`\`${name}\` must not lead out of ${route}`);
    }
    return steps.map(encodeURIComponent).join("/");
  });
  const format = (mediaType as { format?: string } | undefined)?.format;
  const { accept, Accept } = (headers ?? {}) as Record<string, string | undefined>;
  const given = Object.entries(others).filter(([, value]) => value !== undefined);
  const isRead = /^(GET|HEAD)$/i.test(method);
  if (isRead && given.length > 0) {
    const query = new URLSearchParams(
      given.map(([name, value]): [string, string] => [name, String(value)]),
    );
    path += `${path.includes("?") ? "&" : "?"}${query}`;
  }
  return {
    method: method.toUpperCase(),
    path,
    body: isRead || given.length === 0 ? undefined : ((others.data ?? others) as Json),
    accept: format ? `application/vnd.github.${format}` : (accept ?? Accept),
  };
}
