//! One run of one hook: [`start`] it in a sandbox, then wait for its handle or cancel it.
//!
//! While it waits, the pass serves the worker's requests, collects what is printed, and holds the
//! run to its limits.

mod checkpoints;
mod compile;
mod pipes;
mod program;
mod serve;
mod services;
mod simulation;
pub mod stop;
mod watch;

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use checkpoints::Checkpoints;
pub use compile::compile;
pub use pipes::{Stream, Tail, drain};
use serve::Server;
pub use services::ServiceFailure;
use services::Services;
pub use simulation::{ServiceCall, Simulation};
use watch::{Halt, Watch};

use crate::capability::Refusal;
use crate::changes::Transaction;
use crate::http::Client;
use crate::model::declared::Inputs;
use crate::model::{Deployment, json};
use crate::policy::{Limit, LimitedBy};
use crate::sandbox::tracer::Findings;
use crate::sandbox::{GRACE_PERIOD, Sandbox, Trace, Used, View, Workers};
use crate::text;
use crate::worker::protocol::{self, Call};
use crate::worker::wit;
use crate::workspace::Workspace;

/// The most that is kept of a worker's word on where its hook was.
const PLACE_LIMIT: usize = 4 << 10;

/// Is told what a run does, as it does it.
pub trait Monitor {
    fn output(&mut self, stream: Stream, bytes: &[u8]);

    /// Gets the way to find the run's host processes, should this process be killed.
    fn traced(&mut self, _trace: &Trace) {}
}

impl<F: FnMut(Stream, &[u8])> Monitor for F {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self(stream, bytes);
    }
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Apply(&'a Deployment),
    Prune(&'a [Deployment]),
}

/// Why a run was cancelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cancellation {
    Requested,
    Withdrawn,
}

/// Cancels a run from any thread.
#[derive(Clone, Default)]
pub struct Canceller(Arc<OnceLock<Cancellation>>);

/// A run whose worker is loading the hook. No guest code runs before [`wait`](Self::wait), and
/// dropping the handle instead means that none ever does.
pub struct RunHandle {
    pub canceller: Canceller,
    /// In a plan, it takes the place of systemd.
    pub simulation: Option<Simulation>,
    sandbox: Sandbox,
}

pub enum Ending {
    Returned(Result<Vec<wit::Entry>, wit::Failure>),
    /// The hook crashed, went past a limit, or could not start.
    Failed(String),
    /// The compiled code is damaged. No guest code has run.
    Unloadable(String),
    Cancelled(Cancellation),
    /// The pass was told to stop.
    Interrupted,
}

pub struct Report {
    pub ending: Ending,
    pub streams: [Tail; 2],
    pub activity: Activity,
    /// It fails the deployment, whatever the hook returned.
    pub service_failure: Option<ServiceFailure>,
    /// Holds what the run wrote in its copy, until it is dropped.
    pub view: Option<View>,
    /// These two are for a plan.
    pub simulation: Option<Simulation>,
    pub findings: Findings,
}

/// What a hook did that the host could see. Arguments and URLs may hold secrets, so they stay out.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Activity {
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// Whether one of those three lists was too long to be kept whole.
    pub is_partial: bool,
    /// The most that the worker had resident, in bytes.
    pub peak_memory: u64,
    /// Absent if the hook never ran.
    pub used: Option<Used>,
    /// The Landlock ABI that the kernel enforced in full, or 0.
    pub landlock_abi: i32,
    pub limited_by: LimitedBy,
}

/// Has the sandbox's worker load a compiled hook. Without `declared`, the hook gets its inputs as
/// the Python agent's hooks do.
pub fn start(
    mut sandbox: Sandbox,
    artifact: &Path,
    work: Work<'_>,
    declared: Option<&Inputs>,
) -> Result<RunHandle> {
    let job = protocol::encode(&sandbox.job(artifact, call(work, declared, &sandbox)))?;
    // If the worker has died, waiting for it gives the cause.
    let _ = std::io::Write::write_all(&mut sandbox.worker.socket, &job);
    Ok(RunHandle { canceller: Canceller::default(), simulation: None, sandbox })
}

impl RunHandle {
    /// Lets the hook run, and returns when it has ended and its sandbox is gone. Checkpoints go
    /// into `transaction`.
    pub fn wait(
        self,
        client: &Client,
        workers: &mut Workers,
        monitor: &mut dyn Monitor,
        transaction: Option<&mut Transaction>,
    ) -> Result<Report> {
        let Self { canceller, mut simulation, mut sandbox } = self;
        sandbox.await_ready()?;
        let grant = sandbox.spec.grant.clone();
        let (landlock_abi, limited_by) = (sandbox.spec.landlock_abi, sandbox.spec.limited_by);
        let mut activity = Activity { landlock_abi, limited_by, ..Activity::default() };
        let mut watch = Watch::new(&mut sandbox.worker, grant.limits.clone(), canceller, monitor)?;
        watch.poll_disk(sandbox.disk_usage()?);

        if sandbox.workspace().is_some_and(|workspace| workspace.was_repaired) {
            watch.note("its workspace had errors and has been repaired, so files may be missing");
        }

        let (mut service_failure, mut place) = (None, None);
        let said = watch.send(&mut sandbox.worker, &protocol::encode(&())?).and_then(|()| {
            let mut server = Server {
                client,
                sandbox: &mut sandbox,
                watch: &mut watch,
                activity: &mut activity,
                services: Services::new(transaction, simulation.take()),
                place: &mut place,
            };
            let said = server.serve();
            server.record_destinations();
            service_failure = server.take_service_failure();
            simulation = server.services.simulation.take();
            said
        });
        activity.peak_memory = sandbox.worker.peak_memory();
        if sandbox.spec.authored && matches!(said, Err(Halt::Breach(Limit::Timeout))) {
            place = watch.ask_for_place(&mut sandbox.worker);
        }
        let worker_time = sandbox.worker.cpu_time();
        let said = said.map_err(|halt| halt.explained_by(&mut sandbox.worker));
        sandbox.worker.kill();
        if let Err(Halt::Cancelled(_)) = said {
            sandbox.terminate();
            watch.linger(GRACE_PERIOD, |_| !sandbox.has_processes());
            sandbox.kill();
        }
        let (findings, used) = (sandbox.findings(), sandbox.used(worker_time));
        let (mut finished, view) = sandbox.finish(workers, || watch.finish());
        activity.used = Some(Used { output: watch.printed, disk: watch.disk_used, ..used });
        if let Some(workspace) = view.as_ref().and_then(View::workspace) {
            // Heat must hear of no success that a power cut could undo.
            finished = finished.and(workspace.sync().map_err(Halt::from));
        }

        let workspace = view.as_ref().and_then(View::workspace);
        let breach = |limit| {
            let shortage = workspace.filter(|_| limit == Limit::Disk).and_then(Workspace::shortage);
            shortage.unwrap_or_else(|| grant.breach(limit))
        };
        let ending = match (said, finished) {
            (Err(Halt::Cancelled(cancellation)), _) => Ending::Cancelled(cancellation),
            (_, Err(Halt::Breach(limit)))
            | (Ok(protocol::Ending::Breach(limit)) | Err(Halt::Breach(limit)), _) => {
                Ending::Failed(with_place(breach(limit), place))
            }
            (Err(Halt::Interrupted), _) => Ending::Interrupted,
            (Err(halt), _) | (_, Err(halt)) => Ending::Failed(halt.to_string()),
            (Ok(protocol::Ending::Returned(returned)), _) => Ending::Returned(returned),
            (Ok(protocol::Ending::Unloadable(cause)), _) => Ending::Unloadable(cause),
            (Ok(protocol::Ending::Failed(cause)), _) => Ending::Failed(with_place(cause, place)),
        };
        // Many tools remove what they could not finish, and leave nothing for the meter to see.
        let is_unexplained = workspace.is_some() && matches!(ending, Ending::Returned(_));
        if is_unexplained && watch.has_printed("No space left on device") {
            watch.note(&format!("a write has found no room, as when {}", breach(Limit::Disk)));
        }
        Ok(Report {
            ending,
            streams: watch.into_streams(),
            activity,
            service_failure,
            view,
            simulation,
            findings,
        })
    }
}

impl Canceller {
    /// The run's processes get SIGTERM, and SIGKILL after [`GRACE_PERIOD`]. The first call counts.
    pub fn cancel(&self, cancellation: Cancellation) {
        let _ = self.0.set(cancellation);
    }

    pub fn cancellation(&self) -> Option<Cancellation> {
        self.0.get().copied()
    }
}

impl Display for Cancellation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requested => "cancelled on the server, with `heatshield cancel`",
            Self::Withdrawn => "cancelled, because Heat no longer lists it",
        })
    }
}

fn with_place(cause: String, place: Option<String>) -> String {
    match place.filter(|place| !place.is_empty()) {
        Some(place) => {
            format!("{cause}\n    {}", text::indented(&text::clipped(&place, PLACE_LIMIT), "    "))
        }
        None => cause,
    }
}

fn call(work: Work<'_>, declared: Option<&Inputs>, sandbox: &Sandbox) -> Call {
    let (grant, config_dir) =
        (&sandbox.spec.grant, sandbox.config_dir().to_string_lossy().into_owned());
    let shown = |deployment: &Deployment| {
        if grant.signal_credentials {
            deployment.clone()
        } else {
            deployment.without_signal_credentials()
        }
    };
    match work {
        Work::Apply(deployment) => {
            let deployment = shown(deployment);
            let document = deployment.native_document().to_string();
            let deployment = Box::new(to_wit(&deployment, declared, &config_dir));
            Call::Apply { deployment, document }
        }
        Work::Prune(current) => {
            let current = current.iter().map(|kept| to_wit(&shown(kept), declared, &config_dir));
            Call::Prune { current: current.collect(), config_dir }
        }
    }
}

fn to_wit(deployment: &Deployment, declared: Option<&Inputs>, config_dir: &str) -> wit::Deployment {
    let inputs = match declared {
        Some(declared) => {
            let mut inputs = deployment.whole_inputs();
            // A fault has stopped `apply` by now, and a clean-up must hear of faulty deployments too.
            declared.conform(&mut inputs);
            inputs
        }
        None => deployment.inputs(),
    };
    let entry = |(name, value): (&String, &serde_json::Value)| wit::Entry {
        name: name.clone(),
        value: value.to_string(),
    };
    let output = |(name, error_output): (&str, bool)| wit::DeclaredOutput {
        name: name.into(),
        error_output,
    };
    let options = deployment.document["options"].as_object().into_iter().flatten();
    wit::Deployment {
        id: deployment.id.to_string(),
        name: json::text(&deployment.document["name"]),
        group: deployment.group().into(),
        action: deployment.action().into(),
        config: deployment.document["config"].to_string(),
        options: options.map(entry).collect(),
        inputs: inputs.iter().map(entry).collect(),
        outputs: deployment.outputs().map(output).collect(),
        config_dir: config_dir.into(),
    }
}
