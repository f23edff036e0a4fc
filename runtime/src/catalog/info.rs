//! Every group with its hook and its authority, worked out without fetching anything.

use anyhow::Result;
use serde::Serialize;

use super::Catalog;
use crate::model::{Digest, Group, Manifest};
use crate::policy::{self, Accept, Grant, Provider, SandboxSpec, TableName};
use crate::sandbox::observe_machine;

/// What is shown as the hook of a pattern whose groups do not share one.
pub const EACH_ITS_OWN: &str = "each group's own";
const MERGED: &str = "none: its configs are merged";

/// One item of `hook list --json` and `policy explain --json`.
#[derive(Serialize)]
pub struct HookInfo {
    /// A group, or a pattern. The rest is then about one example of its groups.
    pub group: String,
    /// The pattern of the table that serves it.
    pub pattern: Option<String>,
    pub source: Option<String>,
    /// Whether policy has a table for it, or it is a native hook and needs none.
    pub enabled: bool,
    pub digest: Option<Digest>,
    pub manifest: Option<Manifest>,
    pub grant: Option<Grant>,
    /// The sandbox that a run would get, unless it would be refused.
    pub spec: Option<SandboxSpec>,
    /// For the group `wasm`.
    pub accept: Option<Accept>,
    /// Whether the grant amounts to root, and why.
    pub root: bool,
    pub root_because: Option<String>,
    /// Why every deployment of this group would fail.
    pub error: Option<String>,
}

impl Catalog<'_> {
    pub fn info(&mut self, name: &TableName) -> HookInfo {
        let table = self.policy.table_for(name).ok().flatten();
        let table = table.as_ref();
        let mut info = HookInfo {
            group: name.to_string(),
            pattern: table.and_then(|rules| rules.pattern.clone()),
            source: None,
            enabled: table.is_some(),
            digest: table.and_then(|rules| rules.sha256),
            manifest: None,
            grant: None,
            spec: None,
            accept: table.and_then(|rules| rules.accept),
            root: false,
            root_because: None,
            error: None,
        };
        info.error = self.fill_in(name, &mut info).err().map(|error| format!("{error:#}"));
        let because = info.grant.as_ref().and_then(|grant| grant.amounts_to_root(self.paths));
        info.root_because = because.or_else(|| table?.root_for_some_group(name, self.paths));
        info.root = info.root_because.is_some();
        info
    }

    fn fill_in(&mut self, name: &TableName, info: &mut HookInfo) -> Result<()> {
        if Group::merged().contains(name.example()) {
            info.source = Some(MERGED.into());
            return self.policy.table_for(name).map(drop);
        }
        let (provider, table) = self.resolve_name(name)?;
        let (group, table) = (name.example(), table.as_ref());
        info.source = Some(provider.as_ref().map_or(EACH_ITS_OWN.into(), Provider::to_string));
        let provider = provider.unwrap_or(Provider::Template);
        info.grant = Some(Grant::new(group, &provider.rules(table), self.paths));
        info.enabled |= provider.native_hook().is_some();
        match &provider {
            Provider::Template if group.is_wasm() => info.enabled = info.accept.is_some(),
            Provider::Component(source) if source.is_remote() => {}
            _ => {
                if let Some(hook) = self.hook_named(name)? {
                    info.digest = Some(hook.component.digest);
                    info.manifest = Some(hook.component.manifest.clone());
                }
            }
        }
        let (manifest, mut machine) =
            (info.manifest.clone().unwrap_or_default(), observe_machine(self.paths));
        machine.imagine_user_of(name, table);
        let spec = policy::spec(group, table, &provider, &manifest, &machine)?;
        (info.grant, info.spec) = (Some(spec.grant.clone()), Some(spec));
        Ok(())
    }
}
