//! The group `wasm`: a template brings its own component in `options.component`.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::fetch::{self, Fetcher, Wanted};
use super::{Hook, signature};
use crate::capability::list_line;
use crate::model::{Deployment, Digest, Group};
use crate::paths::Paths;
use crate::policy::{Accept, Grant, Policy, Provider, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Offer {
    url: Option<String>,
    base64: Option<String>,
    sha256: Digest,
    signature: Option<String>,
}

pub fn load(
    paths: &Paths,
    policy: &Policy,
    fetcher: &Fetcher<'_>,
    group: &Group,
    deployment: &Deployment,
) -> Result<Hook> {
    let Some(rules) = policy.table(group)?.filter(|rules| rules.accept.is_some()) else {
        let lines = "[hook.wasm]\naccept = \"signed\"\nkeys = [\"/etc/heatshield/keys/lab.pub\"]";
        bail!("policy does not accept components from templates. {}", policy.advice(lines));
    };
    let offer = Offer::deserialize(&deployment.document["options"]["component"]).context(
        "`options.component` must hold `sha256`, either `url` or `base64`, and perhaps `signature`",
    )?;
    let grant = Grant::new(group, &rules, paths);
    let keys = match rules.accept {
        Some(Accept::Any) => Vec::new(),
        _ => signature::read_keys(rules.keys.iter().map(|key| key.resolve(paths)))?,
    };
    let signature = offer.signature.as_deref().filter(|text| !text.trim().is_empty());

    let (provider, (component, signer)) = match (offer.url, offer.base64) {
        (None, Some(mut text)) => {
            text.retain(|character| !character.is_ascii_whitespace());
            let bytes =
                BASE64_STANDARD.decode(text).context("the component is not valid base64")?;
            (
                Provider::Template,
                fetch::verify(bytes, Some(offer.sha256), &keys, signature, &grant)?,
            )
        }
        (Some(url), None) => {
            let source: Source = url.trim().parse()?;
            let url =
                source.url().context("a template's component must be at https:// or oci://")?;
            ensure!(
                rules.sources.iter().any(|allowed| allowed.covers(url)),
                "policy does not let templates fetch {source}. {}",
                policy.advice(&format!(
                    "[hook.wasm]\n{}",
                    list_line("sources", &rules.sources, &source.to_string())
                ))
            );
            let (sha256, within) = (Some(offer.sha256), Some(rules.sources.as_slice()));
            let loaded = fetcher.load(
                &Wanted { source: &source, sha256, keys: &keys, signature, within },
                &grant,
            )?;
            (Provider::Component(source), loaded)
        }
        _ => bail!("`options.component` must hold either `url` or `base64`"),
    };
    Ok(Hook { signer, ..Hook::new(group, Some(&rules), provider, component, paths) })
}
