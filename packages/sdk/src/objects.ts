/** Without the fields that are `undefined`, so that spreading it overwrites nothing. */
export function compact<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}

export function mapValues<T, U>(
  record: Record<string, T> | undefined,
  convert: (value: T) => U,
): Record<string, U> | undefined {
  const entries = Object.entries(record ?? {}).map(([name, value]) => [name, convert(value)]);
  return record && Object.fromEntries(entries);
}

/** Half of a character, as `slice` can leave of an emoji, would make the whole unreadable. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_key, part) =>
    typeof part === "string" ? part.replace(/\p{Surrogate}/gu, "\ufffd") : part,
  );
}

/** `undefined` if `text` is not JSON. */
export function parseJson<T>(text: string): T | undefined {
  try {
    return JSON.parse(text) ?? undefined;
  } catch {
    return undefined;
  }
}
