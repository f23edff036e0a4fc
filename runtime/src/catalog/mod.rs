//! Decides which component serves a group, and with what grant; fetches, verifies and compiles it.

pub mod builtin;
mod compiled;
mod component;
mod fetch;
mod info;
mod registry;
mod resolve;
mod retry;
pub mod signature;
mod tenant;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};

pub use component::Component;
pub use fetch::{Fetcher, Wanted};
pub use info::{EACH_ITS_OWN, HookInfo};
pub use registry::{Artifact, PinsManifest, Reference, Repository};
pub use resolve::is_this_binary;

use crate::http::Client;
use crate::model::declared::Inputs;
use crate::model::{Deployment, Group};
use crate::paths::Paths;
use crate::policy::{
    self, Grant, Machine, Policy, Provider, Rules, SandboxSpec, Source, SpecRefusal, TableName,
};
use crate::sandbox::observe_machine;
use crate::{files, run};

/// A verified component, and the table that it runs under.
pub struct Hook {
    pub provider: Provider,
    pub component: Component,
    /// The id of the key whose signature was checked.
    pub signer: Option<String>,
    pub grant: Grant,
    pub rules: Rules,
}

pub struct Catalog<'a> {
    paths: &'a Paths,
    policy: &'a Policy,
    fetcher: Fetcher<'a>,
    compiled: compiled::Cache,
    loaded: HashMap<Group, (Option<compiled::Stamp>, Rc<Hook>)>,
}

impl Hook {
    /// A hook whose signature was not checked.
    pub fn new(
        group: &Group,
        table: Option<&Rules>,
        provider: Provider,
        component: Component,
        paths: &Paths,
    ) -> Self {
        let rules = provider.rules(table);
        Self { grant: Grant::new(group, &rules, paths), provider, component, signer: None, rules }
    }

    /// A built-in with all that its manifest asks for. Whoever may call it so has that already.
    pub fn builtin_as_asked(name: &str, paths: &Paths) -> Result<Self> {
        let (group, component) = (name.parse()?, builtin::component(name)?);
        let rules = Rules::asked_by(&group, &component.manifest, &observe_machine(paths))?;
        Ok(Self::new(&group, Some(&rules), Provider::Builtin(name.into()), component, paths))
    }

    /// `None` for a hook that takes its inputs as the Python agent's hooks do.
    pub fn declared_inputs(&self) -> Option<&Inputs> {
        let declared = &self.component.manifest.inputs;
        // A hook for 1.0.0 may have been written to parse Python's text for a list.
        let expects_text = self.component.is_for_1_0 && declared.0.is_empty();
        (self.provider.is_authored() && !expects_text).then_some(declared)
    }

    /// Refuses a deployment whose inputs are not what the manifest declares.
    pub fn check_inputs(&self, deployment: &Deployment) -> Result<()> {
        let Some(declared) = self.declared_inputs() else { return Ok(()) };
        let faults = declared.conform(&mut deployment.whole_inputs());
        anyhow::ensure!(
            faults.is_empty(),
            "bad input: {}. The hook did not start; correct the deployment's `input_values`. \
             `heatshield hook inspect` lists a hook's inputs",
            faults.join("; ")
        );
        Ok(())
    }

    pub fn spec(&self, machine: &Machine) -> Result<SandboxSpec, SpecRefusal> {
        let (group, manifest) = (&self.grant.group, &self.component.manifest);
        policy::spec(group, Some(&self.rules), &self.provider, manifest, machine)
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

    /// Every group that has a table in policy, a file on the hook path or a built-in, or is disabled.
    pub fn groups(&self) -> Result<BTreeSet<Group>> {
        let named = self.added_groups()?.into_iter().chain(self.policy.disabled().cloned());
        Ok(named.chain(builtin::groups().flat_map(str::parse)).collect())
    }

    /// Those groups, and then the patterns in policy.
    pub fn names(&self) -> Result<Vec<TableName>> {
        let patterns = self.policy.names().filter(|name| name.pattern().is_some()).cloned();
        Ok(self.groups()?.into_iter().map(TableName::from).chain(patterns).collect())
    }

    /// The groups that have a table of their own or a file on the hook path.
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
        Ok(found.chain(self.policy.groups().cloned()).collect())
    }

    /// Where a group's hook comes from, and its table if it has one. Reads no component.
    pub fn resolve(&self, group: &Group) -> Result<(Provider, Option<Rules>)> {
        let table = self.policy.table(group)?;
        Ok((resolve::resolve(self.paths, self.policy, group, table.as_ref())?, table))
    }

    /// The same for a group or a pattern. A pattern has no provider if each group has its own hook.
    pub fn resolve_name(&self, name: &TableName) -> Result<(Option<Provider>, Option<Rules>)> {
        let table = self.policy.table_for(name)?;
        let varies = |rules: &Rules| {
            matches!(rules.source, None | Some(Source::Native)) || rules.varies("source")
        };
        if name.pattern().is_some() && table.as_ref().is_some_and(varies) {
            return Ok((None, table));
        }
        let provider = resolve::resolve(self.paths, self.policy, name.example(), table.as_ref())?;
        Ok((Some(provider), table))
    }

    /// Whether the two are one group, or the same code serves both.
    pub fn share_a_hook(&self, one: &Group, other: &Group) -> bool {
        let provider = |group| self.resolve(group).ok().map(|(provider, _)| provider);
        // A group whose table is bad may have had this hook until now.
        let is_unknown = |group| self.policy.table(group).is_err();
        one == other
            || is_unknown(other)
            || provider(one).is_some_and(|it| Some(it) == provider(other))
    }

    /// The hook of a group, or the one that all of a pattern's groups have, if there is one.
    pub fn hook_named(&mut self, name: &TableName) -> Result<Option<Rc<Hook>>> {
        let (provider, table) = self.resolve_name(name)?;
        let has_own_keys = name.pattern().is_some() && table.iter().any(|it| it.varies("keys"));
        let provider = provider.filter(|_| !has_own_keys);
        provider.map(|provider| self.load(name.example(), provider, table.as_ref())).transpose()
    }

    pub fn hook_for(&mut self, group: &Group, deployment: &Deployment) -> Result<Rc<Hook>> {
        if group.is_wasm() {
            tenant::load(self.paths, self.policy, &self.fetcher, group, deployment).map(Rc::new)
        } else {
            self.hook(group)
        }
    }

    /// The hook of any group but `wasm`.
    pub fn hook(&mut self, group: &Group) -> Result<Rc<Hook>> {
        // It is looked up every time, since an earlier deployment may have installed or replaced it.
        let (provider, table) = self.resolve(group)?;
        self.load(group, provider, table.as_ref())
    }

    fn load(
        &mut self,
        group: &Group,
        provider: Provider,
        table: Option<&Rules>,
    ) -> Result<Rc<Hook>> {
        let stamp = self.stamp(&provider);
        if let Some((loaded, hook)) = self.loaded.get(group)
            && (*loaded, &hook.provider) == (stamp, &provider)
            && hook.rules.pattern.as_ref() == table.and_then(|rules| rules.pattern.as_ref())
        {
            return Ok(hook.clone());
        }
        let rules = provider.rules(table);
        ensure!(
            matches!(provider, Provider::Component(_) | Provider::Template)
                || rules.sha256.is_none() && rules.keys.is_empty(),
            "policy has `sha256` or `keys` for {group}, but its hook is {provider}, which they cannot verify; install the component, or name it with `source`"
        );
        let (component, signer) = match &provider {
            Provider::Builtin(name) => (builtin::component(name)?, None),
            Provider::Native(_) => (builtin::component(builtin::SHIM)?, None),
            Provider::Component(source) => {
                let keys =
                    signature::read_keys(rules.keys.iter().map(|key| key.resolve(self.paths)))?;
                let wanted = Wanted {
                    source,
                    sha256: rules.sha256,
                    keys: &keys,
                    signature: None,
                    within: None,
                };
                self.fetcher.load(&wanted, &Grant::new(group, &rules, self.paths))?
            }
            Provider::Template => bail!("each template brings its own hook for this group"),
        };
        let hook =
            Rc::new(Hook { signer, ..Hook::new(group, table, provider, component, self.paths) });
        // Templates can name any number of a pattern's groups, so only the last one is kept.
        self.loaded.retain(|_, (_, earlier)| earlier.rules.pattern.is_none());
        self.loaded.insert(group.clone(), (stamp, hook.clone()));
        Ok(hook)
    }

    fn stamp(&self, provider: &Provider) -> Option<compiled::Stamp> {
        let Provider::Component(Source::File(path)) = provider else { return None };
        Some(compiled::Stamp::of(&path.resolve(self.paths).metadata().ok()?))
    }

    /// The hook's machine code. `compiling` is called first if it has to be made.
    pub fn compile(&self, hook: &Hook, compiling: impl FnOnce()) -> Result<PathBuf> {
        self.compiled.get_or_make(&hook.component.digest, |output| {
            compiling();
            run::compile(&hook.component.bytes, &hook.grant, &observe_machine(self.paths), output)
        })
    }
}
