export type { HostKvApi } from "./context.js";
