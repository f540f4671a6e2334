//! Choosing the workers that run an agent.

use serde_json::{Value, json};

use crate::support::{Fixture, Fleet, Server, assert_contains};

fn in_pool(name: &str) -> Value {
    json!({"prompt": {"text": "Go"}, "env": {"type": "pool", "name": name}})
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_request_or_an_environment_chooses_the_pool() {
    let settings =
        "[environments.inside]\npool = \"private\"\n[environments.idle]\npool = \"none\"";
    let mut fleet = Fleet::start(Server::stopped(Fixture::new([]), settings), 1, 1);
    let [gpu, private] = ["gpu", "private"].map(|pool| fleet.add_worker_with(&["--pool", pool]));
    let (admin, member) = (fleet.admin(), fleet.member("ada"));
    let in_environment = |name| json!({"prompt": {"text": "Go"}, "env": {"name": name}});

    for (client, body, worker, shown) in [
        (&member, json!({"prompt": {"text": "Go"}}), 0, json!({"type": "cloud"})),
        (&member, in_pool("default"), 0, json!({"type": "pool", "name": "default"})),
        (&member, in_pool("gpu"), gpu, json!({"type": "pool", "name": "gpu"})),
        (&member, in_environment("inside"), private, json!({"type": "cloud", "name": "inside"})),
        (&admin, in_pool("private"), private, json!({"type": "pool", "name": "private"})),
    ] {
        let started = client.create(body);
        client.finish(&started);
        client.finish(&client.follow_up(&started, "More"));
        assert_eq!(fleet.worker_of(&started), Some(worker), "{shown}");
        assert_eq!(client.get(&started.path()).is(200)["env"], shown);
    }

    member.post("/v1/agents", in_pool("private")).fails(403, "role_forbidden");
    let refusal = |body| admin.post("/v1/agents", body).fails(400, "validation_error");
    assert_contains(&refusal(in_pool("gpus")), "no worker has ever joined the pool `gpus`");
    assert_contains(&refusal(in_environment("idle")), "drover worker --pool none");
    for name in ["", "two words", "-a", "a\0", &"a".repeat(65)] {
        assert_contains(&refusal(in_pool(name)), "not a name that a pool can have");
    }
}
