//! The manifests, given to a real API server. It has no node, so no pod runs.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use super::{conda, config_of, deploy};
use crate::support::{Fixture, Launch, Running, wait_until};

const TOKEN: &str = "the-token-of-an-api-server-under-test";

struct ControlPlane {
    _processes: [Running; 2],
    port: u16,
    fixture: Fixture,
}

impl ControlPlane {
    fn start() -> Self {
        let fixture = Fixture::new([]);
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, clients, peers] = listeners.map(|it| it.local_addr().unwrap().port());
        let [clients, peers] = [clients, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = conda(&fixture, "etcd")
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers])
            .start();
        fixture.write("tokens", format!("{TOKEN},admin,admin,system:masters\n"));
        fixture.program("openssl").args(["genrsa", "-out", "key.pem"]).finish().exits(0);
        let server = conda(&fixture, "kube-apiserver")
            .args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")])
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
            .args(["--endpoint-reconciler-type=none", "--cert-dir=.", "--token-auth-file=tokens"])
            .args(["--service-account-issuer=test", "--service-account-key-file=key.pem"])
            .arg("--service-account-signing-key-file=key.pem")
            .start();
        let plane = Self { _processes: [server, etcd], port, fixture };
        wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(250));
            plane.kubectl(&["get", "--raw=/readyz"]).finish().code == Some(0)
        });
        plane
    }

    fn kubectl(&self, args: &[&str]) -> Command {
        let mut kubectl = conda(&self.fixture, "kubectl");
        kubectl.arg(format!("--server=https://127.0.0.1:{}", self.port));
        kubectl.args(["--certificate-authority=apiserver.crt", "--token", TOKEN]);
        kubectl.arg("--namespace=drover").args(args);
        kubectl
    }
}

/// What the workload's controller would ask for.
fn pod_of(workload: &Value) -> Value {
    let mut spec = workload["spec"]["template"]["spec"].clone();
    for claim in workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let name = &claim["metadata"]["name"];
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        spec["volumes"].as_array_mut().unwrap().push(volume);
    }
    let metadata = json!({"name": workload["metadata"]["name"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

#[test]
#[ignore = "needs the Kubernetes API server, kubectl, etcd and OpenSSL"]
fn an_api_server_takes_the_manifests_and_admits_their_pods() {
    let plane = ControlPlane::start();
    let apply = ["apply", "--validate=strict", "--warnings-as-errors", "--kustomize"];
    plane.kubectl(&apply).arg(deploy("kubernetes")).finish().exits(0);
    plane.kubectl(&["create", "serviceaccount", "default"]).finish().exits(0);

    let get = |name| plane.kubectl(&["get", name, "--output=json"]).finish().exits(0).json();
    let [front, worker] = ["deployment/front", "statefulset/worker"].map(get);
    for pod in [&front, &worker].map(pod_of) {
        let create = ["create", "--filename=-", "--output=json"];
        let made = plane.kubectl(&create).feed(pod.to_string()).exits(0).json();
        // An API server silently drops the fields of a feature that is off.
        assert_eq!(made["spec"]["hostUsers"], false);
        let container = &made["spec"]["containers"][0];
        assert_eq!(container["securityContext"]["procMount"], "Unmasked");
        let args = container["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let args: Vec<_> = args.map(|arg| arg.replace("$(POD_IP)", "127.0.0.1")).collect();
        plane.fixture.command(&[]).args(args).arg("--help").finish().exits(0);
    }
    let grace = worker["spec"]["template"]["spec"]["terminationGracePeriodSeconds"].as_u64();
    assert!(grace.unwrap() > config_of("kubernetes").server().drain_timeout.as_secs());
}
