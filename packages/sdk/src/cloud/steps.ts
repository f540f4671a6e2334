import type { ConversationStep, InteractionUpdate } from "../types/updates.js";

/** Joins a server's updates into steps, as the bridge does for a local run. */
export class Steps {
  #thinking = "";
  #thinkingDurationMs: number | undefined;
  #text = "";

  /** Returns the steps that `update` completes. */
  add(update: InteractionUpdate): ConversationStep[] {
    if (update.type === "text-delta") this.#text += update.text;
    if (update.type === "thinking-delta") this.#thinking += update.text;
    if (update.type === "thinking-completed") this.#thinkingDurationMs = update.thinkingDurationMs;
    if (update.type === "tool-call-completed") {
      return [{ type: "toolCall", message: update.toolCall }];
    }
    // A cancelled run's turn ends in the middle of a reply.
    if (update.type !== "model-call-completed" && update.type !== "turn-ended") return [];
    const thought = { text: this.#thinking, thinkingDurationMs: this.#thinkingDurationMs };
    const steps: ConversationStep[] = [];
    if (this.#thinking) steps.push({ type: "thinkingMessage", message: thought });
    if (this.#text) steps.push({ type: "assistantMessage", message: { text: this.#text } });
    this.dropReply();
    return steps;
  }

  dropReply(): void {
    [this.#thinking, this.#thinkingDurationMs, this.#text] = ["", undefined, ""];
  }
}
