//! What must happen once, happens once: whichever front is asked, and whichever dies or freezes.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use drover_testkit::{Latch, ScriptedModel, Slack, Step};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::automations::{Team, names};
use crate::support::{Fleet, Service, Started, assert_contains, wait_until};

const POST: &str = "chat.postMessage";
/// The longest reply costs $0.30, and input is free.
const PRICED: &str = "[models.\"lab/coder\"]\nmax_output_tokens = 20000\n\
                      price = { input = 0.0, output = 15.0 }\n";

/// Front 0 holds the duties, and the test's clients go to front 1.
fn fleet(model: ScriptedModel, settings: &str, workers: usize) -> Fleet<Team> {
    let mut fleet = Fleet::start(Team::idle(model, settings), 1, workers);
    wait_for(&fleet, "a term has begun", |fleet| term(fleet) > 0);
    fleet.add_front();
    fleet.prefer(1);
    fleet
}

fn term(fleet: &Fleet<Team>) -> u64 {
    fleet.sql("select number from counters where name = 'term'").trim().parse().unwrap_or(0)
}

#[track_caller]
fn wait_for(fleet: &Fleet<Team>, what: &str, condition: impl Fn(&Fleet<Team>) -> bool) {
    wait_until(what, || {
        std::thread::sleep(Duration::from_millis(100));
        condition(fleet)
    });
}

/// Takes its step from the conversation, so that a repeated request uses up none.
fn model(steps: impl IntoIterator<Item = Step>) -> ScriptedModel {
    let steps: Vec<_> = steps.into_iter().collect();
    ScriptedModel::respond_with(move |request| {
        let replies = request.history().iter().filter(|it| it["role"] == "assistant").count();
        steps.get(replies).cloned().unwrap_or_else(|| Step::text("done"))
    })
}

fn on_calls() -> Value {
    json!({"triggers": [{"on": "webhook"}]})
}

fn crier() -> Value {
    let (triggers, tools) = (json!([{"on": "webhook"}]), ["send_to_slack"]);
    json!({"triggers": triggers, "extra_tools": tools, "require": tools, "channels": [Slack::CHANNEL]})
}

fn say(text: &str) -> Step {
    Step::call("send_to_slack", json!({"text": text}))
}

#[track_caller]
fn run_now(fleet: &Fleet<Team>, bot: &str, nth: usize) -> Started {
    fleet.admin().post(&format!("/v1/automations/{bot}/runs"), json!({})).is(202);
    fleet.started(bot, nth)
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_delivery_that_two_fronts_get_at_once_starts_one_run() {
    let fleet = fleet(model([]), "", 1);
    let bot = fleet.bot("pager", on_calls());
    let key = bot["webhook"]["key"].as_str().unwrap();
    for alert in 1..=8 {
        let ids = std::thread::scope(|threads| {
            let calls = [0, 1, 0, 1].map(|front| {
                let caller = fleet.fronts[front].client(key);
                let caller = caller.with("idempotency-key", &format!("alert-{alert}"));
                threads.spawn(move || caller.send("POST", "/hooks/bots/pager", "Full").is(202))
            });
            calls.map(|call| call.join().unwrap())
        });
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    }
    (1..=8).for_each(|nth| drop(fleet.admin().finish(&fleet.started("pager", nth))));
    assert_eq!((fleet.deliveries().len(), fleet.model.requests().len()), (8, 8));
    let counted = |result| {
        let name = format!("deliveries_total{{service=\"webhook\",result=\"{result}\"}} ");
        let pages = fleet.fronts.iter().map(|front| front.admin().get("/metrics").text);
        let count = |page: String| page.split_once(&name)?.1.lines().next()?.parse::<u32>().ok();
        pages.filter_map(count).sum::<u32>()
    };
    assert_eq!(["stored", "repeated"].map(counted), [8, 24]);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_bot_that_is_changed_through_the_other_front_is_as_changed_for_the_next_delivery() {
    let fleet = fleet(model([]), "", 1);
    let mention = |count| {
        let asked = fleet.slack.say(Slack::CHANNEL, Slack::MEMBER, "<@U0DROVER> hi");
        assert!((200..300).contains(&fleet.slack.mention_event(&asked).send(&fleet.url)));
        fleet.outcomes("helper", count)
    };
    fleet.bot("helper", json!({"triggers": [{"on": "slack.mention"}]}));
    assert_eq!(names(&mention(1)), ["started"]);
    fleet.admin().post("/v1/automations/helper/disable", json!({})).is(200);
    assert_eq!(names(&mention(2)), ["started", "ignored"]);

    // No front tells of this one.
    fleet.sql(
        "update bots set enabled = true; update counters set number = number + 1 where name = 'bots';
         update bot_changes set number = number + 1",
    );
    assert_eq!(names(&mention(3)), ["started", "ignored", "started"]);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_schedule_goes_on_when_the_holder_is_killed_and_no_tick_is_doubled_or_missed() {
    let mut fleet = fleet(model([]), "", 1);
    let trigger = json!({"on": "cron", "schedule": "*/2 * * * * *", "missed": "skip"});
    fleet.admin().post("/v1/pause", json!({})).is(200);
    fleet.bot("watch", json!({"triggers": [trigger]}));
    fleet.outcomes_when("watch", |all| all.len() >= 2);

    // This one is due while nobody holds the duties, and before the next holder was started.
    let due = Timestamp::now().as_second() + 4;
    let once = Timestamp::from_second(due).unwrap().strftime("%-S %-M %-H * * *").to_string();
    fleet.bot("once", json!({"triggers": [{"on": "cron", "schedule": once, "missed": "skip"}]}));
    fleet.fronts.iter_mut().for_each(|front| front.kill());
    wait_until("it is due", || Timestamp::now().as_second() > due);
    fleet.fronts[1].restart();
    fleet.prefer(1);
    assert_eq!(names(&fleet.outcomes_when("once", |all| !all.is_empty())), ["waiting"]);
    let before = fleet.outcomes_when("watch", |_| true).len();
    let outcomes = fleet.outcomes_when("watch", |all| all.len() >= before + 2);

    assert!(!names(&outcomes).contains(&"ignored"), "{outcomes:#?}");
    let ticks = fleet.deliveries().into_iter().filter(|it| it["bots"][0]["bot"] == "watch");
    let ticks: Vec<_> = ticks.map(|tick| tick["summary"].to_string()).collect();
    assert_eq!(ticks.iter().collect::<BTreeSet<_>>().len(), ticks.len(), "{ticks:#?}");
    fleet.admin().post("/v1/automations/watch/disable", json!({})).is(200);
    fleet.admin().post("/v1/resume", json!({})).is(200);
    fleet.admin().finish(&fleet.started("once", 1));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn two_workers_use_all_of_one_limit_and_no_more() {
    let list = || Step::call("memory", json!({"action": "list"})).with_usage(100, 20_000);
    let both_work = Latch::new();
    let latch = both_work.clone();
    let model = ScriptedModel::respond_with(move |_| list().held_until(&latch));
    let fleet = fleet(model, &format!("max_runs = 2\n{PRICED}"), 2);
    fleet.bot("triage", json!({"triggers": [{"on": "webhook"}], "budget": {"day_usd": 3}}));
    let runs: Vec<_> = (1..=4).map(|nth| run_now(&fleet, "triage", nth)).collect();
    fleet.model.wait_for_requests(4);
    both_work.open();
    for run in &runs {
        assert_eq!(fleet.admin().wait(run)["error"]["code"], "over_budget");
    }
    assert_eq!(fleet.model.requests().len(), 10);
    assert_eq!(runs.iter().map(|run| fleet.worker_of(run)).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_call_waits_for_another_workers_reservation_but_not_for_a_dead_ones() {
    let (latch, settings) = (Latch::new(), format!("max_runs = 1\n{PRICED}"));
    let steps = [Step::text("First").held_until(&latch), Step::text("Second"), Step::hang()];
    let mut fleet = fleet(ScriptedModel::start(steps), &settings, 2);
    fleet.bot("triage", json!({"triggers": [{"on": "webhook"}], "budget": {"day_usd": 0.5}}));
    let begin_two = |fleet: &Fleet<Team>, first| {
        let holder = run_now(fleet, "triage", first);
        fleet.model.wait_for_requests(first);
        let waiter = run_now(fleet, "triage", first + 1);
        wait_for(fleet, "both are at work", |fleet| {
            fleet.admin().get(&waiter.run_path()).is(200)["status"] == "RUNNING"
        });
        assert_eq!(fleet.model.requests().len(), first);
        [holder, waiter]
    };

    let runs = begin_two(&fleet, 1);
    latch.open();
    runs.iter().for_each(|run| drop(fleet.admin().finish(run)));

    // The holder's run cannot go on before the waiter has given up the last slot.
    let [holder, waiter] = begin_two(&fleet, 3);
    let dead = fleet.worker_of(&holder).unwrap();
    fleet.workers[dead].kill();
    [waiter, holder].iter().for_each(|run| drop(fleet.admin().finish(run)));
    let body = &fleet.model.requests()[3].body;
    let allowed = body.get("max_tokens").unwrap_or(&body["max_completion_tokens"]);
    assert!(allowed.as_u64().unwrap() < 14_000, "what the dead call reserved stays spent");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn an_effect_lands_once_when_the_holder_is_killed_around_it() {
    for hold in [Slack::hold_before, Slack::hold_after] {
        let mut fleet = fleet(model([say("News.")]), "", 1);
        fleet.bot("crier", crier());
        let held = hold(&fleet.slack, POST);
        let run = run_now(&fleet, "crier", 1);
        held.wait_reached();
        fleet.fronts[0].kill();
        held.abandon();
        fleet.admin().finish(&run);
        assert_eq!(fleet.slack.posted().len(), 1);
    }
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_holder_that_was_frozen_halfway_through_an_effect_sends_no_more_of_it() {
    let two_messages = ["first ".repeat(400), "second ".repeat(400)].join("\n\n");
    let mut fleet = fleet(model([say(&two_messages)]), "", 1);
    fleet.bot("crier", crier());
    let held = fleet.slack.hold_after(POST);
    let run = run_now(&fleet, "crier", 1);
    held.wait_reached();
    fleet.fronts[0].freeze();
    held.release();
    fleet.admin().finish(&run);
    assert_eq!(fleet.slack.posted().len(), 2);

    // Once it has sent another, it has had every chance to finish the first.
    fleet.fronts[0].thaw();
    fleet.fronts[1].stop();
    fleet.prefer(0);
    fleet.admin().finish(&run_now(&fleet, "crier", 2));
    assert_eq!(fleet.slack.posted().len(), 4);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn an_outage_of_the_database_refuses_new_deliveries_and_fails_nothing_under_way() {
    let latch = Latch::new();
    let fleet = fleet(model([say("News.").held_until(&latch)]), "max_runs = 1", 1);
    let caller = fleet.caller_of(&fleet.bot("crier", crier()));
    let call = || caller.send("POST", "/hooks/bots/crier", "Tell them");
    (0..3).for_each(|_| drop(call().is(202)));
    fleet.model.wait_for_requests(1);

    fleet.cut(Service::Postgres);
    latch.open();
    assert_eq!(call().status, 503);
    wait_for(&fleet, "the holder has noticed", |fleet| {
        fleet.fronts[0].log().contains("cannot read the")
    });
    fleet.mend(Service::Postgres);

    wait_for(&fleet, "it is back", |fleet| fleet.admin().get("/v1/deliveries").status == 200);
    (1..=3).for_each(|nth| drop(fleet.admin().finish(&fleet.started("crier", nth))));
    assert_eq!(names(&fleet.outcomes("crier", 3)), ["started"; 3]);
    assert_eq!(fleet.slack.posted().len(), 3);
    assert_contains(&fleet.slack.posted()[2].text, "News.");
}

const DESK: &str = r#"import { defineChannel, POST } from "@drover/sdk/channels";
export default defineChannel({
  async onStart({ host }) {
    if (!await host.kv.get("starts")) await host.reminders.create(
      { channelId: "desk", continuationToken: "k", purpose: "toil", delay: "1s", handler: "toil" });
    await host.kv.update("starts", (count: any) => (count ?? 0) + 1);
  },
  routes: [POST("/look", { bodySchema: { type: "object" }, async handler(_request, { body, host }: any) {
    if (body.enough) await host.kv.put("enough", true);
    return Response.json({ starts: await host.kv.get("starts") ?? 0, steps: await host.kv.get("steps") ?? 0 });
  } })],
});"#;

const TOIL: &str = r#"import { defineReminder } from "@drover/sdk/reminders";
export default defineReminder({ async run({ host }: any) {
  while (!await host.kv.get("enough")) await host.kv.update("steps", (count: any) => (count ?? 0) + 1);
} });"#;

#[test]
#[ignore = "needs Temporal, PostgreSQL, SeaweedFS and Node"]
fn a_bots_code_outlasts_an_outage_and_moves_with_the_duties() {
    let mut fleet = Fleet::stopped(Team::idle(model([]), ""));
    let folder = fleet.root.join("helper");
    let files =
        [("instructions.md", "Help."), ("channels/desk.ts", DESK), ("reminders/toil.ts", TOIL)];
    files.iter().for_each(|(path, text)| fleet.write(folder.join("bot").join(path), text));
    fleet.server.args.extend(["--bot".to_owned(), folder.display().to_string()]);
    let look = |fleet: &Fleet<Team>, body, key: &str| {
        let reply = fleet.admin().post("/bots/helper/v1/channels/desk/look", body);
        (reply.status == 200).then(|| reply.is(200)[key].as_u64().unwrap())
    };
    let goes_on = |fleet: &Fleet<Team>| {
        let before = OnceCell::new();
        wait_for(fleet, "the handler is at work", |fleet| {
            look(fleet, json!({}), "steps")
                .is_some_and(|steps| steps > *before.get_or_init(|| steps) + 1)
        });
    };
    fleet.add_front();
    goes_on(&fleet);

    fleet.cut(Service::Postgres);
    wait_for(&fleet, "the holder has noticed", |fleet| {
        fleet.fronts[0].log().contains("cannot read the")
    });
    fleet.mend(Service::Postgres);
    goes_on(&fleet);

    fleet.add_front();
    fleet.prefer(1);
    assert_eq!(look(&fleet, json!({}), "starts"), Some(1));
    fleet.fronts[0].kill();
    wait_for(&fleet, "the channel has moved", |fleet| look(fleet, json!({}), "starts") == Some(2));
    goes_on(&fleet);
    look(&fleet, json!({"enough": true}), "steps");
    assert_eq!(names(&fleet.outcomes("helper", 1)), ["handled"]);
}
