import { checkOptions } from "./check.js";
import { CloudRuntime } from "./cloud/runtime.js";
import { UnsupportedRunOperationError } from "./errors.js";
import { LocalRuntime } from "./local/runtime.js";
import { configure, setting } from "./settings.js";
import type {
  CursorConfigureOptions,
  CursorRequestOptions,
  ListModelsOptions,
} from "./types/options.js";
import type { SDKModel, SDKRepository, SDKUser } from "./types/results.js";

const NO_LOGIN = "Drover stores no login. Set DROVER_URL, and DROVER_API_KEY from `drover key`.";

export type AuthStatus =
  { status: "logged-in"; backendUrl: string; email?: string } | { status: "logged-out" };

export const Drover = {
  /** Settings for the whole process, in place of the environment's. */
  configure(options: CursorConfigureOptions): void {
    checkOptions("configure", options);
    configure({ url: options.url, apiKey: options.apiKey, binary: options.local?.binary });
  },

  /** Whose the server's key is. */
  async me(options: CursorRequestOptions = {}): Promise<SDKUser> {
    checkOptions("account", options);
    return new CloudRuntime(options.apiKey).me();
  },

  models: {
    /** The models that config.toml names, the default first. */
    async list(options: ListModelsOptions = {}): Promise<SDKModel[]> {
      checkOptions("models", options);
      const runtime = options.runtime ?? (setting("url") ? "cloud" : "local");
      return (runtime === "cloud" ? new CloudRuntime(options.apiKey) : new LocalRuntime()).models();
    },
  },

  repositories: {
    /** The repositories that the server has granted by name. */
    async list(options: CursorRequestOptions = {}): Promise<SDKRepository[]> {
      checkOptions("account", options);
      return new CloudRuntime(options.apiKey).repositories();
    },
  },

  auth: {
    /** Whether a server and a key are set. The server is not asked. */
    async status(): Promise<AuthStatus> {
      const backendUrl = setting("url");
      if (!backendUrl || !setting("apiKey")) return { status: "logged-out" };
      return { status: "logged-in", backendUrl };
    },

    async login(_options?: object): Promise<never> {
      throw new UnsupportedRunOperationError("auth.login", NO_LOGIN);
    },

    async logout(_options?: object): Promise<never> {
      throw new UnsupportedRunOperationError("auth.logout", NO_LOGIN);
    },
  },
};
