// What the bridge and a server each supply. All else is shared between them.

import type { SDKMessage } from "./types/messages.js";
import type {
  AgentOptions,
  GetAgentMessagesOptions,
  ListAgentsOptions,
  ListRunsOptions,
  ModelSelection,
  RuntimeName,
  SDKUserMessage,
  SendOptions,
} from "./types/options.js";
import type {
  AgentMessage,
  AgentUsage,
  ListResult,
  RunResult,
  RunStatus,
  SDKAgentInfo,
  SDKArtifact,
  SDKModel,
} from "./types/results.js";
import type { ConversationStep, InteractionUpdate } from "./types/updates.js";

export interface Runtime {
  create(options: AgentOptions): Promise<Session>;
  resume(agentId: string, options: AgentOptions): Promise<Session>;
  agent(agentId: string): Promise<SDKAgentInfo>;
  agents(options: ListAgentsOptions): Promise<ListResult<SDKAgentInfo>>;
  run(runId: string, agentId: string | undefined): Promise<RunSource>;
  runs(agentId: string, options: ListRunsOptions): Promise<ListResult<RunSource>>;
  messages(agentId: string, options: GetAgentMessagesOptions): Promise<AgentMessage[]>;
  usage(agentId: string, runId: string | undefined): Promise<AgentUsage>;
  setArchived(agentId: string, archived: boolean): Promise<void>;
  delete(agentId: string): Promise<void>;
  models(): Promise<SDKModel[]>;
}

/** One open agent. */
export interface Session {
  readonly runtime: RuntimeName;
  readonly agentId: string;
  readonly model: ModelSelection | undefined;
  send(message: SDKUserMessage, options: SendOptions): Promise<RunSource>;
  artifacts(): Promise<SDKArtifact[]>;
  download(path: string): Promise<Buffer>;
  usage(runId: string | undefined): Promise<AgentUsage>;
  close(): Promise<void>;
}

export interface RunState extends Omit<RunResult, "status"> {
  agentId: string;
  status: RunStatus;
  createdAt?: number;
}

export interface RunSource {
  /** As it was when the source was made. */
  readonly state: RunState;
  /** One connection's worth. It may end or throw before the run's end. */
  follow(after: string | undefined, signal: AbortSignal): AsyncIterable<Piece>;
  /** Gives the state afterwards. A run that has ended is left as it is. */
  cancel(): Promise<RunState>;
  /** Whether the agent took the message. */
  steer(message: SDKUserMessage): Promise<boolean>;
}

/** The unit of resuming: it arrives whole or not at all. */
export interface Piece {
  offset?: string;
  messages?: SDKMessage[];
  update?: InteractionUpdate;
  steps?: ConversationStep[];
  end?: RunState;
}
