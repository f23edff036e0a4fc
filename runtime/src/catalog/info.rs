//! Every group with its hook and its authority, worked out without fetching anything.

use anyhow::Result;
use serde::Serialize;

use super::Catalog;
use crate::model::{Digest, Group, Manifest};
use crate::policy::{self, Accept, Grant, Provider, SandboxSpec};
use crate::sandbox::observe_machine;

/// One item of `hook list --json` and `policy explain --json`.
#[derive(Serialize)]
pub struct HookInfo {
    pub group: Group,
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
    pub fn info(&mut self, group: Group) -> HookInfo {
        let table = self.policy.table(&group).ok().flatten();
        let mut info = HookInfo {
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
            group,
        };
        info.error = self.fill_in(&mut info).err().map(|error| format!("{error:#}"));
        info.root_because = info.grant.as_ref().and_then(|grant| grant.amounts_to_root(self.paths));
        info.root = info.root_because.is_some();
        info
    }

    fn fill_in(&mut self, info: &mut HookInfo) -> Result<()> {
        let (provider, table) = self.resolve(&info.group)?;
        info.source = Some(provider.to_string());
        info.grant = Some(Grant::new(&info.group, &provider.rules(table), self.paths));
        info.enabled |= provider.native_hook().is_some();
        match &provider {
            Provider::Template => info.enabled = info.accept.is_some(),
            Provider::Component(source) if source.is_remote() => {}
            _ => {
                let hook = self.hook(&info.group)?;
                info.digest = Some(hook.component.digest);
                info.manifest = Some(hook.component.manifest.clone());
            }
        }
        let (manifest, machine) =
            (info.manifest.clone().unwrap_or_default(), observe_machine(self.paths));
        let spec = policy::spec(&info.group, table, &provider, &manifest, &machine)?;
        (info.grant, info.spec) = (Some(spec.grant.clone()), Some(spec));
        Ok(())
    }
}
