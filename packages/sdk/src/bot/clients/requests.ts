// Requests to a forge's REST API. Drover makes them, so no token enters this process.

import type { Untyped } from "../definition.js";
import type { ForgeName, Json } from "../host/protocol.js";
import type { Back } from "../host/rpc.js";

export type Params = Record<string, unknown>;

export interface ForgeResponse<Data = Untyped> {
  status: number;
  headers: Record<string, string>;
  data: Data;
}

export function requester(back: Back, forge: ForgeName) {
  return async (route: string, params: Params = {}): Promise<ForgeResponse> => {
    const { status, headers, data } = await back(`${forge}.request`, expand(route, params));
    const response: ForgeResponse = { status, headers: headers ?? {}, data };
    if (status < 400) return response;
    const said = response.data?.message ?? response.data?.error?.message;
    const message = typeof said === "string" ? said : `${forge} answered ${status}`;
    throw Object.assign(new Error(message), { name: "HttpError", status, response });
  };
}

/** The parameters that lead to the page which the header `Link` names as the next. */
export function linkedPage({ headers }: ForgeResponse): Params | undefined {
  return queryOf(/<([^>]*)>;\s*rel="next"/.exec(headers.link ?? "")?.[1]);
}

/** Only the query is taken, since a link may name the repository by its id. */
export function queryOf(url: string | undefined): Params | undefined {
  const query = /\?(.+)/.exec(url ?? "")?.[1];
  return query ? Object.fromEntries(new URLSearchParams(query)) : undefined;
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
