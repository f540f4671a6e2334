//! Several fronts and workers on one database, none of which shares a home with another.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use drover_testkit::cluster::{Service, Services, Tenancy};
use serde_json::Value;

use super::cluster::Cluster;
use super::{Node, Server, Started};

/// A stopped [`Server`], or what holds one, whose config, variables and stand-ins a fleet takes.
pub(crate) trait Installation {
    fn server(&self) -> &Server;

    fn server_mut(&mut self) -> &mut Server;

    /// The server's URL has changed.
    fn moved(&self) {}
}

impl Installation for Server {
    fn server(&self) -> &Server {
        self
    }

    fn server_mut(&mut self) -> &mut Server {
        self
    }
}

/// It dereferences to its installation, whose clients go to the [preferred](Fleet::prefer) front.
pub(crate) struct Fleet<I = Server> {
    /// These come first, so that they end before their database and folders go.
    pub fronts: Vec<Node>,
    pub workers: Vec<Node>,
    installation: I,
}

impl<I> Deref for Fleet<I> {
    type Target = I;

    fn deref(&self) -> &I {
        &self.installation
    }
}

impl<I> DerefMut for Fleet<I> {
    fn deref_mut(&mut self) -> &mut I {
        &mut self.installation
    }
}

impl<I: Installation> Fleet<I> {
    #[track_caller]
    pub(crate) fn start(installation: I, fronts: usize, workers: usize) -> Self {
        let mut fleet = Self::stopped(installation);
        fleet.add(fronts, workers);
        fleet
    }

    /// With no process yet, and an empty database.
    pub(crate) fn stopped(installation: I) -> Self {
        Self::on(Tenancy::relayed(), installation)
    }

    /// As [`Fleet::stopped`], on services that the test may stop.
    pub(crate) fn private(services: &Services, installation: I) -> Self {
        Self::on(Tenancy::on(services.endpoints()), installation)
    }

    fn on(tenancy: Tenancy, mut installation: I) -> Self {
        let server = installation.server_mut();
        server.kill();
        server.cluster = Some(Cluster::new(tenancy, &mut server.fixture));
        Self { fronts: Vec::new(), workers: Vec::new(), installation }
    }

    /// A key of `[cluster]`, for what is launched from now on.
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        let server = self.installation.server_mut();
        let cluster = server.cluster.as_mut().unwrap();
        cluster.settings.insert(key.to_owned(), value.into());
        cluster.configure(&server.fixture);
    }

    #[track_caller]
    pub(crate) fn add(&mut self, fronts: usize, workers: usize) {
        for _ in 0..fronts {
            self.add_front();
        }
        for _ in 0..workers {
            self.add_worker();
        }
    }

    /// Returns its place in `fronts`. The first is preferred.
    #[track_caller]
    pub(crate) fn add_front(&mut self) -> usize {
        let place = self.fronts.len();
        let own = self.installation.server().args.iter().map(String::as_str);
        let args: Vec<_> = ["serve"].into_iter().chain(own).collect();
        let front = self.launch_node(&format!("front-{place}"), &args);
        self.fronts.push(front);
        if place == 0 {
            self.prefer(0);
        }
        place
    }

    /// Launches them all before it waits for any.
    #[track_caller]
    pub(crate) fn add_fronts_together(&mut self, count: usize) {
        let (server, first) = (self.installation.server(), self.fronts.len());
        self.cluster().configure(server);
        let args: Vec<_> =
            ["serve"].into_iter().chain(server.args.iter().map(String::as_str)).collect();
        for place in first..first + count {
            self.fronts.push(Node::new(server, &format!("front-{place}"), &args));
            self.fronts[place].spawn();
        }
        self.fronts[first..].iter_mut().for_each(Node::wait_until_ready);
        self.prefer(0);
    }

    /// Returns its place in `workers`.
    #[track_caller]
    pub(crate) fn add_worker(&mut self) -> usize {
        self.add_worker_with(&[])
    }

    #[track_caller]
    pub(crate) fn add_worker_with(&mut self, args: &[&str]) -> usize {
        let place = self.workers.len();
        let args = [&["worker"][..], args].concat();
        let worker = self.launch_node(&format!("worker-{place}"), &args);
        self.workers.push(worker);
        place
    }

    #[track_caller]
    fn launch_node(&self, name: &str, args: &[&str]) -> Node {
        let server = self.installation.server();
        self.cluster().configure(server);
        let mut node = Node::new(server, name, args);
        node.restart();
        node
    }

    /// The installation's URL and clients, and the hooks of its stand-ins, go to this front.
    pub(crate) fn prefer(&mut self, front: usize) {
        self.installation.server_mut().url.clone_from(&self.fronts[front].url);
        self.installation.moved();
    }

    /// `drover ARGS` with the cluster's config and variables, in no node's home.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let server = self.installation.server();
        let mut command = server.command(args);
        command.envs(server.env.iter().cloned());
        command
    }

    /// The place in `workers` of the one that made the agent's latest attempt.
    #[track_caller]
    pub(crate) fn worker_of(&self, started: &Started) -> Option<usize> {
        let id = self.sql(&format!("select worker from agents where id = '{}'", started.agent));
        self.workers.iter().position(|worker| worker.worker_id() == id)
    }

    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        self.tenancy().sql(sql)
    }

    pub(crate) fn objects(&self) -> Vec<(String, u64)> {
        self.tenancy().objects()
    }

    /// From this fleet alone.
    pub(crate) fn cut(&self, service: Service) {
        self.tenancy().cut(service);
    }

    pub(crate) fn mend(&self, service: Service) {
        self.tenancy().mend(service);
    }

    pub(crate) fn tenancy(&self) -> &Tenancy {
        &self.cluster().tenancy
    }

    fn cluster(&self) -> &Cluster {
        self.installation.server().cluster.as_ref().unwrap()
    }
}
