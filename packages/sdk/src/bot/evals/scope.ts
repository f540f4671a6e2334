// Lets code that has no `t`, such as a file that is being loaded, call Drover.

import type { Call } from "../host/rpc.js";

const open = new Set<Call>();

export async function inScope<T>(call: Call, work: () => Promise<T>): Promise<T> {
  open.add(call);
  try {
    return await work();
  } finally {
    open.delete(call);
  }
}

export function anyScope(): Call {
  const [call] = open;
  if (!call) throw new Error("a dataset can be loaded only under `drover eval`");
  return call;
}
