//! The connection to Temporal, and the pollers that take work from it.

use std::error::Error;
use std::time::Duration;

use drover_config::Config;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, ConnectionOptions, TlsOptions, Url};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::activities::ActivityContext;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use super::Cluster;
use crate::EngineError;

const CONNECT_PATIENCE: Duration = Duration::from_secs(15);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);
/// A frozen process swallows one task for each poll that it has open, and a swallowed activity
/// costs a whole heartbeat timeout.
const ACTIVITY_POLLS: usize = 1;
const WORKFLOW_POLLS: usize = 2;
const WORKFLOW_TASKS_AT_ONCE: usize = 32;
const BEATS_A_TIMEOUT: u32 = 5;

type Fault = Box<dyn Error + Send + Sync>;

pub(super) struct Temporal {
    pub(super) client: Client,
    runtime: Runtime,
}

impl Temporal {
    pub(super) async fn connect(config: &Config) -> Result<Self, EngineError> {
        let settings = config.cluster().ok_or(EngineError::NotACluster)?;
        let api_key = settings.secrets(config)?.temporal_api_key;
        let connecting = async {
            let url: Url = settings.temporal_url.parse()?;
            let tls = (url.scheme() == "https").then(TlsOptions::default);
            let connection = ConnectionOptions::new(url)
                .maybe_tls_options(tls)
                .maybe_api_key(api_key.map(|key| key.expose().to_owned()))
                .connect_timeout(CONNECT_PATIENCE / 3)
                .build();
            let namespace = settings.temporal_namespace.clone();
            let options = ClientOptions::new(namespace.clone()).build();
            let mut client = Client::connect(connection, options).await?;
            let request = DescribeNamespaceRequest { namespace, ..Default::default() };
            let described = client.describe_namespace(request.into_request()).await;
            described.map_err(|status| status.message().to_owned())?;
            let options = RuntimeOptions::builder().heartbeat_interval(None).build()?;
            Ok::<_, Fault>(Self { client, runtime: Runtime::from_current_tokio(options)? })
        };
        let connected = tokio::time::timeout(CONNECT_PATIENCE, connecting).await;
        connected.unwrap_or_else(|_| Err("it does not answer".into())).map_err(|fault| {
            EngineError::Temporal { url: settings.temporal_url.clone(), cause: root_cause(&*fault) }
        })
    }
}

impl Cluster {
    /// Works on the tasks of `queue` until this process leaves, and then on those in hand.
    pub(super) fn poll(
        &self,
        queue: String,
        activity_slots: usize,
        register: impl Fn(&mut WorkerOptions) -> Result<(), Fault> + Send + 'static,
    ) {
        let (cluster, handle) = (self.clone(), tokio::runtime::Handle::current());
        let polling = self.tasks.token();
        // Workflows cannot move between threads. Activities run on the shared ones.
        std::thread::spawn(move || {
            let _polling = polling;
            handle.block_on(async {
                while !cluster.leaving.is_cancelled() {
                    let mut options = cluster.worker_options(&queue, activity_slots);
                    let polled = async {
                        register(&mut options)?;
                        cluster.run_worker(options).await
                    };
                    if let Err(fault) = polled.await {
                        let cause = root_cause(&*fault);
                        tracing::error!(queue, cause, "cannot take work from Temporal");
                        tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    }
                }
            });
        });
    }

    /// Tells Temporal that the activity lives, until `work` is done.
    pub(super) async fn beating<T>(
        &self,
        context: &ActivityContext,
        work: impl Future<Output = T>,
    ) -> T {
        let timeout = context.info().heartbeat_timeout.unwrap_or(self.heartbeat_timeout);
        let beats = async {
            loop {
                tokio::time::sleep(timeout.min(self.heartbeat_timeout) / BEATS_A_TIMEOUT).await;
                let _ = context.record_heartbeat(()).await;
            }
        };
        tokio::select! {
            done = work => done,
            never = beats => never,
        }
    }

    async fn run_worker(&self, options: WorkerOptions) -> Result<(), Fault> {
        let Temporal { client, runtime } = &self.temporal;
        let mut worker = Worker::new(runtime, client.clone(), options)?;
        let shut_down = worker.shutdown_handle();
        let leaving = async {
            self.leaving.cancelled().await;
            shut_down();
            std::future::pending().await
        };
        tokio::select! {
            ended = worker.run() => Ok(ended?),
            never = leaving => never,
        }
    }

    fn worker_options(&self, queue: &str, activity_slots: usize) -> WorkerOptions {
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .workflow_task_slot_supplier(slots(WORKFLOW_TASKS_AT_ONCE))
            .activity_task_slot_supplier(slots(activity_slots))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1))
            .build();
        let version = env!("CARGO_PKG_VERSION").to_owned();
        WorkerOptions::new(queue)
            // The default is a digest of the whole binary, which takes a while.
            .deployment_options(WorkerDeploymentOptions::from_build_id(version))
            // Histories are short, and a cache would tie each workflow to a process that may die.
            .max_cached_workflows(0)
            .tuner(tuner)
            .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(WORKFLOW_POLLS))
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(ACTIVITY_POLLS))
            .max_heartbeat_throttle_interval(self.heartbeat_timeout / BEATS_A_TIMEOUT / 2)
            .max_eager_activity_reservations_per_workflow_task(0)
            .build()
    }
}

/// The outer errors only repeat it, in their debugging form.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
