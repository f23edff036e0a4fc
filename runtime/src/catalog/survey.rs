//! Every group with its hook and its authority, worked out without fetching anything.

use anyhow::Result;
use serde::Serialize;

use super::{Catalog, Provider};
use crate::model::{Digest, Group, Manifest};
use crate::policy::{Accept, Grant};

/// One item of `hook list --json` and `policy explain --json`.
#[derive(Serialize)]
pub struct Survey {
    pub group: Group,
    pub source: Option<String>,
    /// Whether policy has a table for it, or it is a native hook and needs none.
    pub enabled: bool,
    pub digest: Option<Digest>,
    pub manifest: Option<Manifest>,
    pub grant: Option<Grant>,
    /// For the group `wasm`.
    pub accept: Option<Accept>,
    /// Whether the grant amounts to root, and why.
    pub root: bool,
    pub root_because: Option<String>,
    /// Why every deployment of this group would fail.
    pub error: Option<String>,
}

impl Catalog<'_> {
    pub fn survey(&mut self, group: Group) -> Survey {
        let rules = self.policy.hook.get(&group);
        let mut survey = Survey {
            source: None,
            enabled: rules.is_some(),
            digest: rules.and_then(|rules| rules.sha256),
            manifest: None,
            grant: None,
            accept: rules.and_then(|rules| rules.accept),
            root: false,
            root_because: None,
            error: None,
            group,
        };
        survey.error = self.fill_in(&mut survey).err().map(|error| format!("{error:#}"));
        survey.root_because =
            survey.grant.as_ref().and_then(|grant| grant.amounts_to_root(self.paths));
        survey.root = survey.root_because.is_some();
        survey
    }

    fn fill_in(&mut self, survey: &mut Survey) -> Result<()> {
        let (provider, grant) = self.resolve(&survey.group)?;
        (survey.source, survey.grant) = (Some(provider.to_string()), Some(grant));
        survey.enabled |= matches!(provider, Provider::Native(_));
        match provider {
            Provider::Template => survey.enabled = survey.accept.is_some(),
            Provider::Component { source, .. } if source.is_remote() => {}
            _ => {
                let hook = self.hook(&survey.group)?;
                survey.digest = Some(hook.component.digest);
                survey.manifest = Some(hook.component.manifest.clone());
                survey.grant = Some(hook.grant.clone());
            }
        }
        Ok(())
    }
}
