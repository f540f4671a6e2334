import { define, type Untyped } from "./definition.js";
import type { Schema } from "./schema.js";

export interface ArtifactsDefinition {
  /** With none, any kind is accepted. */
  kinds?: Record<string, { description: string; schema?: Schema }>;
  /** Gives the model the tool `tag_artifact`. */
  agentTool?: boolean;
  /** How many are kept. Default: 1000. */
  max?: number;
}

export interface ArtifactInput {
  kind?: string;
  data: unknown;
  /** A second artifact with the same key replaces the first. */
  key?: string;
  title?: string;
  sessionId?: string;
  source?: "host" | "model";
  contents?: string | Uint8Array;
  contentType?: string;
}

export interface ArtifactRecord {
  id: string;
  kind: string;
  data?: Untyped;
  key?: string;
  title?: string;
  sessionId?: string;
  source: string;
  createdAt: string;
  updatedAt: string;
}

export interface ArtifactsApi {
  tag(artifact: ArtifactInput): Promise<ArtifactRecord>;
  list(filter?: { kind?: string; sessionId?: string; limit?: number }): Promise<ArtifactRecord[]>;
}

export function defineArtifacts(artifacts: ArtifactsDefinition): ArtifactsDefinition {
  return define("artifacts", artifacts);
}
