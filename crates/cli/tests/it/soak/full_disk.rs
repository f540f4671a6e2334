//! A moment that the soak meets only by chance: the database has room, and a workspace has none.

use fastrand::Rng;

use super::scene::Scene;
use super::{model, wait_until};
use crate::support::Launch;

pub(super) fn outlast() {
    let Scene { machine, team, hook_key, .. } = &Scene::start(Rng::with_seed(0));
    let in_workspaces = |script: &str| {
        let script = format!(r#"folder="$DROVER_HOME/workspaces"; {script}"#);
        machine.program(team, "sh").args(["-ec", &script]).finish().exits(0);
    };
    in_workspaces(
        r#"mkdir -p "$folder"; mount -t tmpfs -o size=8m small "$folder"
        cat /dev/zero > "$folder/ballast" || true"#,
    );
    team.client(hook_key).send("POST", "/hooks/bots/crier", &model::name(0)).is(202);
    let run = team.started("crier", 1);
    wait_until("the run has met the full disk", || {
        format!("{:?}", team.admin().events(&run)).contains("No space left")
    });
    in_workspaces(r#"rm "$folder/ballast""#);
    assert_eq!(team.admin().finish(&run)["result"], model::answer(&model::name(0)));
}
