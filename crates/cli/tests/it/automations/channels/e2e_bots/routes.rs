//! Custom channels, their sessions, and hooks.

use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::{Value, json};

use super::{ROUTES, Team, api, serve, stopped};
use crate::support::assert_contains;

#[test]
#[ignore = "needs Node"]
fn a_route_admits_by_its_policies_and_within_limits() {
    let open = r#"import { bearerAuth, defineChannel, GET, localDev, POST } from "@drover/sdk/channels";
    const guest = { authenticator: "word", principalId: "guest", principalType: "user" };
    const sharedWord = (request) => request.headers.has("x-word") ? guest : null;
    const schema = { type: "object" };
    export default defineChannel({
      auth: [bearerAuth((token) => token === "sesame"), localDev(), sharedWord],
      routes: [
        GET("/who/:name", { querySchema: schema, handler: (request, { params, query, requestIp }) =>
          Response.json(
            [params.name, query.q, requestIp, ...["authorization", "x-forwarded-for"].map((it) => request.headers.get(it))],
            { headers: { "set-cookie": "a=b", "x-own": "yes" } },
          ) }),
        POST("/die", { bodySchema: schema, handler: () => process.exit(3) }),
      ],
    });"#;
    let files = [("channels/open.ts", open), ("channels/api.ts", &api("return 1;"))];
    let mut team = stopped(ScriptedModel::start([]), &files);
    let config = team.drover_home.join("config.toml");
    team.write(
        &config,
        team.read(&config).replace("[server]\n", "[server]\nrequests_a_minute = 30\n"),
    );
    team.restart();

    // With no `auth`, only the bot's manager gets in.
    let run = format!("{ROUTES}/run");
    team.anonymous().post(&run, json!({})).is(401);
    team.member("bob").post(&run, json!({})).is(401);
    assert_eq!(team.ask_api(json!({})), 1);
    team.anonymous().get("/bots/helper/v1/channels/none/x").is(404);
    team.anonymous().get("/bots/nobody/v1/channels/api/x").is(404);
    team.admin().send("POST", &run, &"1".repeat((1 << 20) + 1)).is(413);

    let who = "/bots/helper/v1/channels/open/who/a%20b?q=1";
    team.anonymous().get(who).is(401);
    let reply = team.admin().with("x-word", "please").get(who);
    assert_eq!(reply.header("x-own"), "yes");
    assert_contains(reply.header("content-security-policy"), "sandbox");
    assert!(!reply.headers.contains_key("set-cookie"));
    assert_eq!(reply.is(200), json!(["a b", "1", "127.0.0.1", null, null]));
    let guest = team.client("sesame");
    let seen = guest.with("x-forwarded-for", "203.0.113.9").get(who).is(200);
    assert_eq!(seen, json!(["a b", "1", "127.0.0.1", "Bearer sesame", "203.0.113.9"]));

    guest.post("/bots/helper/v1/channels/open/die", json!({})).is(502);
    guest.get(who).is(200);
    assert!((0..100).any(|_| team.anonymous().get(who).status == 429));
}

const TICKETS: &str = r#"import { defineChannel, POST } from "@drover/sdk/channels";
export default defineChannel({
  state: { turns: 0 },
  onStart: ({ host }) => host.kv.put("started", true),
  routes: [POST("/", { bodySchema: { type: "object" }, async handler(_request, { body, send }: any) {
    const session = await send(body.text, { continuationToken: body.ticket, deliveryId: body.id });
    return Response.json({ id: session.id, isNew: session.isNew, ...await session.waitForCompletion() });
  } })],
  events: {
    "turn.completed": (event, channel, { host }) => host.kv.put(
      `reply ${channel.continuationToken} ${++channel.state.turns}`, event.data.result),
  },
});"#;

const JOURNAL: &str = r#"import { defineHook } from "@drover/sdk/hooks";
export default defineHook({ events: { async "*"(event, { host, session }) {
  while (await host.kv.get("stall")) await new Promise((go) => setTimeout(go, 20));
  await host.kv.update(`heard ${session.continuationKey}`, (all: any) => [...all ?? [], event.index]);
  if (event.type === "turn.started") throw new Error("no matter");
} } });"#;

const KV: &str = r#"
    for (const [key, value] of Object.entries(body)) await host.kv.put(key, value);
    const keys = await host.kv.list();
    return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await host.kv.get(key)])));"#;

fn ticket(team: &Team, ticket: &str, id: &str) -> Value {
    let body = json!({"ticket": ticket, "id": id, "text": "Hello"});
    team.admin().post("/bots/helper/v1/channels/tickets", body).is(200)
}

#[test]
#[ignore = "needs Node"]
fn a_key_continues_its_session_and_hooks_hear_it_in_order_without_holding_it_up() {
    let files = [
        ("channels/tickets.ts", TICKETS),
        ("hooks/journal.ts", JOURNAL),
        ("channels/api.ts", &api(KV)),
    ];
    let mut team = serve(ScriptedModel::start(["One", "Two", "Three"].map(Step::text)), &files);
    team.ask_api(json!({"stall": true}));
    let first = ticket(&team, "T-1", "a");
    assert_eq!((&first["isNew"], &first["result"]), (&json!(true), &json!("One")));
    assert_eq!(ticket(&team, "T-1", "a"), first);
    let second = ticket(&team, "T-1", "b");
    assert_eq!((&second["id"], &second["isNew"]), (&first["id"], &json!(false)));
    assert_ne!(ticket(&team, "T-2", "c")["id"], first["id"]);
    assert_eq!(team.model.requests().len(), 3);

    // What they had yet to hear outlasts the server.
    team.restart();
    team.ask_api(json!({"stall": false}));
    let events =
        format!("/bots/helper/v1/session/{}/events?format=json", first["id"].as_str().unwrap());
    let count = team.admin().get(&events).is(200)["events"].as_array().unwrap().len();
    let all: Vec<_> = (0..count).collect();
    team.until("the hooks have heard all", |team| {
        let kv = team.ask_api(json!({}));
        kv["heard T-1"] == json!(all) && kv["reply T-2 1"] == "Three" && kv["started"] == true
    });
    let kv = team.ask_api(json!({}));
    assert_eq!([&kv["reply T-1 1"], &kv["reply T-1 2"]], ["One", "Two"]);
}

#[test]
#[ignore = "needs Node"]
fn a_message_preempts_or_joins_a_turn_and_a_hook_steers_it_once() {
    let hook = r#"import { defineHook } from "@drover/sdk/hooks";
    export default defineHook({ events: {
      async "message.received"(event, { steer, host }) {
        if (event.data.text !== "second") return;
        await steer("Be brief.", { deliveryId: "brief" });
        await host.kv.put("steer", await steer("Be brief.", { deliveryId: "brief" }));
      },
      "turn.completed": async (_event, { steer, host }) => host.kv.put("late", await steer("More.")),
    } });"#;
    let code = api(r#"
        if (body.key) return host.kv.get(body.key);
        const { id, coalesced } = await send(body.text, { continuationToken: "k", admission: body.admission });
        return { id, coalesced };"#);
    let latch = Latch::new();
    let steps = [Step::hang(), Step::text("Hm").held_until(&latch)];
    let team =
        serve(ScriptedModel::start(steps), &[("channels/api.ts", &code), ("hooks/nudge.ts", hook)]);
    team.ask_api(json!({"text": "first"}));
    team.model.wait_for_requests(1);
    team.ask_api(json!({"text": "second"}));
    team.until("it has steered", |team| team.ask_api(json!({"key": "steer"})) == "steered");
    team.model.wait_for_requests(2);
    assert_eq!(team.ask_api(json!({"text": "third", "admission": "coalesce"}))["coalesced"], true);
    latch.open();
    team.until("it is too late", |team| team.ask_api(json!({"key": "late"})) == "no_turn");
    let said = team.model.requests().last().unwrap().user_texts().concat();
    assert_contains(&said, "third");
    assert_eq!(said.matches("Be brief.").count(), 1, "{said}");
}
