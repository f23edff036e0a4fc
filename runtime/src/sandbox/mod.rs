//! The sandbox of one run. It is made from a [`SandboxSpec`], and it owns the run's directories,
//! its view and network, its worker and its programs. Dropping it ends them.

pub mod cgroup;
mod create;
mod directories;
mod helper;
mod host;
pub mod init;
mod launch;
mod machine;
mod network;
pub mod noexec;
mod pause;
mod scratch;
pub mod tracer;
mod usage;
mod used;
mod view;
mod workers;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use cap_std::fs::Dir;
use rustix::process::geteuid;

use cgroup::Cgroups;
use directories::Directories;
pub use helper::{Helper, own_command};
use host::HostPrograms;
pub use host::{Scope, Trace};
pub use init::Exit;
use init::Init;
use launch::Launch;
pub use launch::explain_launch;
pub use machine::{observe_machine, observe_machine_for_run, try_copy};
use network::{Destinations, Network};
use pause::Paused;
pub use scratch::{PlansDir, ScratchDir};
use tracer::{Findings, Tracer};
use usage::NewFiles;
pub use usage::{DiskUsage, Poller};
use used::Peaks;
pub use used::Used;
pub use view::{Earlier, View, await_removals, copyable_scratch, resolved, unshown_mounts};
pub use workers::Workers;

use crate::capability::owners::Authority;
use crate::capability::programs;
use crate::changes::Layout;
use crate::confine::tree::{Process, with_descendants_among};
use crate::confine::{self, Wall};
use crate::model::Exec;
use crate::paths::Paths;
use crate::policy::{Identity, Limit, SandboxSpec};
use crate::worker::protocol::{Call, Job};
use crate::workspace::{COPY_IDS, Workspace};

/// How long processes have to end by themselves between SIGTERM and SIGKILL.
pub const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// What a worker may use beyond its hook's `memory`.
const HOST_MEMORY: u64 = 512 << 20;
/// The largest `/etc/passwd` or `/etc/group`.
const ACCOUNTS_LIMIT: u64 = 16 << 20;

/// The fields are dropped in order, so no process is left when the directories are removed.
pub struct Sandbox {
    pub spec: SandboxSpec,
    paths: Paths,
    programs: Programs,
    tracer: Option<Tracer>,
    pub worker: Helper,
    network: Option<Network>,
    paused: Paused,
    peaks: Peaks,
    cgroups: Cgroups,
    directories: Directories,
    view: Option<View>,
}

/// A sandbox runs one program at a time.
enum Programs {
    Host(Box<HostPrograms>),
    /// Without a private view, the init process is started for the first program.
    Confined(Option<Init>),
}

/// Our ends of a program's stdout and stderr, or why it did not start.
pub type Spawned = Result<[OwnedFd; 2], programs::Error>;

impl Sandbox {
    pub fn config_dir(&self) -> &Path {
        &self.directories.config
    }

    /// What the worker needs in order to confine itself and make `call` into a compiled hook.
    pub fn job(&self, artifact: &Path, call: Call) -> Job {
        let (limits, mounts) = (&self.spec.grant.limits, &self.directories.mounts);
        let read_only = mounts.iter().filter(|mount| !mount.writable);
        let wall = Wall {
            read: read_only.map(|mount| mount.host.clone()).collect(),
            write: self.directories.writable().map(PathBuf::from).collect(),
            // Wasmtime counts the guest's memory, but not what the guest makes the host buffer.
            data: limits.memory.map(|bytes| bytes.saturating_add(HOST_MEMORY)),
            ..self.wall()
        };
        Job {
            wall,
            artifact: artifact.into(),
            mounts: mounts.clone(),
            env: self.hook_environment(),
            memory: limits.memory,
            handles: limits.handles,
            output: limits.output,
            call,
        }
    }

    fn wall(&self) -> Wall {
        let SandboxSpec { grant, identity, view, .. } = &self.spec;
        let entry = self.view.as_ref().map(View::entry);
        Wall {
            user: identity.user(),
            any_owner: *identity == Identity::AgentOverridingModes,
            landlock: self.spec.landlock_abi,
            needs_all_of_landlock: self.spec.tenant,
            view: entry.map(|entry| entry.root.clone()),
            root_of: entry.and_then(|entry| entry.user_namespace.clone()),
            temporary: view::TEMPORARY.map(PathBuf::from).into(),
            home: Some(self.directories.config.clone()),
            read: grant.files.read.iter().chain(&view.native_hook).cloned().collect(),
            write: self.directories.granted.clone(),
            // With one byte more, a file that the kernel cuts off shows as over the limit.
            file_size: grant.limits.disk.map(|disk| disk.saturating_add(1)),
            is_traced: self.spec.planned.is_some(),
            ..Wall::default()
        }
    }

    fn hook_environment(&self) -> Vec<(String, String)> {
        let mut locations = self.spec.environment.locations.clone();
        locations.insert("PWD".into(), self.directories.config.clone());
        locations.insert("HEATSHIELD_OUTPUTS_DIR".into(), self.directories.outputs.clone());
        let native_hook = self.spec.view.native_hook.clone();
        locations.extend(native_hook.map(|hook| ("HEATSHIELD_NATIVE_HOOK".into(), hook)));
        let locations =
            locations.into_iter().map(|(name, path)| (name, path.display().to_string()));
        let inherited = launch::inherited(&self.spec.environment.inherited);
        let standard = self.directories.standard_locations().into_iter();
        let standard = standard.chain(launch::path_for_hook(&self.spec));
        BTreeMap::from_iter(standard.chain(inherited).chain(locations)).into_iter().collect()
    }

    /// The writable directory that holds a path of the hook's, and the rest of that path. All that
    /// the pass does with a hook's paths starts here. `None` if the hook may not write there.
    pub fn open_dir(&self, path: &Path) -> Option<io::Result<(Dir, PathBuf)>> {
        let inside = |base| Some((base, path.strip_prefix(base).ok()?));
        let (base, rest) = self.directories.writable().find_map(inside)?;
        let open = |base: &Path| Dir::open_ambient_dir(base, cap_std::ambient_authority());
        let dir = match &self.view {
            Some(view) => view.open(base).and_then(|found| open(&confine::path_of(&found))),
            None => open(base),
        };
        Some(dir.map(|dir| (dir, rest.into())))
    }

    /// The users whose files the hook may change.
    pub fn file_owners(&self) -> RangeInclusive<u32> {
        match self.spec.identity {
            Identity::User(user) => user.uid..=user.uid,
            Identity::Agent => geteuid().as_raw()..=geteuid().as_raw(),
            Identity::AgentOverridingModes => 0..=u32::MAX,
            // This leaves out the kernel's files, whose modes the whole machine shares.
            Identity::RootOfCopy => {
                let first = self.spec.first_id.unwrap_or(COPY_IDS.base);
                first..=first + COPY_IDS.count - 1
            }
        }
    }

    pub fn authority_over_owners(&self) -> Authority {
        let (owners, identity) = (self.file_owners(), self.spec.identity);
        // To the kernel, the last id means "leave it as it is".
        let ids = if identity == Identity::RootOfCopy { owners.clone() } else { 0..=u32::MAX - 1 };
        Authority { owners, ids, user: identity.user().map(|user| (user.uid, user.gid)) }
    }

    /// `/etc/passwd` or `/etc/group` as the run sees it. In a copy it may have added accounts, or
    /// have put a FIFO there.
    pub fn read_accounts(&self, file: &Path) -> io::Result<Vec<u8>> {
        let found = std::fs::File::from(self.wall().open(file)?);
        if !found.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is not a file", file.display())));
        }
        crate::files::read(&confine::path_of(&found), ACCOUNTS_LIMIT)
            .map_err(|error| io::Error::other(format!("{}: {error:#}", file.display())))
    }

    pub fn workspace(&self) -> Option<&Workspace> {
        self.view.as_ref().and_then(View::workspace)
    }

    /// Measures the files that the run makes from now on, if it has a limit on them.
    pub fn disk_usage(&self) -> Result<Option<DiskUsage>> {
        if let Some(workspace) = self.workspace() {
            return workspace.enforce().map(|meter| Some(DiskUsage::OfWorkspace(meter)));
        }
        let dirs = match self.view.as_ref().and_then(View::dir) {
            Some(own) if self.layout().is_some() => vec![own.into()],
            Some(own) => [own.into()].into_iter().chain(self.directories.direct_grants()).collect(),
            None => self.directories.writable().map(PathBuf::from).collect(),
        };
        Ok(NewFiles::new(&self.spec, dirs).map(DiskUsage::OfRun))
    }

    /// Where the run's changes are, if it has a private copy.
    pub fn layout(&self) -> Option<&Layout> {
        self.view.as_ref()?.layout()
    }

    /// The socket on which `systemctl` and `service` call from a copy, with `exec = "isolated"`.
    pub fn service_listener(&self) -> Option<&UnixListener> {
        self.view.as_ref()?.service_listener()
    }

    /// Stops the worker and every program until [`thaw`](Self::thaw). A hostile program can arrange
    /// to be woken by a timer, so its files must still be treated as ones that may change.
    pub fn freeze(&mut self) -> Result<()> {
        let init = match &self.programs {
            Programs::Confined(init) => init.as_ref().map(Init::pid),
            Programs::Host(_) => None,
        };
        self.paused.pause(self.worker.pid, init)
    }

    pub fn thaw(&mut self) {
        self.paused.resume();
    }

    /// Shows the run what has changed on the machine. Its own files still hide the machine's.
    pub fn refresh_view(&self) -> Result<()> {
        self.view.as_ref().map_or(Ok(()), View::refresh)
    }

    pub fn destinations(&self) -> Destinations {
        self.network.as_ref().map(Network::destinations).unwrap_or_default()
    }

    /// The limit that the kernel has enforced on the run's programs, if it has.
    pub fn cgroup_breach(&self) -> Option<Limit> {
        self.cgroups.keep_limits();
        self.cgroups.programs.as_ref()?.breach()
    }

    /// Starts a program. `trace` is given the way to find a host program again, once before it
    /// starts and once after.
    pub fn spawn(
        &mut self,
        command: &programs::Command,
        trace: &mut dyn FnMut(&Trace),
    ) -> Result<Spawned> {
        let mut launch = Launch::new(command, &self.spec, &self.directories, &self.paths);
        // Init looks for the others, among the files that they will see.
        if self.spec.grant.exec == Exec::Host {
            launch = launch.and_then(Launch::located);
        }
        let launch = match launch {
            Ok(launch) => launch,
            Err(error) => return Ok(Err(error)),
        };
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let (ends, wall) = ([stdout_end.into(), stderr_end.into()], self.wall());
        let started = match &mut self.programs {
            Programs::Host(host) => host.spawn(&launch, ends, trace)?,
            Programs::Confined(init) => {
                let limits = &self.spec.grant.limits;
                let running = init.take().map_or_else(|| Init::start(wall, limits), Ok)?;
                Ok(init.insert(running).spawn(launch, ends)?)
            }
        };
        Ok(started.map(|()| [stdout.into(), stderr.into()]))
    }

    /// Watches the running program's processes, if they have limits. It does so beside a cgroup too,
    /// whose limits are lifted while the agent restarts.
    pub fn poll_processes(&self) -> Option<Poller<Limit>> {
        let (limits, peaks) = (self.spec.grant.limits.clone(), self.peaks.clone());
        limits.memory.or(limits.processes)?;
        let (program, init) = match &self.programs {
            Programs::Host(host) => (Some(host.pid()?), None),
            Programs::Confined(init) => (None, Some(init.as_ref()?.pid())),
        };
        let is_topmost =
            move |one: &Process| Some(one.pid) == program || init.is_some() && one.parent == init;
        Some(Poller::start(move || {
            let processes = with_descendants_among(&usage::recent_processes(), is_topmost);
            peaks.note(&processes);
            usage::process_breach(&processes, &limits)
        }))
    }

    /// Becomes readable when [`program_exit`](Self::program_exit) may have news.
    pub fn program_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.programs {
            Programs::Host(host) => host.exit_fd(),
            Programs::Confined(init) => init.as_ref().map(Init::fd),
        }
    }

    /// How the running program ended, once it has.
    pub fn program_exit(&mut self) -> Result<Option<Exit>> {
        match &mut self.programs {
            Programs::Host(host) => Ok(host.exit()?),
            Programs::Confined(init) => init.as_mut().map_or(Ok(None), Init::exit),
        }
    }

    /// Kills the program if it still runs. Whatever a confined program started is killed too. A
    /// host program that ended by itself keeps its children, since they may be services.
    pub fn end_program(&mut self) {
        if let (Some(tracer), Programs::Confined(Some(init))) = (&mut self.tracer, &self.programs) {
            tracer.note_survivors(init.pid());
        }
        match &mut self.programs {
            Programs::Host(host) => host.end_program(),
            Programs::Confined(init) => init.iter_mut().for_each(Init::end_program),
        }
    }

    /// Sends SIGTERM to every process that the run's programs started, daemons included.
    pub fn terminate(&mut self) {
        match &mut self.programs {
            Programs::Host(host) => host.terminate(),
            Programs::Confined(init) => init.iter_mut().for_each(Init::terminate),
        }
    }

    /// Whether any process outlives [`terminate`](Self::terminate) so far.
    pub fn has_processes(&mut self) -> bool {
        match &mut self.programs {
            Programs::Host(host) => host.has_processes(),
            Programs::Confined(init) => init.as_mut().is_some_and(Init::has_processes),
        }
    }

    /// Kills what [`terminate`](Self::terminate) did not end.
    pub fn kill(&mut self) {
        if let Programs::Host(host) = &mut self.programs {
            host.kill();
        }
        self.end_program();
    }

    /// In a plan: ends the run's programs, and tells what they did.
    pub fn findings(&mut self) -> Findings {
        let Some(tracer) = self.tracer.take() else { return Findings::default() };
        self.programs = Programs::Confined(None);
        tracer.finish()
    }

    /// Ends the run's processes, and then removes its scratch directories. In between, when nothing
    /// can change them any more, it calls `measure`. A copy's layers last as long as its view.
    pub fn finish<T>(
        self,
        workers: &mut Workers,
        measure: impl FnOnce() -> T,
    ) -> (T, Option<View>) {
        let Self { spec, programs, worker, network, cgroups, directories, view, .. } = self;
        drop((programs, network));
        if cgroups.worker.is_some() {
            // Its cgroup can be removed only once it is gone.
            drop(worker);
        } else {
            workers.retire(worker, &spec);
        }
        let measured = measure();
        drop((cgroups, directories));
        (measured, view)
    }
}
