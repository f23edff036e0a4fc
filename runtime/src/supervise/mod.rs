//! The pass's side of a run: it starts the worker, serves its requests within the grant, runs
//! native programs for it, collects what they print, and holds all of them to their limits.

mod directories;
mod helper;
mod modes;
mod network;
mod pipes;
mod place;
mod program;
mod serve;
pub mod stop;
mod usage;
pub mod warden;
mod watch;
mod workers;

use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use helper::{Helper, own_command};

pub use pipes::{Stream, Tail, drain};
use place::Place;
use watch::{Halt, Watch};
use workers::Workers;

use crate::confine::{User, Wall};
use crate::http::Client;
use crate::model::{Deployment, Manifest, json};
use crate::paths::Paths;
use crate::policy::{Grant, Limit, Limits, Refusal};
use crate::worker::protocol::{self, Call, Job, Request};
use crate::worker::{protocol::Ending as Said, wit};

/// Receives what a hook and its programs print, as they print it.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// What must be done before any guest code runs.
pub type Gate<'a> = &'a mut dyn FnMut() -> Result<()>;

/// A compiled hook and what it may do.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub artifact: &'a Path,
    pub manifest: &'a Manifest,
    pub grant: &'a Grant,
    /// The executable that the shim is to run.
    pub native: Option<&'a Path>,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    Apply(&'a Deployment),
    Prune(&'a [&'a Deployment]),
}

pub enum Ending {
    Returned(Result<Vec<wit::Entry>, wit::Failure>),
    /// The hook crashed, went past a limit, or could not start.
    Failed(String),
    /// The compiled code is damaged. No guest code has run.
    Unloadable(String),
    /// The pass was told to stop.
    Interrupted,
}

pub struct Report {
    pub ending: Ending,
    pub streams: [Tail; 2],
    pub activity: Activity,
}

/// What a hook did that the host could see. Arguments and URLs may hold secrets, so stay out.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Activity {
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// The most that the worker had resident, in bytes.
    pub peak_memory: u64,
    /// 0 means that this wall was missing.
    pub landlock_abi: i32,
}

pub struct Supervisor {
    paths: Paths,
    client: Client,
    user: Option<User>,
    workers: Workers,
    /// Whether to prepare the next run's worker during this one.
    pub more_to_come: bool,
}

impl Supervisor {
    pub fn new(paths: &Paths, client: &Client) -> Self {
        Self {
            paths: paths.clone(),
            client: client.clone(),
            user: User::dedicated(paths),
            workers: Workers::default(),
            more_to_come: false,
        }
    }

    /// Starts a worker now, unless one is on its way.
    pub fn warm_up(&mut self) {
        if !self.workers.has_one() {
            self.workers.prepare(true);
        }
    }

    /// Runs a hook to its end. While the worker loads it, `gate` is called, and must succeed.
    pub fn run(&mut self, run: Run<'_>, work: Work<'_>, gate: Gate<'_>, sink: Sink<'_>) -> Report {
        let mut watch = Watch::new(run.grant.limits.clone(), sink);
        let mut activity = Activity::default();
        let said = self.attend(run, work, gate, &mut watch, &mut activity);
        let breach = |limit| Ending::Failed(run.grant.limits.breach(limit, &run.grant.group));
        let ending = match said {
            Ok(Said::Returned(returned)) => Ending::Returned(returned),
            Ok(Said::Unloadable(cause)) => Ending::Unloadable(cause),
            Ok(Said::Failed(cause)) => Ending::Failed(cause),
            Ok(Said::Breach(limit)) | Err(Halt::Breach(limit)) => breach(limit),
            Err(Halt::Interrupted) => Ending::Interrupted,
            Err(halt) => Ending::Failed(halt.to_string()),
        };
        Report { ending, streams: watch.into_streams(), activity }
    }

    fn attend(
        &mut self,
        run: Run<'_>,
        work: Work<'_>,
        gate: Gate<'_>,
        watch: &mut Watch<'_>,
        activity: &mut Activity,
    ) -> Result<Said, Halt> {
        let place = Place::prepare(&self.paths, run, self.user)?;
        activity.landlock_abi = place.wall.landlock;
        let job = Job {
            wall: place.worker_wall(run.grant.limits.memory),
            artifact: run.artifact.into(),
            mounts: place.mounts.clone(),
            env: place.hook_environment(&self.paths, run),
            memory: run.grant.limits.memory,
            handles: run.grant.limits.handles,
            call: call(work, run.grant, &place.config_dir),
        };
        let for_tenant = run.grant.is_tenant();
        let mut worker = self.workers.take(for_tenant)?;
        watch.follow(&mut worker, usage::Disk::new(&place, run.grant))?;
        let said = worker.send(&protocol::encode(&job)?, watch).and_then(|()| {
            if self.more_to_come {
                self.workers.prepare(for_tenant);
            }
            gate()?;
            worker.send(&protocol::encode(&())?, watch)?;
            let (paths, client) = (&self.paths, &self.client);
            serve::Server { paths, client, run, place: &place, activity }.serve(&mut worker, watch)
        });
        activity.peak_memory = worker.peak_memory();
        let said = worker.conclude(said);
        // A tenant's must be quite gone before its directory is measured and removed.
        if for_tenant {
            drop(worker)
        } else {
            self.workers.retire(worker)
        }
        watch.finish().and(said)
    }

    /// Compiles a component into `output`, in a worker that can reach nothing else.
    pub fn compile(&self, component: &[u8], grant: &Grant, output: &File) -> Result<()> {
        let limits = &grant.limits;
        let wall = Wall {
            user: self.user,
            landlock: place::landlock_for(grant)?,
            data: Some(limits.compile_memory),
            file_size: Some(1 << 30),
            ..Wall::default()
        };
        let mut ignore = |_: Stream, _: &[u8]| {};
        let timeout = Some(limits.compile_timeout);
        let mut watch = Watch::new(Limits { timeout, ..limits.clone() }, &mut ignore);
        let mut worker = Helper::start("__compile", output.try_clone()?.into(), Stdio::piped())?;
        watch.follow(&mut worker, None)?;
        let job = [protocol::encode(&wall)?, protocol::encode_bytes(component)?].concat();
        let said = worker.send(&job, &mut watch).and_then(|()| worker.receive(&mut watch));
        let said = worker.conclude(said);
        let _ = watch.finish();
        let [_, stderr] = watch.into_streams().map(|tail| tail.text());
        let limit = match said {
            Ok(Request::Done(Said::Returned(_))) => return Ok(()),
            Ok(Request::Done(Said::Failed(cause))) => bail!(crate::text::clipped(&cause, 2000)),
            Ok(_) => bail!("the compile worker sent an unexpected message"),
            Err(Halt::Breach(Limit::Timeout)) => Limit::CompileTimeout,
            Err(Halt::Breach(Limit::Memory)) => Limit::CompileMemory,
            Err(halt) => {
                return Err(anyhow!("{halt} {}", stderr.trim())).context("failed to compile");
            }
        };
        bail!(limits.breach(limit, &grant.group))
    }
}

fn call(work: Work<'_>, grant: &Grant, config_dir: &Path) -> Call {
    let config_dir = config_dir.to_string_lossy().into_owned();
    let shown = |deployment: &Deployment| match grant.signal_credentials {
        true => deployment.clone(),
        false => deployment.without_signal_credentials(),
    };
    match work {
        Work::Apply(deployment) => {
            let deployment = shown(deployment);
            let document = deployment.document.to_string();
            Call::Apply { deployment: Box::new(to_wit(&deployment, &config_dir)), document }
        }
        Work::Prune(current) => {
            let current = current.iter().map(|kept| to_wit(&shown(kept), &config_dir)).collect();
            Call::Prune { config_dir, current }
        }
    }
}

fn to_wit(deployment: &Deployment, config_dir: &str) -> wit::Deployment {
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
        inputs: deployment.inputs().iter().map(entry).collect(),
        outputs: deployment.outputs().map(output).collect(),
        config_dir: config_dir.into(),
    }
}
