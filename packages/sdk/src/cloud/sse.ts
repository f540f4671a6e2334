export interface ServerEvent {
  id?: string;
  event: string;
  data: string;
}

/** The whole events in `chunks`. One that is cut off is left out. */
export async function* serverEvents(
  chunks: AsyncIterable<Uint8Array>,
): AsyncGenerator<ServerEvent> {
  const decoder = new TextDecoder();
  let rest = "";
  let fields: Record<string, string> = {};
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const [, name, value = ""] = /^(id|event|data): ?(.*?)\r?$/s.exec(line) ?? [];
      if (name) fields[name] = value;
      if (line !== "" && line !== "\r") continue;
      const { id, event, data } = fields;
      fields = {};
      if (event && data) yield { id, event, data };
    }
  }
}
