// `ctx.host.kv` and `ctx.host.files`.

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { FileOptions, HostFilesApi, HostKvApi } from "../../context.js";
import { UnsupportedError, type Untyped } from "../../definition.js";
import type { Back } from "../rpc.js";

const MAX_CONFLICTS = 100;

export function kvOf(back: Back): HostKvApi {
  async function put(key: string, value: Untyped, ifVersion?: string | null): Promise<boolean> {
    if (value === undefined) throw new TypeError(`no value for \`${key}\`: use \`delete\``);
    return (await back("kv.put", { key, value, ifVersion })).written;
  }

  /** Tries again, after a short wait, until no other write came between its read and its write. */
  async function settle<T>(key: string, attempt: () => Promise<{ result: T } | undefined>) {
    for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts += 1) {
      const outcome = await attempt();
      if (outcome) return outcome.result;
      await sleep(Math.random() * 2 * conflicts);
    }
    throw new Error(`\`${key}\` was changed by others ${MAX_CONFLICTS} times in a row`);
  }

  return {
    get: async (key) => (await back("kv.get", { key }))?.value as Untyped,
    put: async (key, value) => void (await put(key, value)),
    delete: async (key) => void (await back("kv.delete", { key })),
    list: async (prefix = "") => (await back("kv.list", { prefix })).keys,
    compareAndSwap: (key, expected, next) =>
      settle(key, async () => {
        const entry = await back("kv.get", { key });
        const stored = expected === undefined ? undefined : JSON.parse(JSON.stringify(expected));
        if (!isDeepStrictEqual(entry?.value, stored)) return { result: false };
        const isDone =
          next === undefined
            ? !entry || (await back("kv.delete", { key, ifVersion: entry.version })).deleted
            : await put(key, next, entry?.version ?? null);
        return isDone ? { result: true } : undefined;
      }),
    update: (key, change) =>
      settle(key, async () => {
        const entry = await back("kv.get", { key });
        const result = await change(entry?.value as Untyped);
        return (await put(key, result, entry?.version ?? null)) ? { result } : undefined;
      }),
  };
}

export function base64(contents: string | Uint8Array): string {
  return Buffer.from(contents).toString("base64");
}

export function filesOf(back: Back, sessionId: string | undefined): HostFilesApi {
  function place({ scope, ifMatch }: FileOptions = {}) {
    if (ifMatch !== undefined) throw new UnsupportedError("ifMatch", "Use `kv.compareAndSwap`.");
    if (scope === "deployment") return {};
    if (sessionId) return { sessionId };
    throw new TypeError('there is no session here: pass `{ scope: "deployment" }`');
  }

  async function readBytes(path: string, options?: FileOptions): Promise<Buffer | undefined> {
    const file = await back("files.read", { ...place(options), path });
    return file ? Buffer.from(file.data, "base64") : undefined;
  }

  return {
    readBytes,
    read: async (path, options) => (await readBytes(path, options))?.toString(),
    write: async (path, contents, options) =>
      void (await back("files.write", { ...place(options), path, data: base64(contents) })),
    remove: async (path, options) => void (await back("files.delete", { ...place(options), path })),
    async list(prefix = "", options) {
      const { paths } = await back("files.list", { ...place(options), prefix });
      return paths.map((path) => ({ path }));
    },
    forSession: (other) => filesOf(back, other),
  };
}
