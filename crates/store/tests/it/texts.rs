//! Texts and numbers on which the two databases would differ by themselves.

use drover_protocol::{EventBody, Outcome, RunOptions};
use drover_store::{AgentFilter, Expected, Fate, NewRun, Shelf, Thread};

use crate::races::{accept, add_effect, claim_next, create, delivery};
use crate::{empty_store, new_agent, used};

#[tokio::test]
async fn keys_keep_every_character_and_sort_by_their_bytes() {
    let (_place, store) = empty_store().await;
    let shelf = Shelf { bot: "critic".into(), name: "values".into(), agent: None };
    let keys = ["\0", "\0a", "\u{1}", "\u{1}\u{1}", " b", "B", "_a", "a", "a\0", "a-b", "ab", "é"];
    for key in keys.iter().rev() {
        assert!(
            store.set_value(&shelf, key, Some(key.as_bytes()), &Expected::Nothing).await.unwrap()
        );
    }
    assert_eq!(store.value_keys(&shelf, "").await.unwrap(), keys);
    assert_eq!(store.value_keys(&shelf, "a").await.unwrap(), ["a", "a\0", "a-b", "ab"]);
    assert_eq!(store.value_keys(&shelf, "\u{1}").await.unwrap(), ["\u{1}", "\u{1}\u{1}"]);
    for key in keys {
        assert_eq!(store.value(&shelf, key).await.unwrap().unwrap().value, key.as_bytes());
    }
}

#[tokio::test]
async fn json_with_a_nul_can_be_looked_into() {
    let (_place, store) = empty_store().await;
    let text = "\0 \\u0000 \\\0";
    let options = RunOptions { model: Some(text.into()), ..RunOptions::default() };
    let run = create(&store, text, NewRun { options, ..NewRun::default() }).await.unwrap();
    let outcome = Outcome::Finished { answer: text.into() };
    let end = vec![EventBody::RunEnded { outcome: outcome.clone() }];
    store.resume_run(&run.id, 0, &run.options, end).await.unwrap();

    let agent = store.agent(&run.agent_id).await.unwrap();
    assert_eq!([agent.name, agent.model], [text; 2]);
    assert_eq!(store.run(&run.id).await.unwrap().outcome, Some(outcome));
    let thread = Thread { agent: &agent.id, parent_call: None };
    assert_eq!(store.start_of_step(thread, 9).await.unwrap(), 0);
    assert!(store.edits(&agent.id, 9).await.unwrap().is_empty());
}

#[tokio::test]
async fn keys_of_any_length_are_told_apart() {
    let (_place, store) = empty_store().await;
    // Random, or an index would compress it.
    let start: String = (0..300).map(|_| drover_protocol::RunId::generate().to_string()).collect();
    let [one, two] = ["1", "2"].map(|end| format!("{start}é{end}"));

    assert_eq!(accept(&store, &one, &one, &one).await, Fate::Waiting);
    assert_eq!(accept(&store, &two, &one, &one).await, Fate::Ignored);
    assert_eq!(accept(&store, "3", &two, &two).await, Fate::Waiting);
    assert_eq!(store.add_deliveries(&[delivery(&one)]).await.unwrap(), [None]);
    assert!(store.delivery_from("github", &two).await.unwrap().is_some());

    let run = create(&store, &one, claim_next(&store).await).await.unwrap();
    assert_eq!(store.agent_on_topic("critic", &one).await.unwrap(), Some(run.agent_id));
    assert_eq!(store.agent_on_topic("critic", &two).await.unwrap(), None);

    for (tag, lane) in [("a", &one), ("b", &one), ("c", &two)] {
        add_effect(&store, tag, lane).await;
    }
    assert_eq!(store.next_effects(9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn sums_are_exact() {
    let (_place, store) = empty_store().await;
    for tokens in [0, 1, 9_999, 10_000, 100_000_000, 100_000_001, 1 << 40] {
        let lease = new_agent(&store, &tokens.to_string(), "/w").await;
        store.append(&lease, None, used(tokens, None)).await.unwrap();
        assert_eq!(store.agent(&lease.agent_id).await.unwrap().spend.usage.input_tokens, tokens);
    }
}

#[tokio::test]
async fn a_search_ignores_case_and_the_accents_of_latin_letters() {
    let (_place, store) = empty_store().await;
    let name = "ÜBER re\u{301}sumé Straße Йод ΟΔΟΣ 日本語 snake_case x dependencies";
    create(&store, name, NewRun::default()).await.unwrap();
    let found = ["uber", "RÉSUME", "straß", "йо", "οδος", "日本", "case", "x", "dependenXY"];
    let missed = ["ber", "strasse", "иод", "本語", "u", "xy", "dependeX"];
    for (typed, count) in found.map(|it| (it, 1)).into_iter().chain(missed.map(|it| (it, 0))) {
        let filter = AgentFilter { search: Some(typed.into()), ..AgentFilter::default() };
        assert_eq!(store.cloud_agents(&filter, None, 9).await.unwrap().len(), count, "{typed}");
    }
}
