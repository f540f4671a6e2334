//! Services on a private network, which each test makes for itself in a network namespace.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use drover_testkit::{Site, Step};
use serde_json::json;

use super::asking;
use crate::support::{Fixture, Server, assert_contains};

const INSIDE: &str = "DROVER_TEST_OWN_NETWORK";
const PRIVATE: &str = "10.20.0.5";

/// Runs the test again where loopback and [`PRIVATE`] are the only addresses.
fn on_own_network(name: &str, test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let script =
        format!("busybox ip link set lo up; busybox ip addr add {PRIVATE}/32 dev lo; exec \"$@\"");
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-ec", &script, "sh"]);
    command.arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    let output = command.args(["--ignored", "--exact", &format!("serve::e2e_private::{name}")]);
    let output = output.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(out.contains("1 passed"), "{out}{err}");
}

/// Joins each connection at `address` to `site`, after `greet` has had its turn with it.
fn relay(address: &str, site: &Site, greet: impl Fn(&TcpStream) + Send + 'static) -> String {
    let (listener, site) = (TcpListener::bind((address, 0)).unwrap(), site.host());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            greet(&client);
            let ends = [client, TcpStream::connect(&site).unwrap()].map(Arc::new);
            for (from, to) in [(0, 1), (1, 0)].map(|(a, b)| (ends[a].clone(), ends[b].clone())) {
                thread::spawn(move || {
                    let _ = io::copy(&mut &*from, &mut &*to);
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    });
    address
}

fn service() -> Site {
    Site::start(|_| (200, "the stock is 7".into()))
}

fn told_in(server: &Server, environment: &str) -> String {
    let request = asking(json!({"env": {"type": "cloud", "name": environment}}));
    server.admin().finish(&server.admin().create(request));
    server.model.requests().last().unwrap().tool_results().concat()
}

/// For each environment named, the model runs `script` once.
fn running(script: &str, times: usize) -> Fixture {
    Fixture::new((0..times).flat_map(|_| [Step::shell(script), Step::text("Done.")]))
}

#[test]
#[ignore = "needs BusyBox, curl and unshare"]
fn an_entry_opens_a_private_address_or_a_tunnels_port_to_one_environment() {
    on_own_network("an_entry_opens_a_private_address_or_a_tunnels_port_to_one_environment", || {
        let service = service();
        let [direct, tunnel] = [PRIVATE, "127.0.0.1"].map(|at| relay(at, &service, |_| {}));
        let script = format!(
            "for at in {direct} {tunnel} {}; do curl -s -o /dev/null -w '%{{http_code}} ' $at; done",
            service.host()
        );
        let settings = format!(
            "[environments.office.network]\nmode = \"allowlist\"\nallow = [\"10.20.0.0/16\", {tunnel:?}]\n\
             [environments.open.network]\nmode = \"everything\"\n"
        );
        let server = Server::with(running(&script, 2), &settings);
        assert_contains(&told_in(&server, "office"), "200 200 403");
        assert_contains(&told_in(&server, "open"), "403 403 403");
        assert_eq!(service.visits().len(), 2);
    });
}

#[test]
#[ignore = "needs BusyBox, curl and unshare"]
fn an_upstream_proxy_leads_to_a_name_that_only_it_knows() {
    on_own_network("an_upstream_proxy_leads_to_a_name_that_only_it_knows", || {
        let (service, asked) = (service(), Arc::new(Mutex::new(String::new())));
        let heard = Arc::clone(&asked);
        let proxy = relay("127.0.0.1", &service, move |mut client| {
            let mut lines = BufReader::new(client);
            while lines.read_line(&mut heard.lock().unwrap()).unwrap() > 2 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        });
        let script =
            "for name in stock payroll; do curl -sS -p http://$name.corp.invalid:5432; done; env";
        let settings = format!(
            "[network]\nproxy = \"http://drover:a-password@{proxy}\"\n\
             [environments.office.network]\nmode = \"allowlist\"\nallow = [\"stock.corp.invalid\"]\n"
        );
        let told = told_in(&Server::with(running(script, 1), &settings), "office");
        assert_contains(&told, "the stock is 7");
        assert_contains(&told, "403");
        assert!(!told.contains("a-password") && !told.contains(&proxy), "{told}");
        let asked = asked.lock().unwrap();
        assert_contains(&asked, "CONNECT stock.corp.invalid:5432 ");
        assert_contains(&asked, "Basic ZHJvdmVyOmEtcGFzc3dvcmQ=");
        assert!(!asked.contains("payroll"));
    });
}
