//! Makes a sandbox. Its slow parts go on side by side: the kernel makes namespaces while the view is
//! mounted, and init moves into the view while the worker loads its hook.

use std::fs;

use anyhow::{Context, Result, anyhow};

use super::cgroup::Cgroup;
use super::directories::Directories;
use super::host::HostPrograms;
use super::init::{Init, Namespaces};
use super::network::Network;
use super::scratch::ScratchDir;
use super::tracer::{Attempts, Tracer};
use super::view::{CONFIG, Earlier, Plan, Store, View};
use super::{Programs, Sandbox, Workers, try_copy};
use crate::model::Exec;
use crate::paths::Paths;
use crate::policy::{Changes, Grant, LimitedBy, SandboxSpec, SpecRefusal, ViewKind};
use crate::workspace::{Tenant, Workspace};

/// Whether a run's programs get processes and a network of their own.
pub(super) fn needs_namespaces(spec: &SandboxSpec) -> bool {
    spec.view.kind != ViewKind::Machine && spec.grant.exec != Exec::None
}

/// The system calls of a run's programs that wait for the pass.
pub(super) fn held_calls(grant: &Grant) -> Vec<libc::c_long> {
    Vec::from_iter((!grant.tcp.0.is_empty()).then_some(libc::SYS_connect))
}

/// A failure to make a view, in the words that `doctor` has for it.
fn without_view(spec: &SandboxSpec, paths: &Paths, error: anyhow::Error) -> anyhow::Error {
    match spec.view.kind {
        // If the same view can be made without the workspace, the machine is not at fault.
        _ if spec.grant.changes == Changes::Keep && try_copy(spec, paths).is_ok() => anyhow!(
            "its workspace cannot be used: {error:#}; check that its disk has room, or start \
             afresh with `heatshield workspace reset {}`",
            spec.grant.group
        ),
        ViewKind::Copy | ViewKind::RootCopy => SpecRefusal::no_copy(&format!("{error:#}")).into(),
        ViewKind::Machine | ViewKind::Private => error.context("failed to make its private view"),
    }
}

impl Sandbox {
    pub fn create(spec: SandboxSpec, paths: &Paths, workers: &mut Workers) -> Result<Self> {
        Self::create_after(None, spec, paths, workers)
    }

    /// `earlier` is what the deployments before this one in a plan have changed.
    pub fn create_after(
        earlier: Option<&Earlier>,
        spec: SandboxSpec,
        paths: &Paths,
        workers: &mut Workers,
    ) -> Result<Self> {
        let namespaces = needs_namespaces(&spec).then(|| workers.take_namespaces());
        let view = Self::create_view(earlier, &spec, paths)?;
        let directories = match &view {
            Some(view) => Directories::in_view(&spec, view)?,
            None => Directories::create(&spec, paths)?,
        };
        let programs = match spec.grant.exec {
            Exec::Host => Programs::Host(HostPrograms::new().into()),
            Exec::Confined | Exec::Isolated | Exec::None => Programs::Confined(None),
        };
        let (worker, paths) = (workers.take(&spec)?, paths.clone());
        let (tracer, network, paused, peaks, cgroups) = Default::default();
        let mut sandbox = Self {
            spec,
            paths,
            programs,
            tracer,
            worker,
            network,
            paused,
            peaks,
            cgroups,
            directories,
            view,
        };
        if let Some(namespaces) = namespaces {
            sandbox
                .move_into_view(namespaces)
                .map_err(|error| without_view(&sandbox.spec, &sandbox.paths, error))?;
        }
        Ok(sandbox)
    }

    fn create_view(
        earlier: Option<&Earlier>,
        spec: &SandboxSpec,
        paths: &Paths,
    ) -> Result<Option<View>> {
        if spec.view.kind == ViewKind::Machine {
            return Ok(None);
        }
        Directories::create_direct_grants(spec)?;
        let store = Self::store_for(spec, paths)?;
        if let (Some(earlier), Store::Scratch(dir)) = (earlier, &store)
            && spec.stands_in_for_host()
        {
            // There is none before the group's first run.
            let _ = fs::rename(earlier.config_dir(&spec.grant.group), dir.path().join(CONFIG));
        }
        let plan = earlier.map_or_else(|| Plan::of_run(spec), |earlier| Plan::after(earlier, spec));
        let view = plan.and_then(|plan| View::create(plan, store));
        view.map(Some).map_err(|error| without_view(spec, paths, error))
    }

    fn store_for(spec: &SandboxSpec, paths: &Paths) -> Result<Store> {
        let Grant { group, changes, limits, .. } = &spec.grant;
        if *changes != Changes::Keep {
            return ScratchDir::create(paths, None).map(Store::Scratch);
        }
        let tenant = Tenant::find(group, paths)?.context("its tenant has not been admitted")?;
        let workspace = Workspace::for_run(&tenant, limits);
        Ok(Store::Kept(workspace.context("failed to open its workspace")?.into()))
    }

    fn move_into_view(&mut self, namespaces: Namespaces) -> Result<()> {
        let Some(view) = &self.view else { return Ok(()) };
        let ((process, network), grant) = (namespaces.finish()?, &self.spec.grant);
        let init =
            Init::in_view(process, view.entry(), self.wall(), &grant.limits, held_calls(grant))?;
        self.programs = Programs::Confined(Some(init));
        if grant.exec == Exec::Isolated {
            self.network = Some(Network::open(network, grant)?);
        }
        Ok(())
    }

    /// Finishes what [`create`](Self::create) began, which goes on while the worker loads its hook.
    /// No guest code may run before this succeeds.
    pub fn await_ready(&mut self) -> Result<()> {
        if self.spec.limited_by == LimitedBy::Cgroup && self.enter_cgroups().is_err() {
            self.spec.limited_by = LimitedBy::Polling;
        }
        if let (Programs::Confined(Some(init)), Some(_)) = (&mut self.programs, &self.view) {
            let calls =
                init.await_ready().map_err(|error| without_view(&self.spec, &self.paths, error))?;
            if let Some((network, calls)) = self.network.as_ref().zip(calls) {
                network.serve_connects(calls);
            }
            if self.spec.planned.is_some() {
                let as_host = self.spec.stands_in_for_host();
                let attempts = if as_host { Attempts::Succeed } else { Attempts::Fail };
                self.tracer = Some(Tracer::attach(init.pid(), attempts)?);
            }
        }
        Ok(())
    }

    fn enter_cgroups(&mut self) -> Result<()> {
        let (grant, wall) = (&self.spec.grant, self.wall());
        if let Some(cpu) = grant.cpu {
            self.cgroups.worker.insert(Cgroup::for_worker(cpu)?).add(self.worker.pid)?;
        }
        if let (Programs::Confined(init), true) = (&mut self.programs, grant.exec != Exec::None) {
            let running = init.take().map_or_else(|| Init::start(wall, &grant.limits), Ok)?;
            let pid = init.insert(running).pid();
            self.cgroups.programs.insert(Cgroup::for_programs(grant)?).add(pid)?;
        }
        Ok(())
    }
}
