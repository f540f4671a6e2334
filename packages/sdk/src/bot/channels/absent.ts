import { type Unsupported, type Untyped, unsupported } from "../definition.js";

type Handlers = Record<`on${string}`, (context: Untyped, event: Untyped) => unknown>;

/** Stands for the channel of a service that Drover lacks, so that `validate` can name it. */
export function absentChannel(
  name: string,
): (options?: Handlers | Record<string, unknown>) => Unsupported {
  return () => unsupported(name, "Receive its webhooks with `defineChannel`.");
}

/** Nothing calls the handlers of such a channel, but they import this. */
export const absentAuth = (..._event: unknown[]): Untyped => null;
