// A client in the shape of Slack's `WebClient`. Drover makes its calls, so no token enters this
// process.

import type { Untyped } from "../definition.js";
import type { Json } from "../host/protocol.js";
import type { Back } from "../host/rpc.js";

/** Drover refuses some of these by name. They are here so that code which has them compiles. */
const METHODS = {
  auth: ["test"],
  chat: ["delete", "getPermalink", "postEphemeral", "postMessage", "scheduleMessage", "update"],
  conversations: ["history", "info", "join", "list", "members", "open", "replies"],
  files: ["info", "list", "uploadV2"],
  pins: ["add", "list", "remove"],
  reactions: ["add", "get", "remove"],
  usergroups: ["list"],
  users: ["conversations", "info", "list", "lookupByEmail"],
} as const;

export interface SlackResult extends Record<string, Untyped> {
  ok: boolean;
  error?: string;
  messages?: Untyped[];
  channels?: Untyped[];
  members?: Untyped[];
  message?: Record<string, Untyped> & { reactions?: Untyped[] };
}

type Args = Record<string, unknown>;
type Families = typeof METHODS;

export type SlackClient = {
  [Family in keyof Families]: Record<
    Families[Family][number],
    (args?: Args) => Promise<SlackResult>
  >;
} & {
  /** Any method, such as `"bookmarks.list"`. */
  apiCall(method: string, args?: Args): Promise<SlackResult>;
  paginate(method: string, args?: Args): AsyncIterable<SlackResult>;
};

export function createSlackClient(back: Back): SlackClient {
  async function apiCall(method: string, args: Args = {}): Promise<SlackResult> {
    const sent = { method, args: args as Record<string, Json> };
    const data = (await back("slack.call", sent)) as SlackResult;
    if (data.ok) return data;
    const error = new Error(`Slack refused ${method}: ${data.error}`);
    throw Object.assign(error, { code: "slack_webapi_platform_error", data });
  }

  async function* paginate(method: string, args: Args = {}) {
    let cursor: string | undefined;
    do {
      const page = await apiCall(method, { ...args, cursor });
      yield page;
      cursor = page.response_metadata?.next_cursor;
    } while (cursor);
  }

  const families = Object.entries(METHODS).map(([family, names]) => {
    const methods = names.map((name) => [
      name,
      (args?: Args) => apiCall(`${family}.${name}`, args),
    ]);
    return [family, Object.fromEntries(methods)];
  });
  return { ...Object.fromEntries(families), apiCall, paginate };
}
