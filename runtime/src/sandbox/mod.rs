//! The sandbox of one run. It is made from a [`SandboxSpec`], and it owns the run's directories,
//! its worker and its programs. Dropping it ends them.

mod directories;
mod helper;
mod host;
pub mod init;
mod launch;
mod usage;
mod workers;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use cap_std::fs::Dir;
use rustix::process::geteuid;

use directories::Directories;
pub use helper::{Helper, own_command};
use host::HostPrograms;
pub use host::{Scope, Trace};
pub use init::Exit;
use init::Init;
use launch::Launch;
pub use launch::explain_launch;
pub use usage::{DiskUsage, Poller};
pub use workers::Workers;

use crate::capability::programs;
use crate::confine::{self, Wall};
use crate::model::Exec;
use crate::paths::Paths;
use crate::policy::{Identity, Limit, Machine, SandboxSpec};
use crate::worker::protocol::{Call, Job};

/// How long processes have to end by themselves between SIGTERM and SIGKILL.
pub const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// What a worker may use beyond its hook's `memory`.
const HOST_MEMORY: u64 = 512 << 20;

/// The machine as it is now. An earlier deployment may have added a user, so this is not cached.
pub fn observe_machine(paths: &Paths) -> Machine {
    static CAN_MOUNT: LazyLock<bool> = LazyLock::new(confine::can_mount);
    let range = |line: &str| match Vec::from_iter(line.split_whitespace().flat_map(str::parse))[..]
    {
        [first, _, count] => Some(first..first + count),
        _ => None,
    };
    // A kernel without user namespaces has no such file, and every id.
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or("0 0 4294967295".into());
    Machine {
        paths: paths.clone(),
        variables: env::vars_os().collect(),
        current_dir: env::current_dir().unwrap_or("/".into()),
        is_root: geteuid().is_root(),
        passwd: fs::read_to_string("/etc/passwd").unwrap_or_default(),
        groups: fs::read_to_string("/etc/group").unwrap_or_default(),
        mapped_uids: uid_map.lines().filter_map(range).collect(),
        landlock_abi: confine::landlock_abi(),
        can_mount: || *CAN_MOUNT,
    }
}

/// The fields are dropped in order, so no process is left when the directories are removed.
pub struct Sandbox {
    pub spec: SandboxSpec,
    paths: Paths,
    programs: Programs,
    pub worker: Helper,
    directories: Directories,
}

/// A sandbox runs one program at a time.
enum Programs {
    Host(Box<HostPrograms>),
    /// The init process is started for the first program.
    Confined(Option<Init>),
}

/// Our ends of a program's stdout and stderr, or why it did not start.
pub type Spawned = Result<[OwnedFd; 2], programs::Error>;

impl Sandbox {
    pub fn create(spec: SandboxSpec, paths: &Paths, workers: &mut Workers) -> Result<Self> {
        let directories = Directories::create(&spec, paths)?;
        let programs = match spec.grant.exec {
            Exec::Host => Programs::Host(HostPrograms::new().into()),
            Exec::Confined | Exec::None => Programs::Confined(None),
        };
        let worker = workers.take(&spec)?;
        Ok(Self { spec, paths: paths.clone(), programs, worker, directories })
    }

    pub fn config_dir(&self) -> &Path {
        &self.directories.config
    }

    /// What the worker needs in order to confine itself and make `call` into a compiled hook.
    pub fn job(&self, artifact: &Path, call: Call) -> Job {
        let (limits, mounts) = (&self.spec.grant.limits, &self.directories.mounts);
        let read_only = mounts.iter().filter(|mount| !mount.writable);
        let wall = Wall {
            read: read_only.map(|mount| mount.host.clone()).collect(),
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
            call,
        }
    }

    fn wall(&self) -> Wall {
        let SandboxSpec { grant, identity, view, .. } = &self.spec;
        Wall {
            user: identity.user(),
            any_owner: *identity == Identity::AgentOverridingModes,
            landlock: self.spec.landlock_abi,
            needs_all_of_landlock: self.spec.tenant,
            read_only_outside: view.read_only_outside,
            home: Some(self.directories.config.clone()),
            read: grant.files.read.iter().chain(&view.native_hook).cloned().collect(),
            write: self.directories.granted.clone(),
            // With one byte more, a file that the kernel cuts off shows as over the limit.
            file_size: grant.limits.disk.map(|disk| disk.saturating_add(1)),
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
        BTreeMap::from_iter(inherited.chain(locations)).into_iter().collect()
    }

    /// The writable directory that holds a path of the hook's, and the rest of that path. All that
    /// the pass does with a hook's paths starts here. `None` if the hook may not write there.
    pub fn open_dir(&self, path: &Path) -> Option<io::Result<(Dir, PathBuf)>> {
        let inside = |base| Some((base, path.strip_prefix(base).ok()?));
        let (base, rest) = self.directories.writable().find_map(inside)?;
        Some(
            Dir::open_ambient_dir(base, cap_std::ambient_authority()).map(|dir| (dir, rest.into())),
        )
    }

    /// The uid whose files the hook may change, unless it may change anyone's.
    pub fn file_owner(&self) -> Option<u32> {
        match self.spec.identity {
            Identity::User(user) => Some(user.uid),
            Identity::Agent => Some(geteuid().as_raw()),
            Identity::AgentOverridingModes => None,
        }
    }

    /// Measures the files that the run makes from now on, if it has a limit on them.
    pub fn disk_usage(&self) -> Option<DiskUsage> {
        DiskUsage::new(&self.spec, self.directories.writable().map(PathBuf::from).collect())
    }

    /// Starts a program. `trace` is given the way to find a host program again, once before it
    /// starts and once after.
    pub fn spawn(
        &mut self,
        command: &programs::Command,
        trace: &mut dyn FnMut(&Trace),
    ) -> Result<Spawned> {
        let launch = match Launch::new(command, &self.spec, &self.directories, &self.paths) {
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

    /// Watches the running program's processes, if they have limits.
    pub fn poll_processes(&self) -> Option<Poller<Limit>> {
        let limits = self.spec.grant.limits.clone();
        limits.memory.or(limits.processes)?;
        let (ancestor, counts_itself) = match &self.programs {
            Programs::Host(host) => (host.pid()?, true),
            Programs::Confined(init) => (init.as_ref()?.pid(), false),
        };
        Some(Poller::start(move || {
            let mut processes = confine::tree::descendants(ancestor);
            processes.extend(confine::tree::Process::read(ancestor).filter(|_| counts_itself));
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

    /// Ends the run's processes, and then removes its scratch directories. In between, when nothing
    /// can change them any more, it calls `measure`.
    pub fn finish<T>(self, workers: &mut Workers, measure: impl FnOnce() -> T) -> T {
        let Self { spec, programs, worker, directories, .. } = self;
        drop(programs);
        workers.retire(worker, &spec);
        let measured = measure();
        drop(directories);
        measured
    }
}
