//! What the server keeps for a bot's code, and the times at which it wakes it.

use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::{BOT, api, serve, stopped};
use crate::automations::clock::Clock;
use crate::automations::names;
use crate::support::{Launch, assert_contains};

#[test]
#[ignore = "needs Node"]
fn values_files_and_artifacts_outlast_the_server_and_no_update_is_lost() {
    let code = api(r#"
        const [{ kv, files }, shared] = [host, { scope: "deployment" }];
        await Promise.all(Array.from({ length: 8 }, () => kv.update("count", (it) => (it ?? 0) + 1)));
        const claims = await Promise.all([1, 2, 3].map((it) => kv.compareAndSwap("claim", undefined, it)));
        const before = await files.read("notes/a%.txt", shared) ?? null;
        await files.write("notes/a%.txt", "héllo", shared);
        await files.write("notes/ab.txt", "other", shared);
        await artifacts.tag({ kind: "report", key: "daily", data: { count: await kv.get("count") } });
        return {
          claims: claims.filter(Boolean).length,
          before,
          listed: (await files.list("notes/a%", shared)).map((it) => it.path),
          reports: (await artifacts.list({ kind: "report" })).map((it) => it.data.count),
          large: await attempt(kv.put("large", "x".repeat(1 << 20))),
          called: (await callTool("count")).result,
        };"#);
    let tool = r#"import { defineTool } from "@drover/sdk/tools";
    export default defineTool({ description: "Counts.", async execute(_input, { host }) {
      await host.files.write("notes/ab.txt", "Those of no session are not the shared ones.");
      return (await host.files.list()).length === 1 && host.kv.get("count");
    } });"#;
    let artifacts = r#"import { defineArtifacts } from "@drover/sdk/artifacts";
    export default defineArtifacts({ kinds: { report: { description: "A report." } } });"#;
    let files =
        [("channels/api.ts", &*code), ("tools/count.ts", tool), ("artifacts.ts", artifacts)];
    let mut team = serve(ScriptedModel::start([]), &files);
    let first = team.ask_api(json!({}));
    assert_eq!((&first["claims"], &first["before"]), (&json!(1), &json!(null)), "{first}");
    assert_contains(first["large"].as_str().unwrap(), "1 MiB");
    team.restart();
    let mut second = team.ask_api(json!({}));
    second["large"].take();
    let wanted = json!({
        "claims": 0, "before": "héllo", "listed": ["notes/a%.txt"], "reports": [16], "large": null,
        "called": 16,
    });
    assert_eq!(second, wanted);
}

#[test]
#[ignore = "needs Node"]
fn schedules_and_reminders_fire_once_though_the_server_was_down() {
    let agent = r#"import { defineAgent } from "@drover/sdk";
    export default defineAgent({ builtinTools: { reminders: true } });"#;
    let schedule = r#"import { defineSchedule } from "@drover/sdk/schedules";
    export default defineSchedule({ cron: "0 9 1 3 *", async run({ receive, host }) {
      await (await receive("api", { message: "Watch the build.", continuationToken: "k" })).waitForCompletion();
      const whom = { channelId: "api", continuationToken: "k" };
      await host.reminders.create({ ...whom, purpose: "poll", every: "1d", handler: "poll", args: { n: 7 } });
    } });"#;
    let poll = r#"import { defineReminder } from "@drover/sdk/reminders";
    export default defineReminder({ async run({ args, followup, cancel }) {
      await followup({ message: `Polled ${args.n}.` });
      await cancel();
    } });"#;
    let code = api("return (await host.reminders.list()).map((it) => it.purpose);");
    let files = [
        ("agent.ts", agent),
        ("schedules/watch.ts", schedule),
        ("reminders/poll.ts", poll),
        ("channels/api.ts", &code),
    ];
    let remind = |cadence: &str, time: &str| {
        Step::call(
            "reminders_create",
            json!({"purpose": "look", "prompt": "Look again.", cadence: time}),
        )
    };
    let mut team = stopped(
        ScriptedModel::start([remind("every", "1s"), remind("at", "2027-03-01T10:00:00Z")]),
        &files,
    );
    let clock = Clock::of(&mut team.server, "2027-03-01T08:00:00Z");
    team.restart();
    clock.set("2027-03-01T09:00:00Z");
    assert_eq!(names(&team.outcomes(BOT, 2)), ["handled", "started"]);
    assert_contains(&team.model.requests()[1].tool_results()[0], "60s or more");
    assert_eq!(team.ask_api(json!({})), json!(["look", "poll"]));

    for (nth, time, wanted) in
        [(2, "2027-03-01T12:00:00Z", "Look again."), (3, "2027-03-09T12:00:00Z", "Polled 7.")]
    {
        team.server.kill();
        clock.set(time);
        team.restart();
        let run = team.started(BOT, nth);
        team.admin().finish(&run);
        assert_eq!(run.agent, team.started(BOT, 1).agent);
        assert_contains(team.model.requests().last().unwrap().user_texts().last().unwrap(), wanted);
        team.outcomes(BOT, 2 * nth);
    }
    assert_eq!(team.ask_api(json!({})), json!([]));
    assert_eq!(team.outcomes(BOT, 6).len(), 6);
}

#[test]
#[ignore = "needs Node"]
fn a_dry_run_leaves_nothing_that_live_work_can_meet() {
    let tool = r#"import { defineTool } from "@drover/sdk/tools";
    export default defineTool({ description: "Notes.", async execute(_input, { host, artifacts, session }) {
      const purpose = session.dryRun ? "dry" : "live";
      await artifacts.tag({ kind: "report", key: "daily", data: { purpose } });
      await host.reminders.create({ channelId: "api", continuationToken: "T9", purpose, every: "1d", prompt: "Look." });
      const all = [...(await artifacts.list()).map((it) => it.data), ...await host.reminders.list()];
      return all.map((it) => it.purpose).join();
    } });"#;
    let artifacts = r#"import { defineArtifacts } from "@drover/sdk/artifacts";
    export default defineArtifacts({ kinds: { report: { description: "A report." } } });"#;
    let code = api(r#"
        const session = await send("Go.", { continuationToken: "T9", ...body });
        await session.waitForCompletion();
        return session.id;"#);
    let files = [("channels/api.ts", &*code), ("tools/note.ts", tool), ("artifacts.ts", artifacts)];
    let steps = (0..3).flat_map(|_| [Step::call("note", json!({})), Step::text("Noted.")]);
    let team = serve(ScriptedModel::start(steps), &files);
    let turn = |is_dry: bool, id: &str| {
        let session = team.ask_api(json!({"dryRun": is_dry, "deliveryId": id}));
        (session, team.model.requests().last().unwrap().tool_results().pop().unwrap())
    };
    let (dry, live, again) = (turn(true, "a"), turn(false, "a"), turn(true, "b"));
    assert_eq!([&dry.1, &live.1, &again.1], ["dry,dry", "live,live", "dry,dry,dry"]);
    assert!(dry.0 == again.0 && dry.0 != live.0);
    let listed = team.admin().get("/bots/helper/v1/artifacts").is(200)["artifacts"].take();
    assert_eq!((&listed[0]["sessionId"], listed.as_array().unwrap().len()), (&live.0, 1));
}

#[test]
#[ignore = "needs Node"]
fn a_channel_starts_again_after_a_change_of_secrets_and_after_a_pause() {
    let agent = r#"import { defineAgent } from "@drover/sdk";
    export default defineAgent({ hosting: { secretNames: ["DESK_TOKEN"] } });"#;
    let poller = r#"import { defineChannel } from "@drover/sdk/channels";
    let note: (what: string) => Promise<unknown>;
    export default defineChannel({
      routes: [],
      onStart({ host }) {
        note = (what) => host.kv.update("log", (all: any) => [...all ?? [], `${what} ${process.env.DESK_TOKEN}`]);
        return note("start");
      },
      onStop: () => note("stop"),
    });"#;
    let code = api(r#"return host.kv.get("log");"#);
    let files = [("agent.ts", agent), ("channels/poller.ts", poller), ("channels/api.ts", &code)];
    let team = serve(ScriptedModel::start([]), &files);
    let log = [
        "start undefined",
        "stop undefined",
        "start the-token",
        "stop the-token",
        "start undefined",
        "stop undefined",
        "start undefined",
    ];
    let logged = |lines: usize| {
        team.until(log[lines - 1], |it| it.ask_api(json!({})) == json!(log[..lines]))
    };
    let secret = |verb| team.cli(&["secret", verb, "DESK_TOKEN", "--bot", BOT]);
    logged(1);
    secret("set").feed("the-token").exits(0);
    logged(3);
    secret("remove").finish().exits(0);
    logged(5);
    team.cli(&["pause", BOT]).finish().exits(0);
    logged(6);
    team.cli(&["resume", BOT]).finish().exits(0);
    logged(7);
}
