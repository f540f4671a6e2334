import { setTimeout as sleep } from "node:timers/promises";
import { CursorSdkError, NetworkError } from "./errors.js";
import type { Piece, RunSource } from "./runtime.js";

/** Long enough for a server to restart. */
const PATIENCE_MS = 120_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5_000;

/** A run's pieces from `offset` to its end, each once, over as many connections as it takes. */
export async function* follow(
  source: RunSource,
  offset: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<Piece> {
  let pauseMs = FIRST_PAUSE_MS;
  let lostAt: number | undefined;
  for (;;) {
    let loss: CursorSdkError | undefined;
    try {
      for await (const piece of source.follow(offset, signal)) {
        lostAt = undefined;
        if (piece.offset !== undefined) [offset, pauseMs] = [piece.offset, FIRST_PAUSE_MS];
        yield piece;
        if (piece.end) return;
      }
    } catch (error) {
      if (!(error instanceof CursorSdkError && error.isRetryable)) throw error;
      loss = error;
    }
    lostAt ??= performance.now();
    if (performance.now() - lostAt > PATIENCE_MS) {
      throw loss ?? new NetworkError("the run's stream keeps ending early", { isRetryable: true });
    }
    await sleep(loss?.retryAfterMs ?? pauseMs, undefined, { signal });
    pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
  }
}
