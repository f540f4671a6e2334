use drover_protocol::{AgentId, RunId};
use drover_store::{NoteAuthor, NoteEdit, NoteError, StoreError};

use crate::empty_store;

#[tokio::test]
async fn a_call_that_is_made_again_writes_once() {
    let ((_place, store), agent, run) =
        (empty_store().await, AgentId::generate(), RunId::generate());
    let edit = NoteEdit::Append("a fact".into());
    for (serial, number) in [(7, 1), (7, 1), (8, 2), (7, 1)] {
        let author = NoteAuthor::Call { agent: &agent, run: &run, serial };
        assert_eq!(store.edit_note("triage", "a.md", &edit, author).await.unwrap().number, number);
    }
    assert_eq!(store.notes("triage").await.unwrap()[0].content, "a fact\na fact\n");
}

#[tokio::test]
async fn what_a_bot_can_keep_is_bounded() {
    let ((_place, store), agent) = (empty_store().await, AgentId::generate());
    let edit = async |name: &str, edit: NoteEdit| {
        let author = NoteAuthor::Call { agent: &agent, run: &RunId::generate(), serial: 1 };
        match store.edit_note("triage", name, &edit, author).await {
            Err(StoreError::Note(error)) => Some(error),
            other => other.map(|_| None).unwrap(),
        }
    };
    let append = |text: &str| NoteEdit::Append(text.into());
    for number in 0..32 {
        assert!(edit(&format!("{number}.md"), append("a a")).await.is_none());
    }
    assert!(matches!(edit("more.md", append("a")).await, Some(NoteError::TooMany)));
    assert!(matches!(edit("0.md", append(&"é".repeat(8192))).await, Some(NoteError::TooLong(_))));
    assert!(matches!(edit("0.md", append("\0")).await, Some(NoteError::Binary)));
    let replace = NoteEdit::Replace { old: "a".into(), new: "b".into() };
    assert!(matches!(edit("0.md", replace).await, Some(NoteError::Unclear(2))));
    for name in ["", "..", "a/b", "a b", &"n".repeat(65)] {
        assert!(matches!(edit(name, append("a")).await, Some(NoteError::BadName)), "{name}");
    }
    assert_eq!(store.note_changes("triage", None, None, 100).await.unwrap().len(), 32);
}
