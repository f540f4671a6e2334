//! GitHub and Slack channels, and `ctx.host`'s clients.

use drover_testkit::github::{Failure, Kind, Moment};
use drover_testkit::{ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use super::{BOT, Team, api, serve};
use crate::automations::names;
use crate::support::assert_contains;

const REVIEWER: &str = r#"import { githubChannel } from "@drover/sdk/channels/github";
export default githubChannel({
  repos: ["acme/shop"],
  onPullRequest: (_ctx, pr) => ({ context: `Look hard at ${pr.title}.` }),
  async onComment(ctx, { body }) {
    if (body === "throw") throw new Error("no good");
    if (body === "hang") await new Promise(() => {});
    if (body === "ping") return { task: async () => {
      await ctx.thread.post("pong");
      await ctx.thread.post("pong");
    } };
    return body.startsWith("@drover") ? {} : null;
  },
});"#;

const POST_REVIEW: &str = r#"import { defineTool } from "@drover/sdk/tools";
export default defineTool({
  description: "Reviews.",
  async execute(_input, { host, session }) {
    const { pulls } = await host.github.getOctokit();
    const pr = { owner: "acme", repo: "shop", pull_number: 1 };
    const { data } = await pulls.get(pr);
    await pulls.createReview({ ...pr, event: "COMMENT", body: `On ${data.title}` });
    return session.continuationKey;
  },
});"#;

fn open_pr(team: &Team, branch: &str) {
    let _ = team.repo.push(branch, "alice", &[("new.txt", branch)]);
    assert_eq!(team.repo.open_pr(branch, "alice", "A fix").send(), 202);
}

fn reason(outcome: &Value) -> &str {
    outcome["reason"].as_str().unwrap()
}

#[test]
#[ignore = "needs Node"]
fn a_pull_request_is_one_session_whose_handlers_decide_what_wakes_it() {
    let steps =
        [Step::call("post_review", json!({})), Step::text("Reviewed."), Step::text("Because.")];
    let files = [("channels/github.ts", REVIEWER), ("tools/post_review.ts", POST_REVIEW)];
    let team = serve(ScriptedModel::start(steps), &files);
    open_pr(&team, "fix");
    let first = team.started(BOT, 1);
    team.admin().finish(&first);
    assert_contains(team.repo.reviews(1)[0]["body"].as_str().unwrap(), "On A fix");
    let request = &team.model.requests()[1];
    assert_contains(&request.user_texts().concat(), "Look hard at A fix.");
    assert_eq!(request.tool_results(), ["pr:acme/shop#1"]);

    // It holds up no other topic.
    let issue = team.repo.open_issue("alice", "Slow").number();
    team.repo.comment(issue, "alice", "hang").send();
    team.hub.set_permission("mallory", "read");
    team.repo.comment(1, "mallory", "ping").send();
    for text in ["chatter", "throw"] {
        team.repo.comment(1, "alice", text).send();
    }
    let question = team.repo.comment(1, "alice", "@drover why?");
    question.send();
    question.with_new_id().send();
    let second = team.started(BOT, 2);
    team.admin().finish(&second);
    assert_eq!(second.agent, first.agent);
    // The review was the first turn's answer.
    assert_eq!(team.comment_texts(1), ["ping", "chatter", "throw", "@drover why?", "Because."]);

    let all = team.outcomes_when(BOT, |all| all.len() == 7);
    assert!(matches!(names(&all)[1], "delayed" | "failed"), "{all:?}");
    assert_eq!(names(&all)[2..], ["ignored", "ignored", "failed", "started", "ignored"]);
    assert_contains(reason(&all[2]), "no write access");
    assert_eq!(reason(&all[3]), "its handler skipped it");
    assert_contains(reason(&all[4]), "bot/channels/github.ts:6: no good");
    assert_contains(reason(&all[6]), "it repeats");
}

#[test]
#[ignore = "needs Node"]
fn a_task_that_is_run_again_after_a_kill_writes_once() {
    let mut team = serve(ScriptedModel::start([]), &[("channels/github.ts", REVIEWER)]);
    let issue = team.repo.open_issue("alice", "Hello").number();
    let hold = team.hub.hold(Kind::Comment, Moment::After);
    team.repo.comment(issue, "alice", "ping").send();
    hold.wait_reached();
    team.server.kill();
    hold.abandon();
    team.restart();
    assert_eq!(names(&team.outcomes(BOT, 1)), ["handled"]);
    assert_eq!(team.comment_texts(issue), ["ping", "pong", "pong"]);

    let _ = team.repo.push("far", "alice", &[("README.md", "# Mine\n")]);
    let fork = team.repo.open_fork_pr("far", "alice", "From afar");
    fork.send();
    team.repo.comment(fork.number(), "alice", "ping").send();
    assert_contains(reason(&team.outcomes(BOT, 3)[2]), "fork");
    assert_eq!(team.admin().wait(&team.started(BOT, 1))["status"], "ERROR");
    assert!(team.model.requests().is_empty());
}

#[test]
#[ignore = "needs Node"]
fn a_slack_thread_is_one_session_and_gets_its_replies() {
    let channel = r#"import { slackChannel } from "@drover/sdk/channels/slack";
    export default slackChannel({
      async onAppMention(ctx, message) {
        if (message.ts !== message.threadTs) return {};
        const { chat, conversations } = await ctx.slack.getClient();
        const refusal = await conversations.history({ channel: message.channelId }).catch((it) => it);
        const text = `*On it*, <@${message.author?.userId}>`;
        await chat.postMessage({ channel: message.channelId, thread_ts: message.ts, text });
        return { context: refusal.message };
      },
    });"#;
    let steps = [Step::text("One"), Step::text("Two")];
    let team = serve(ScriptedModel::start(steps), &[("channels/slack.ts", channel)]);
    let (slack, url) = (&team.slack, &team.url);
    let first = slack.say(Slack::CHANNEL, Slack::MEMBER, &format!("<@{}> hi", Slack::BOT_USER));
    slack.mention_event(&first).send(url);
    team.admin().finish(&team.started(BOT, 1));
    let elsewhere = slack.say(Slack::CHANNEL, Slack::MEMBER, "Lunch?");
    slack.message_event(&slack.reply(&elsewhere, Slack::MEMBER, "Yes")).send(url);
    slack.message_event(&slack.reply(&first, Slack::MEMBER, "And then?")).send(url);
    team.admin().finish(&team.started(BOT, 2));

    assert_eq!(team.started(BOT, 2).agent, team.started(BOT, 1).agent);
    assert_eq!(names(&team.outcomes(BOT, 3)), ["started", "ignored", "started"]);
    let posted = slack.posted();
    assert!(posted.iter().all(|it| it.thread_ts.as_ref() == Some(&first.ts)));
    let texts: Vec<_> = posted.iter().map(|it| it.text.as_str()).collect();
    assert_eq!(texts, ["*On it*, <@U0ALICE>", "One", "Two"]);
    assert_contains(
        &team.model.requests()[0].user_texts().concat(),
        "not among the bot's `channels`",
    );
}

#[test]
#[ignore = "needs Node"]
fn code_stays_within_its_repositories_and_channels_and_an_untagged_write_is_not_repeated() {
    let code = api(r#"
        const [github, slack] = [await host.github.getOctokit(), await host.slack.getClient()];
        if (body.route) return (await github.request(body.route, body.with)).data;
        return slack.apiCall(body.method, body.with);"#);
    let agent = "repos = [\"acme/shop\"]\nchannels = [\"#eng\"]\n";
    let mut team =
        serve(ScriptedModel::start([]), &[("channels/api.ts", &code), ("agent.toml", agent)]);
    team.hub.repo("acme/vault", &[("README.md", "Secret")]);
    team.slack.add_channel("C0OTHER", "other");
    for (request, refusal) in [
        (json!({"route": "GET /repos/acme/vault/pulls"}), "outside the bot's `repos`"),
        (json!({"route": "GET /repos/acme/shop/../vault/pulls"}), "not a path"),
        (json!({"route": "DELETE /repos/acme/shop"}), "cannot change"),
        (json!({"route": "POST /repos/acme/shop/hooks"}), "cannot change"),
        (json!({"route": "POST /graphql"}), "GraphQL"),
        (
            json!({"route": "POST /repos/acme/shop/issues/9/comments", "with": {"body": "Hi"}}),
            "422",
        ),
        (
            json!({"method": "chat.postMessage", "with": {"channel": "#other", "text": "Hi"}}),
            "not among",
        ),
        (json!({"method": "admin.users.remove", "with": {}}), "cannot call"),
    ] {
        assert_contains(team.ask_api(request).as_str().unwrap(), refusal);
    }
    let listed = team.ask_api(json!({"method": "conversations.list", "with": {}}));
    assert_eq!(listed["channels"].as_array().unwrap().len(), 1, "{listed}");
    let post = json!({"method": "chat.postMessage", "with": {"channel": "#eng", "text": "Hi"}});
    assert_eq!(team.ask_api(post)["ts"], team.slack.posted()[0].ts);

    let route = format!("POST /repos/acme/shop/statuses/{}", team.repo.head("main").unwrap());
    let status = |name| json!({"route": route, "with": {"state": "success", "context": name}});
    assert_eq!(team.ask_api(status("first"))["context"], "first");
    team.hub.fail("POST /repos/acme/shop/statuses/", Failure::LostReply, 1);
    assert_contains(team.ask_api(status("second")).as_str().unwrap(), "Do not send it again");
    team.restart();
    assert_eq!(team.repo.statuses().len(), 2);
    assert_eq!(
        team.admin().get("/v1/effects?state=unknown").is(200)["items"].as_array().unwrap().len(),
        1
    );
}

#[test]
#[ignore = "needs Node"]
fn a_dry_run_records_its_writes_which_meet_require_and_leaves_the_kv_alone() {
    let tool = POST_REVIEW.replace(
        "return session.continuationKey",
        r#"
        const before = await host.kv.get("seen") ?? "nothing";
        await host.kv.put("seen", "scratch");
        return `${before}, then ${await host.kv.get("seen")}`"#,
    );
    let code = api(r#"
        await host.kv.put("seen", "live");
        const session = await send("Review.", { dryRun: true, purpose: "eval" });
        return [await session.waitForCompletion(), await host.kv.get("seen")];"#);
    let agent =
        "repos = [\"acme/shop\"]\nextra_tools = [\"review_pr\"]\nrequire = [\"review_pr\"]\n";
    let files =
        [("channels/api.ts", &*code), ("tools/post_review.ts", &tool), ("agent.toml", agent)];
    let team = serve(ScriptedModel::start([Step::call("post_review", json!({}))]), &files);
    open_pr(&team, "fix");
    assert_eq!(team.ask_api(json!({})), json!([{"status": "completed", "result": "done"}, "live"]));
    assert_eq!(team.model.requests()[1].tool_results(), ["nothing, then scratch"]);
    assert!(team.repo.reviews(1).is_empty());
    assert_eq!(
        team.admin().get("/v1/effects?state=recorded").is(200)["items"].as_array().unwrap().len(),
        1
    );
}

#[test]
#[ignore = "needs Node"]
fn a_route_starts_a_turn_on_a_pull_request_or_in_a_channel_and_it_is_answered_there() {
    let code = api(r#"
        const session = await receive(body.channel, { message: "Look.", continuationToken: body.key });
        await session.waitForCompletion();
        return session.isNew;"#);
    let slack = r#"import { slackChannel } from "@drover/sdk/channels/slack"; export default slackChannel();"#;
    let forge = r#"import { githubChannel } from "@drover/sdk/channels/github"; export default githubChannel();"#;
    let agent = "repos = [\"acme/shop\"]\nchannels = [\"#eng\"]\n";
    let files = [
        ("channels/api.ts", &*code),
        ("channels/chat.ts", slack),
        ("channels/forge.ts", forge),
        ("agent.toml", agent),
    ];
    let steps =
        [Step::shell("cat new.txt"), Step::text("One"), Step::text("Two"), Step::text("Three")];
    let team = serve(ScriptedModel::start(steps), &files);
    team.slack.add_channel("C0OTHER", "other");
    open_pr(&team, "the-branch");
    let ask = |channel, key| team.ask_api(json!({"channel": channel, "key": key}));
    assert_eq!([ask("forge", "pr:acme/shop#1"), ask("forge", "pr:acme/shop#1")], [true, false]);
    assert_contains(&team.model.requests()[1].tool_results()[0], "the-branch");
    assert_eq!(team.comment_texts(1), ["One", "Two"]);
    assert_eq!(ask("chat", Slack::CHANNEL), true);
    assert_eq!(team.slack.posted()[0].text, "Three");
    assert_contains(ask("forge", "pr:acme/vault#1").as_str().unwrap(), "outside the bot's");
    assert_contains(ask("chat", "C0OTHER").as_str().unwrap(), "not among");
}

#[test]
#[ignore = "needs Node"]
fn a_test_with_a_past_delivery_captures_what_its_handler_writes() {
    let team = serve(ScriptedModel::start([]), &[("channels/github.ts", REVIEWER)]);
    open_pr(&team, "fix");
    team.admin().finish(&team.started(BOT, 1));
    let [opened, pinged] = [0, 1].map(|index| {
        assert!(index == 0 || team.repo.comment(1, "alice", "ping").send() == 202);
        team.outcomes(BOT, index + 1);
        team.deliveries()[index]["id"].clone()
    });
    let (comments, tests) = (team.comment_texts(1), format!("/v1/automations/{BOT}/tests"));
    let test_with = |past| {
        let made = team.admin().post(&tests, json!({"deliveryId": past})).is(202);
        format!("{tests}/{}", made["id"].as_str().unwrap())
    };

    let test = test_with(pinged);
    assert_eq!(names(&team.outcomes(BOT, 3)), ["started", "handled", "handled"]);
    let writes = team.admin().get(&test).is(200)["writes"].take();
    assert_eq!([&writes[0]["body"], &writes[1]["body"]], ["pong", "pong"]);

    test_with(opened);
    let [live, tested] = [1, 2].map(|nth| team.started(BOT, nth));
    team.admin().finish(&tested);
    assert_ne!(live.agent, tested.agent);
    let runs = team.admin().get(&format!("/v1/automations/{BOT}/runs")).is(200);
    assert_eq!(runs["items"][0]["captured"], true);
    assert_eq!(team.comment_texts(1), comments);
}
