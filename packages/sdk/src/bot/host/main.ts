// The host program: loads a compiled bot folder, and runs its code when Drover asks.

import type { Untyped } from "../definition.js";
import { Bot } from "./bot.js";
import { routeThroughProxy } from "./egress.js";
import { type Call, listen, type Methods, refusal } from "./rpc.js";
import { decide } from "./run/activity.js";
import * as background from "./run/background.js";
import { dispatchEvent } from "./run/events.js";
import { answerRoute } from "./run/routes.js";
import { callTool, judgeTool } from "./run/tools.js";

process.setSourceMapsEnabled(true);
routeThroughProxy();

const methodsOf = (bot: Bot): Methods => ({
  describe: () => bot.manifest,
  "tool.call": (params, call) => callTool({ bot, call }, params),
  "tool.judge": (params, call) => judgeTool({ bot, call }, params),
  "channel.request": (params, call) => answerRoute({ bot, call }, params),
  "channel.activity": (params, call) => decide({ bot, call }, params),
  "channel.start": ({ channel }, call) => background.startChannel({ bot, call }, channel),
  "channel.stop": ({ channel }, call) => background.stopChannel({ bot, call }, channel),
  event: (params, call) => dispatchEvent({ bot, call }, params),
  "schedule.run": ({ name }, call) => background.runSchedule({ bot, call }, name),
  "reminder.run": (params, call) => background.runReminder({ bot, call }, params),
  "connection.auth": (params, call) => background.authorise({ bot, call }, params),
});

async function dispatch(method: string, params: unknown, call: Call): Promise<unknown> {
  if (method === "ping") return null;
  const isEval = method.startsWith("eval.");
  const methods: Untyped = isEval ? (await import("../evals/methods.js")).methods : await loading;
  if (!Object.hasOwn(methods, method)) throw refusal("unknown_method", `no method \`${method}\``);
  return methods[method](params, call);
}

// First, so that nothing which a module prints as it loads can reach stdout.
listen(dispatch);
const loading = Bot.load().then(methodsOf);
