//! The sandbox that a run gets in a plan: always a private copy, which shows what the real run
//! would see.

use std::path::{Path, PathBuf};

use super::{Identity, SandboxSpec, SpecRefusal, ViewKind, config_dir, outputs_dir, spec};
use crate::capability::environment::is_setting;
use crate::capability::files::{Files, hidden_places};
use crate::capability::http::Origins;
use crate::capability::services::Services;
use crate::model::{Exec, Group, Manifest};
use crate::policy::{Changes, Grant, Machine, Provider, Rules};

/// What holds for all the runs of one plan.
#[derive(Clone, Debug)]
pub struct Planning {
    pub purpose: Purpose,
    /// All that the runs may reach.
    pub allow_http: Origins,
    /// Those of the machine's scratch directories, such as `/tmp`, that a copy can show.
    pub scratch: Vec<PathBuf>,
    /// Further places to hide: the plan's own files, and where links to hidden places lead.
    pub hidden: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To show what would happen under the policy as it is.
    Predict,
    /// To learn what the hooks need, so a table that grants too little must not stop them.
    Discover,
    /// To try a suggested policy, in which a table that grants nothing means just that.
    Check,
}

/// The real run that a planned one stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub grant: Grant,
    /// Whether that grant is the manifest's request, and not policy's.
    pub is_as_asked: bool,
    pub purpose: Purpose,
}

pub fn planned_spec(
    group: &Group,
    table: &Rules,
    provider: &Provider,
    manifest: &Manifest,
    machine: &Machine,
    planning: &Planning,
) -> Result<SandboxSpec, SpecRefusal> {
    let is_discovered = planning.purpose == Purpose::Discover && !table.is_for_tenants(group);
    let is_open =
        planning.purpose == Purpose::Predict && table.grants_nothing() && !group.is_wasm();
    let is_as_asked = is_discovered || is_open;
    let mut rules = table.clone();
    if is_as_asked {
        rules
            .add_request(Rules::asked_by(group, manifest, machine).map_err(SpecRefusal::manifest)?);
    }
    if is_discovered {
        rules.services = Services::all();
    }
    let mut spec = spec(group, Some(&rules), provider, manifest, machine)?;
    spec.planned =
        Some(Planned { grant: spec.grant.clone(), is_as_asked, purpose: planning.purpose });

    spec.view.hidden = [hidden_places(&machine.paths), planning.hidden.clone()].concat();
    if spec.grant.exec == Exec::Host {
        stand_in_for_host(&mut spec, machine, planning);
    }
    let grant = &mut spec.grant;
    if is_as_asked {
        // A grant that names a hidden place opens it, which is not for a manifest to decide.
        let is_open =
            |path: &PathBuf| !spec.view.hidden.iter().any(|place| path.starts_with(place));
        grant.files.read.retain(is_open);
        grant.files.write.retain(is_open);
    }
    grant.http = grant.http.common_with(&planning.allow_http);
    grant.tcp.0.clear();
    // With these a hook could answer Heat by itself.
    grant.signal_credentials = false;
    if grant.changes == Changes::Direct {
        show_scratch(&mut grant.files, &planning.scratch);
    }

    let view = &mut spec.view;
    view.kind = if grant.exec == Exec::Isolated { ViewKind::RootCopy } else { ViewKind::Copy };
    view.config_dir = Some(config_dir(group, machine));
    view.outputs_dir = (grant.exec != Exec::None).then(|| outputs_dir(group, machine));
    Ok(spec)
}

/// Root of a copy that is granted everything, with a host script's environment and limits.
fn stand_in_for_host(spec: &mut SandboxSpec, machine: &Machine, planning: &Planning) {
    spec.identity = Identity::RootOfCopy;
    let grant = &mut spec.grant;
    grant.exec = Exec::Isolated;
    grant.files = Files { read: Vec::new(), write: vec!["/".into()] };
    grant.http = planning.allow_http.clone();
    grant.services = Services::all();
    // The rest of the caller's environment is not the agent's, and may hold a cloud's password.
    let names = machine.variables.keys().filter_map(|name| name.to_str());
    grant.env.0.extend(names.filter(|name| is_setting(name) || *name == "PATH").map(String::from));
    // A grant that leads through a link inside `write` grants nothing, and here that is any link.
    spec.view.native_hook = spec.view.native_hook.as_deref().map(machine.resolve);
    let policy = [machine.paths.at("/etc/heatshield"), "/etc/heatshield".into()];
    spec.view.hidden.retain(|place| !policy.contains(place));
}

/// Without a copy, a grant of `/` includes `/tmp`. In a copy only a grant that names it does.
fn show_scratch(files: &mut Files, scratch: &[PathBuf]) {
    for list in [&mut files.read, &mut files.write] {
        let is_inside = |dir: &&PathBuf| list.iter().any(|one| is_below(dir, one));
        let inside = Vec::from_iter(scratch.iter().filter(is_inside).cloned());
        list.extend(inside);
    }
}

fn is_below(path: &Path, dir: &Path) -> bool {
    path != dir && path.starts_with(dir)
}

impl Rules {
    /// Whether the table is for code that the operator does not trust. A plan never widens it.
    pub fn is_for_tenants(&self, group: &Group) -> bool {
        self.pattern.is_some()
            || group.is_wasm()
            || self.exec == Exec::Confined
            || matches!(self.changes(), Changes::Discard | Changes::Keep)
    }

    fn grants_nothing(&self) -> bool {
        self.exec == Exec::None
            && !matches!(self.changes(), Changes::Discard | Changes::Keep)
            && self.read.is_empty()
            && self.write.is_empty()
            && self.http.0.is_empty()
            && self.services.0.is_empty()
    }

    /// Adds what a manifest asks for, and drops the keys that contradict it.
    fn add_request(&mut self, asked: Self) {
        let exec = self.exec;
        self.extend(asked);
        if exec == Exec::Host || exec == Exec::Isolated && self.exec == Exec::Confined {
            self.exec = exec;
        }
        if matches!(self.exec, Exec::Host | Exec::Isolated) {
            self.user = None;
        }
        if self.exec == Exec::Host {
            (self.changes, self.privileged_files, self.cpu) = (None, false, None);
            self.tcp.0.clear();
        }
    }
}

impl SandboxSpec {
    /// Whether this is a planned run that fails where a commit would refuse its changes.
    pub fn checks_changes(&self) -> bool {
        let is_limited = |real: &Planned| real.purpose != Purpose::Discover || !real.is_as_asked;
        self.grant.changes == Changes::Commit && self.planned.as_ref().is_some_and(is_limited)
    }

    /// Whether this is the plan of a run with `exec = "host"`.
    pub fn stands_in_for_host(&self) -> bool {
        self.planned.as_ref().is_some_and(|real| real.grant.exec == Exec::Host)
    }
}
