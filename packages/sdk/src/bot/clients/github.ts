// A client in the shape of Octokit. Drover makes its requests, so no token enters this process.

import { mapValues } from "../../objects.js";
import { UnsupportedError, type Untyped } from "../definition.js";
import type { Back } from "../host/rpc.js";
import { ROUTES } from "./github-routes.js";
import { type ForgeResponse, linkedPage, type Params, requester } from "./requests.js";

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

export type GitHubResponse<Data = Untyped> = ForgeResponse<Data>;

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
  const request = requester(back, "github");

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
      position = linkedPage(page);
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
