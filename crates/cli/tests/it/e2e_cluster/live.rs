//! A workspace that is live on a worker, seen through fronts.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use drover_testkit::{Latch, Step};
use serde_json::json;

use crate::dashboard::{APP, Preview, Visitor};
use crate::support::{Fixture, Fleet, Server, Started, assert_contains, wait_until};

/// On the sandbox's own loopback.
const PORT: &str = "18476";

/// An agent that starts the app, and then takes `next`.
fn with_app(next: Step, fronts: usize, workers: usize) -> (Fleet, Started) {
    let start = Step::shell(format!(
        "/usr/bin/python3 app.py {PORT} > \"$TMPDIR/app\" 2>&1 &
         until grep -qs Serving \"$TMPDIR/app\"; do sleep 0.05; done"
    ));
    let fixture = Fixture::new([start, next]);
    fixture.write("app.py", APP);
    let fleet = Fleet::start(Server::stopped(fixture, ""), fronts, workers);
    let repos = json!([{"url": fleet.remote("pad").url}]);
    let started = fleet.admin().create(json!({"prompt": {"text": "Serve"}, "repos": repos}));
    fleet.model.wait_for_requests(2);
    (fleet, started)
}

/// One that has carried a message each way.
fn websocket(fleet: &Fleet, preview: &Preview) -> BufReader<TcpStream> {
    let [front, host] = [&fleet.url, &preview.origin].map(|url| &url["http://".len()..]);
    let mut socket = BufReader::new(TcpStream::connect(front).unwrap());
    socket.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let request = format!(
        "GET /socket HTTP/1.1\r\nHost: {host}\r\nCookie: {}\r\nConnection: Upgrade\r\n\
         Upgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
        preview.cookie()
    );
    socket.get_mut().write_all(request.as_bytes()).unwrap();
    let lines = socket.by_ref().lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_contains(&head[0], "101");
    socket.get_mut().write_all(b"\x81\x82\0\0\0\0hi").unwrap();
    let mut echo = [0; 4];
    socket.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"\x81\x02HI");
    socket
}

#[test]
#[ignore = "needs Temporal, PostgreSQL, SeaweedFS and Python"]
fn any_front_previews_a_port_while_the_run_works_and_while_it_lingers() {
    let latch = Latch::new();
    let (mut fleet, started) = with_app(Step::text("Done.").held_until(&latch), 2, 2);
    let page = format!("/agents/{}", started.agent);
    let mut sockets = Vec::new();
    for front in [0, 1] {
        fleet.prefer(front);
        let visitor = Visitor::admin(&fleet);
        assert_contains(&visitor.page(&format!("{page}/preview")), &format!("localhost:{PORT}"));
        let preview = Preview::open(&fleet, &visitor, &started.agent, PORT);
        let body = "long ".repeat(200_000);
        let seen = preview.with_cookies(&preview.cookie()).send("POST", "/echo", &body).is(200);
        assert!(seen["body"] == body && seen["cookie"].is_null());
        sockets.push(websocket(&fleet, &preview));
    }

    // What the worker refuses reads as it does on one machine.
    let visitor = Visitor::admin(&fleet);
    let closed = Preview::open(&fleet, &visitor, &started.agent, "18477");
    let reply = closed.with_cookies(&closed.cookie()).get("/");
    assert_eq!(reply.status, 502);
    assert_contains(&reply.text, "Nothing listens on port 18477");
    let refusal = visitor.post(&format!("{page}/desktop/input"), &[("input", "{")]).html(400);
    assert_contains(&refusal, "EOF while parsing");
    visitor.post(&format!("{page}/desktop/hand-back"), &[]).html(409);

    let figures = |metric| fleet.workers.iter().map(|it| it.metric(metric)).sum::<f64>();
    assert_eq!(figures("runs_running"), 1.0);
    assert_eq!(fleet.workers[fleet.worker_of(&started).unwrap()].metric("runs_running"), 1.0);

    latch.open();
    fleet.admin().finish(&started);
    let tab = format!("{page}/preview");
    wait_until("it lingers", || visitor.page(&tab).contains("stays up until"));
    let preview = Preview::open(&fleet, &visitor, &started.agent, PORT);
    assert_contains(&preview.with_cookies(&preview.cookie()).get("/").text, "textarea");

    fleet.admin().post(&format!("{}/archive", started.path()), json!({})).is(200);
    wait_until("archiving has ended it", || visitor.page(&tab).contains("has stopped"));
    for mut socket in sockets {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
#[ignore = "needs Temporal, PostgreSQL, SeaweedFS and Python"]
fn a_frozen_or_dead_worker_holds_up_no_page() {
    let latch = Latch::new();
    let (mut fleet, started) = with_app(Step::text("Done.").held_until(&latch), 1, 1);
    let (visitor, page) = (Visitor::admin(&fleet), format!("/agents/{}", started.agent));
    let preview = Preview::open(&fleet, &visitor, &started.agent, PORT);
    let (inside, mut socket) =
        (preview.with_cookies(&preview.cookie()), websocket(&fleet, &preview));
    latch.open();
    fleet.admin().finish(&started);
    let tab = format!("{page}/preview");
    wait_until("it lingers", || visitor.page(&tab).contains("stays up until"));
    let mut endless = inside.stream("/endless", None);
    assert_eq!(endless.next().unwrap().data, 1);
    let mut desktop = visitor.client().stream(&format!("{page}/desktop/live"), None);
    assert!(!desktop.next().unwrap().data.to_string().contains("has stopped"));
    let says_so = || {
        let reply = inside.get("/");
        assert_eq!(reply.status, 502);
        assert_contains(&reply.text, "does not answer");
        assert!(!reply.text.contains("127.0.0.1"));
        assert_contains(&visitor.page(&tab), "has stopped");
    };

    fleet.workers[0].freeze();
    says_so();
    assert_eq!((endless.next(), socket.read(&mut [0]).unwrap()), (None, 0));
    desktop.until(|frame| frame.data.to_string().contains("has stopped"));

    fleet.workers[0].thaw();
    desktop.until(|frame| !frame.data.to_string().contains("has stopped"));
    assert_contains(&inside.get("/").text, "textarea");

    fleet.workers[0].kill();
    says_so();
    assert_contains(&visitor.post(&format!("{page}/desktop/take"), &[]).html(502), "not answer");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL, SeaweedFS and Python"]
fn a_worker_serves_nobody_but_fronts() {
    const KNOCK: &str = r#"/usr/bin/python3 - <<'END'
import http.client, os
proxy = http.client.HTTPConnection(os.environ["HTTP_PROXY"].split("//")[1].strip("/"))
proxy.request("POST", os.environ["WORKER"] + "/live/calls", '{"agent": "a", "wanted": "status"}')
reply = proxy.getresponse()
print("status", reply.status, reply.read())
END"#;
    let steps = [Step::shell(KNOCK), Step::text("Done."), Step::shell(KNOCK)];
    let settings = "[network]\nmode = \"allowlist\"\n\
                    [environments.open.network]\nallow = [\"127.0.0.1\"]";
    let fleet = Fleet::start(Server::stopped(Fixture::new(steps), settings), 1, 1);
    let worker = &fleet.workers[0];

    worker.anonymous().get("/healthz").is(200);
    worker.anonymous().get("/metrics").is(401);
    assert!(!worker.admin().get("/metrics").text.contains("deliveries"));
    for path in ["/v1/agents", "/sign-in"] {
        worker.admin().get(path).is(404);
    }
    for path in ["/live/calls", "/live/channels"] {
        for client in [worker.admin(), worker.anonymous().with("drover-signature", "1.00")] {
            client
                .post(path, json!({"agent": "a", "wanted": "status"}))
                .fails(403, "invalid_signature");
        }
    }

    let knock_from = |environment| {
        let started = fleet.admin().create(json!({
            "prompt": {"text": "Knock"},
            "env": {"type": "cloud", "name": environment},
            "envVars": {"WORKER": worker.url},
        }));
        fleet.admin().finish(&started);
        fleet.last_request().tool_results().pop().unwrap()
    };
    let by_default = knock_from("default");
    assert_contains(&by_default, "status 403");
    assert!(!by_default.contains("invalid_signature"), "it reached the worker: {by_default}");
    assert_contains(&knock_from("open"), "invalid_signature");
}
