//! A flood of signed webhooks, and what more bots add to the cost of each.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use drover_testkit::ScriptedModel;
use drover_testkit::github::GitHub;
use ring::hmac;
use serde_json::{Map, Value, json};

use super::Target::AtMost;
use super::server::Server;
use super::{Figure, millis};

const A_SECOND: usize = 2000;
const SECONDS: usize = 30;
const BYTES: usize = 10_000;
const CONNECTIONS: usize = 200;
const FEW_BOTS: usize = 10;
const MANY_BOTS: usize = 1000;
/// One in so many is from a bot's repository. It lacks the bot's keyword, so no run starts.
const HEARD_EVERY: usize = 20;
const ROUNDS: usize = 9;
const A_ROUND: usize = 400;

pub(super) fn measure(binary: &Path, home: &Path) -> Result<Vec<Figure>> {
    let (model, hub) = (ScriptedModel::start([]), GitHub::start());
    let settings = format!("requests_a_minute = 0\n{}", hub.settings());
    let server = Server::start(binary, home, &model, &settings)?;
    let mut sender = Sender::new(&server);

    add_bots(&server, 0..FEW_BOTS)?;
    let with_few = lookup_micros(&server, &mut sender)?;
    add_bots(&server, FEW_BOTS..MANY_BOTS)?;
    let with_many = lookup_micros(&server, &mut sender)?;

    let mut waits = sender.send(A_SECOND * SECONDS)?;
    let unrouted = server.metric("deliveries_unrouted")?;
    // SIGKILL: what was acknowledged must need nothing more of this process.
    drop(server);
    let server = Server::start(binary, home, &model, &settings)?;
    wait_until_routed(&server)?;
    let lost = sender.sent - stored(&server)?.len();

    waits.sort();
    let percentile = |share: usize| millis(waits[(waits.len() - 1) * share / 100]);
    let headings = [
        ("2,000 deliveries a second, acknowledged, p50", "ms", None),
        ("2,000 deliveries a second, acknowledged, p99", "ms", Some(AtMost(100.0))),
        ("Deliveries still to be routed at the end", "", None),
        ("Deliveries lost to a kill", "", Some(AtMost(0.0))),
        ("Matching a delivery against 10 bots", "µs", None),
        ("Matching against 1,000 bots, to that", "times", Some(AtMost(2.0))),
    ];
    let (p50, p99) = (percentile(50), percentile(99));
    Ok(Figure::all(headings, &[[p50, p99, unrouted, lost as f64, with_few, with_many / with_few]]))
}

fn add_bots(server: &Server, numbers: Range<usize>) -> Result<()> {
    numbers.into_iter().try_for_each(|number| {
        let bot = json!({
            "name": format!("bot-{number}"),
            "instructions": "Answer.",
            "repos": [format!("acme/heard-{number}")],
            "triggers": [{"on": "github.issue_comment", "keywords": ["/answer"]}],
        });
        server.post("/v1/automations", &bot).map(drop)
    })
}

/// By the server's own clock. One preemption outweighs a round's lookups, hence the best round.
fn lookup_micros(server: &Server, sender: &mut Sender) -> Result<f64> {
    let mut least = f64::INFINITY;
    for _ in 0..ROUNDS {
        let before = server.metric("trigger_lookup_seconds_sum")?;
        sender.send(A_ROUND)?;
        wait_until_routed(server)?;
        least = least.min(server.metric("trigger_lookup_seconds_sum")? - before);
    }
    Ok(least * 1e6 / A_ROUND as f64)
}

fn wait_until_routed(server: &Server) -> Result<()> {
    let began = Instant::now();
    while server.metric("deliveries_unrouted")? > 0.0 {
        ensure!(began.elapsed() < Duration::from_secs(600), "some deliveries were not routed");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// The ids that their sender gave them.
fn stored(server: &Server) -> Result<HashSet<String>> {
    let (mut ids, mut cursor) = (HashSet::new(), Some(String::new()));
    while let Some(at) = cursor {
        let page = server.get(&format!("/v1/deliveries?limit=100&cursor={at}"))?;
        let page: Value = serde_json::from_str(&page)?;
        for delivery in page["items"].as_array().context("no list")? {
            let is_understood = delivery["summary"].is_string() && delivery["status"] == "ignored";
            ensure!(is_understood, "a delivery was not read as a comment: {delivery}");
            ids.extend(delivery["sourceId"].as_str().map(str::to_owned));
        }
        cursor = page["nextCursor"].as_str().map(str::to_owned);
    }
    Ok(ids)
}

/// It writes HTTP by hand, to take little of the cores that it shares with the server.
struct Sender {
    address: String,
    key: hmac::Key,
    /// The members of a payload that are the same each time.
    bulk: String,
    sent: usize,
}

impl Sender {
    fn new(server: &Server) -> Self {
        let user = json!({"id": 1, "login": "alice", "type": "User"});
        let mut issue = json!({"number": 7, "title": "It crashes", "state": "open", "user": user});
        let key = hmac::Key::new(hmac::HMAC_SHA256, GitHub::WEBHOOK_SECRET.as_bytes());
        // Like GitHub's, it is mostly short addresses. Their noise keeps it from packing too well.
        let mut links = Map::new();
        while json!(links).to_string().len() < BYTES {
            let number = links.len();
            let noise = hex::encode(&hmac::sign(&key, &number.to_le_bytes()).as_ref()[..6]);
            let address = format!("https://forge.example/repos/acme/shop/objects/{noise}");
            links.insert(format!("link_{number}_url"), json!(address));
        }
        issue.as_object_mut().into_iter().for_each(|issue| issue.append(&mut links));
        Self {
            address: server.address().to_owned(),
            key,
            bulk: format!(r#""action":"created","sender":{user},"issue":{issue}"#),
            sent: 0,
        }
    }

    /// Sends at a fixed rate. Each wait counts from when its delivery was due, sent or not.
    fn send(&mut self, count: usize) -> Result<Vec<Duration>> {
        let sockets = (0..CONNECTIONS).map(|_| TcpStream::connect(&self.address));
        let sockets = sockets.collect::<Result<Vec<_>, _>>()?;
        let (sender, start) = (&*self, Instant::now() + Duration::from_millis(100));
        let send_on = |first: usize, socket: TcpStream| -> Result<Vec<Duration>> {
            socket.set_nodelay(true)?;
            let mut socket = BufReader::new(socket);
            let waits = (first..count).step_by(CONNECTIONS).map(|number| {
                let due = start + Duration::from_secs(number as u64) / A_SECOND as u32;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                socket.get_mut().write_all(sender.request(sender.sent + number).as_bytes())?;
                read_acknowledgement(&mut socket).map(|()| due.elapsed())
            });
            waits.collect()
        };
        let waits = std::thread::scope(|scope| {
            let each = sockets.into_iter().enumerate();
            let threads: Vec<_> =
                each.map(|(first, socket)| scope.spawn(move || send_on(first, socket))).collect();
            let ends =
                threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a client failed"))?);
            ends.collect::<Result<Vec<_>>>()
        });
        self.sent += count;
        Ok(waits?.concat())
    }

    fn request(&self, number: usize) -> String {
        let repo = match number % HEARD_EVERY {
            0 => format!("acme/heard-{}", number / HEARD_EVERY % FEW_BOTS),
            _ => format!("acme/unheard-{}", number % MANY_BOTS),
        };
        let (comment, bulk) = (json!({"id": number, "body": "Thanks"}), &self.bulk);
        let body =
            format!(r#"{{"repository":{{"full_name":"{repo}"}},"comment":{comment},{bulk}}}"#);
        let (length, signature) = (body.len(), hex::encode(hmac::sign(&self.key, body.as_bytes())));
        format!(
            "POST /hooks/github HTTP/1.1\r\nhost: drover\r\ncontent-type: application/json\r\n\
             x-github-event: issue_comment\r\nx-github-delivery: {}\r\n\
             x-hub-signature-256: sha256={signature}\r\ncontent-length: {length}\r\n\r\n{body}",
            // Like GitHub's, they are in no order, which costs the index more.
            &signature[..36],
        )
    }
}

fn read_acknowledgement(socket: &mut BufReader<TcpStream>) -> Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(socket.read_line(&mut head)? > 0, "the server hung up");
    }
    ensure!(head.starts_with("HTTP/1.1 202"), "a delivery was refused: {head}");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    Ok(socket.read_exact(&mut vec![0; length.context("a reply has no length")?.parse()?])?)
}
