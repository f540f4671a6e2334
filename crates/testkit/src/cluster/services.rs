//! Runs the three programs on loopback, with their usage reports and update checks off.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::endpoints::{output, variable};
use super::{Endpoints, Service};

const PATIENCE: Duration = Duration::from_secs(120);
const NOBODY: u32 = 65534;

const TEMPORAL_SETTINGS: [&str; 5] = [
    "matching.useNewMatcher=true",
    "matching.enableFairness=true",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    "frontend.enableServerVersionCheck=false",
];

/// SeaweedFS is four servers in one process, each with a port for HTTP and one for gRPC.
const WEED_SERVERS: [&str; 4] = ["s3", "filer", "master", "volume"];

/// They end, and their data goes, when it is dropped.
pub struct Services {
    endpoints: Endpoints,
    /// By [`Service`].
    programs: [Program; 3],
    weed_ports: [[u16; 2]; 4],
    _folder: TempDir,
}

struct Program {
    command: Command,
    log: PathBuf,
    process: Option<Child>,
}

impl Services {
    /// Of the programs that `cargo xtask e2e` has installed.
    pub fn start() -> Self {
        Self::start_from(Path::new(&variable("DROVER_E2E_CONDA")))
    }

    /// `programs` is a conda prefix.
    pub fn start_from(programs: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("drover-services-").tempdir();
        let folder = folder.expect("a temporary folder");
        // PostgreSQL may run as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o711)).expect("the folder's mode");
        let (postgres_port, temporal_port) = (free_port(), free_port());
        let weed_ports = WEED_SERVERS.map(|_| [free_port(), free_port()]);
        let endpoints = Endpoints {
            programs: programs.to_owned(),
            postgres: format!("postgres://drover@127.0.0.1:{postgres_port}/postgres"),
            temporal: format!("http://127.0.0.1:{temporal_port}"),
            s3: format!("http://127.0.0.1:{}", weed_ports[0][0]),
            filer: format!("http://127.0.0.1:{}", weed_ports[1][0]),
            access_key: "drover-test".to_owned(),
            secret_key: "the-secret-of-a-store-under-test".to_owned(),
        };
        let programs = Service::ALL.map(|service| {
            let data = folder.path().join(format!("{service:?}"));
            fs::create_dir(&data).expect("a folder for its data");
            let mut command = match service {
                Service::Postgres => postgres(&endpoints, &data, postgres_port),
                Service::Storage => weed(&endpoints, weed_ports),
                Service::Temporal => temporal(&endpoints, temporal_port),
            };
            command.current_dir(&data).env("HOME", &data);
            Program { command, log: data.with_extension("log"), process: None }
        });
        let mut services = Self { endpoints, programs, weed_ports, _folder: folder };
        services.programs.iter_mut().for_each(Program::spawn);
        Service::ALL.into_iter().for_each(|service| services.wait_for(service));
        services
    }

    pub fn endpoints(&self) -> &Endpoints {
        &self.endpoints
    }

    pub fn process_id(&self, service: Service) -> u32 {
        self.programs[service as usize].process.as_ref().expect("a service that runs").id()
    }

    /// As a crash would, with no time to put anything in order.
    pub fn stop(&mut self, service: Service) {
        let Some(mut process) = self.programs[service as usize].process.take() else { return };
        // After SIGKILL, PostgreSQL's other processes would outlive it.
        let signal = if service == Service::Postgres { Signal::QUIT } else { Signal::KILL };
        if matches!(process.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&process), signal);
            let _ = process.wait();
        }
    }

    /// Stops it if it runs, starts it with the same data and address, and waits until it answers.
    pub fn restart(&mut self, service: Service) {
        self.stop(service);
        self.programs[service as usize].spawn();
        self.wait_for(service);
    }

    /// Stops it if it runs, and starts it as it was on its first day.
    pub fn restart_temporal_empty(&mut self) {
        self.stop(Service::Temporal);
        let command = &self.programs[Service::Temporal as usize].command;
        let data = command.get_current_dir().expect("a folder for its data");
        fs::remove_dir_all(data).and_then(|()| fs::create_dir(data)).expect("an empty folder");
        self.restart(Service::Temporal);
    }

    fn wait_for(&mut self, service: Service) {
        let began = Instant::now();
        while let Err(error) = self.probe(service) {
            let Program { process, log, .. } = &mut self.programs[service as usize];
            let runs = process.as_mut().is_some_and(|it| matches!(it.try_wait(), Ok(None)));
            if !runs || began.elapsed() > PATIENCE {
                let log = fs::read_to_string(log).unwrap_or_default();
                panic!("{service:?} did not start: {error}\n{log}");
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn probe(&self, service: Service) -> Result<(), String> {
        let endpoints = &self.endpoints;
        match service {
            Service::Postgres => endpoints.psql(&endpoints.postgres, "select 1").map(drop),
            Service::Temporal => endpoints.ask_temporal(&["workflow", "count"]).map(drop),
            Service::Storage => {
                let s3 = (Ipv4Addr::LOCALHOST, self.weed_ports[0][0]);
                TcpStream::connect(s3).map_err(|error| error.to_string())?;
                // The first file makes the bucket, and the volumes that a test would wait for.
                endpoints.ask_filer("PUT", "ready").map(drop).map_err(|error| error.to_string())
            }
        }
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        Service::ALL.into_iter().for_each(|service| self.stop(service));
        // No flag moves these.
        for (server, [http, grpc]) in WEED_SERVERS.into_iter().zip(self.weed_ports) {
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{server}-{http}.sock"));
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{server}-grpc-{grpc}.sock"));
        }
    }
}

impl Program {
    fn spawn(&mut self) {
        let log = || File::options().create(true).append(true).open(&self.log).expect("a log");
        let spawned = self.command.stdout(log()).stderr(log()).spawn();
        let program = self.command.get_program().display();
        self.process =
            Some(spawned.unwrap_or_else(|error| panic!("cannot run {program}: {error}")));
    }
}

fn postgres(endpoints: &Endpoints, data: &Path, port: u16) -> Command {
    let [mut initdb, mut postgres] = ["initdb", "postgres"].map(|name| endpoints.program(name));
    // It refuses to run as root.
    if geteuid().is_root() {
        chown(data, Some(NOBODY), Some(NOBODY)).expect("the folder's owner");
        initdb.uid(NOBODY).gid(NOBODY);
        postgres.uid(NOBODY).gid(NOBODY);
    }
    initdb.args(["--username=drover", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]);
    initdb.arg("--no-sync").arg(data).current_dir(data);
    output(&mut initdb).unwrap_or_else(|error| panic!("{error}"));
    postgres.arg("-D").arg(data).arg(format!("--port={port}"));
    postgres.args(["--listen_addresses=127.0.0.1", "--unix_socket_directories="]);
    postgres.arg("--max_connections=600");
    postgres
}

fn weed(endpoints: &Endpoints, ports: [[u16; 2]; 4]) -> Command {
    let mut weed = endpoints.program("weed");
    weed.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
    weed.args(["-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]);
    weed.args(["-master.volumeSizeLimitMB=1024", "-volume.max=100"]);
    for (server, [http, grpc]) in WEED_SERVERS.into_iter().zip(ports) {
        weed.args([format!("-{server}.port={http}"), format!("-{server}.port.grpc={grpc}")]);
    }
    weed.envs(endpoints.credentials());
    weed
}

fn temporal(endpoints: &Endpoints, port: u16) -> Command {
    let mut temporal = endpoints.program("temporal");
    temporal.args(["server", "start-dev", "--headless", "--ip=127.0.0.1", "--log-level=warn"]);
    temporal.args(["--db-filename=temporal.db", "--sqlite-pragma=journal_mode=WAL"]);
    temporal.arg(format!("--port={port}"));
    temporal.args(TEMPORAL_SETTINGS.map(|setting| format!("--dynamic-config-value={setting}")));
    temporal
}

/// Below those that the system hands out, so that nothing takes it while its service is stopped.
fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let first = std::process::id().wrapping_mul(64);
    let mut ports = std::iter::repeat_with(|| {
        10_000 + (first.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
    });
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).expect("a free port")
}
