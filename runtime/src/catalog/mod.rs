//! Decides which component serves a group, and with what grant; fetches, verifies and compiles it.

pub mod builtin;
mod compiled;
mod component;
mod fetch;
mod registry;
mod resolve;
pub mod signature;
mod survey;
mod tenant;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};

pub use component::Component;
pub use fetch::{Fetcher, Wanted};
pub use resolve::{Provider, is_this_binary};
pub use survey::Survey;

use crate::files;
use crate::http::Client;
use crate::model::{Deployment, Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Policy};
use crate::supervise::{Run, Supervisor};

/// A verified component and what it may do.
pub struct Hook {
    pub provider: Provider,
    pub component: Component,
    /// The id of the key whose signature was checked.
    pub signer: Option<String>,
    pub grant: Grant,
}

pub struct Catalog<'a> {
    paths: &'a Paths,
    policy: &'a Policy,
    fetcher: Fetcher<'a>,
    compiled: compiled::Cache,
    loaded: HashMap<Group, Rc<Hook>>,
}

impl Hook {
    /// A built-in with all that its manifest asks for. Whoever may call it so has that already.
    pub fn builtin_as_asked(name: &str, paths: &Paths) -> Result<Self> {
        let component = builtin::component(name)?;
        let grant = Grant::asked_by(&name.parse()?, &component.manifest, paths)?;
        Ok(Self { provider: Provider::Builtin(name.into()), component, signer: None, grant })
    }

    pub fn as_run<'a>(&'a self, artifact: &'a Path) -> Run<'a> {
        let native = match &self.provider {
            Provider::Native(path) => Some(path.as_path()),
            _ => None,
        };
        Run { artifact, manifest: &self.component.manifest, grant: &self.grant, native }
    }
}

impl<'a> Catalog<'a> {
    pub fn new(paths: &'a Paths, policy: &'a Policy, client: &Client) -> Self {
        Self {
            paths,
            policy,
            fetcher: Fetcher::new(paths, client),
            compiled: compiled::Cache::new(paths),
            loaded: HashMap::new(),
        }
    }

    /// Every group that has a table in policy, a file on the hook path or a built-in.
    pub fn groups(&self) -> Result<BTreeSet<Group>> {
        Ok(self.added_groups()?.into_iter().chain(builtin::groups().flat_map(str::parse)).collect())
    }

    /// Those that have a table in policy or a file on the hook path.
    pub fn added_groups(&self) -> Result<BTreeSet<Group>> {
        let mut names: Vec<String> = Vec::new();
        for dir in self.paths.hook_path() {
            let name = |file: &PathBuf| {
                let name = file.file_name()?.to_str()?;
                Some(name.strip_suffix(".wasm").unwrap_or(name).to_owned())
            };
            names.extend(files::list(&dir)?.iter().filter_map(name));
        }
        let found = names.iter().filter_map(|name| name.parse().ok());
        Ok(found.chain(self.policy.hook.keys().cloned()).collect())
    }

    /// Where a group's hook comes from and its grant. Reads no component.
    pub fn resolve(&self, group: &Group) -> Result<(Provider, Grant)> {
        resolve::resolve(self.paths, self.policy, group)
    }

    pub fn hook_for(&mut self, group: &Group, deployment: &Deployment) -> Result<Rc<Hook>> {
        match group.is_wasm() {
            true => {
                tenant::load(self.paths, self.policy, &self.fetcher, group, deployment).map(Rc::new)
            }
            false => self.hook(group),
        }
    }

    /// The hook of any group but `wasm`.
    pub fn hook(&mut self, group: &Group) -> Result<Rc<Hook>> {
        // Looked up every time, since an earlier deployment may have installed or replaced it.
        let (provider, mut grant) = self.resolve(group)?;
        if let Some(hook) = self.loaded.get(group).filter(|hook| hook.provider == provider) {
            return Ok(hook.clone());
        }
        let rules = self.policy.hook.get(group).cloned().unwrap_or_default();
        ensure!(
            matches!(provider, Provider::Component { .. })
                || rules.sha256.is_none() && rules.keys.is_empty()
                || group.is_wasm(),
            "policy has `sha256` or `keys` for {group}, but its hook is {provider}, which they cannot verify; install the component, or name it with `source`"
        );
        let (component, signer) = match &provider {
            Provider::Builtin(name) => (builtin::component(name)?, None),
            Provider::Native(_) => (builtin::component(builtin::SHIM)?, None),
            Provider::Component { source, .. } => {
                let keys =
                    signature::read_keys(rules.keys.iter().map(|key| key.resolve(self.paths)))?;
                let wanted = Wanted {
                    source,
                    sha256: rules.sha256,
                    keys: &keys,
                    signature: None,
                    within: None,
                };
                self.fetcher.load(&wanted, &grant)?
            }
            Provider::Template => anyhow::bail!("each template brings its own hook for this group"),
        };
        if matches!(provider, Provider::Builtin(_)) && grant.exec == Exec::Host {
            // It is root already, so making the operator list its directories would guard nothing.
            grant = grant.with_directories_of(&component.manifest, self.paths)?;
        }
        let hook = Rc::new(Hook { provider, component, signer, grant });
        self.loaded.insert(group.clone(), hook.clone());
        Ok(hook)
    }

    /// The hook's machine code. `compiling` is called first if it has to be made.
    pub fn compile(
        &self,
        hook: &Hook,
        supervisor: &Supervisor,
        compiling: impl FnOnce(),
    ) -> Result<PathBuf> {
        self.compiled.get_or_make(&hook.component.digest, |output| {
            compiling();
            supervisor.compile(&hook.component.bytes, &hook.grant, output)
        })
    }
}
