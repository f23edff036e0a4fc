//! Gets a component and its signature.

use std::fmt::{self, Display};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{COMPONENT_TYPE, MANIFEST_TYPE, REPLY_LIMIT, Repository, signature_tag};
use crate::catalog::fetch::{check_pin, request};
use crate::catalog::signature;
use crate::http::{self, Reply};
use crate::model::Digest;

/// The pin is the digest of the artifact's manifest, which is what other clients print.
#[derive(Debug)]
pub struct PinsManifest {
    /// The component that this manifest names.
    pub component: Digest,
}

impl Repository<'_> {
    pub fn component(&mut self, pinned: Digest, limit: u64) -> Result<Vec<u8>> {
        let by_digest = self.reference.manifest.map(|digest| format!("sha256:{digest}"));
        let (manifest, layers) =
            self.manifest(&by_digest.clone().unwrap_or_else(|| self.reference.tag.clone()))?;
        ensure!(
            self.reference.manifest.is_none_or(|asked| asked == manifest),
            "the registry sent another manifest than the one that was asked for"
        );
        let wasm = Vec::from_iter(layers.iter().filter(|it| it["mediaType"] == COMPONENT_TYPE));
        let [layer] = wasm[..] else {
            bail!(
                "the artifact must have one layer of the type {COMPONENT_TYPE}, and has {}",
                wasm.len()
            );
        };
        let component = digest_of(layer)?;
        if pinned == manifest {
            bail!(PinsManifest { component });
        }
        check_pin(component, pinned).with_context(|| match by_digest {
            Some(_) => "the manifest names another component".into(),
            None => format!("the tag {} has moved to the manifest {manifest}", self.reference.tag),
        })?;
        self.blob(pinned, limit)
    }

    pub fn signature(&mut self, component: Digest) -> Result<Vec<u8>> {
        let (_, layers) = self.manifest(&signature_tag(component))?;
        ensure!(layers.len() == 1, "the signature's artifact must have one layer");
        self.blob(digest_of(&layers[0])?, signature::LIMIT)
    }

    /// Its digest and its layers.
    fn manifest(&mut self, reference: &str) -> Result<(Digest, Vec<Value>)> {
        let reply = self.get(["manifests", reference], REPLY_LIMIT)?.decoded(REPLY_LIMIT)?;
        let layers = reply.json()?["layers"].as_array().cloned();
        Ok((Digest::of(&reply.body), layers.context("the registry's manifest has no layers")?))
    }

    fn blob(&mut self, digest: Digest, limit: u64) -> Result<Vec<u8>> {
        Ok(self.get(["blobs", &format!("sha256:{digest}")], limit)?.body)
    }

    fn get(&mut self, path: [&str; 2], limit: u64) -> Result<Reply> {
        self.patiently(|repository| {
            let reply = repository.call(|base| {
                request(http::below(base, path), limit).header("Accept", MANIFEST_TYPE)
            })?;
            Ok(repository.accepted(reply)?)
        })
    }
}

fn digest_of(layer: &Value) -> Result<Digest> {
    layer["digest"]
        .as_str()
        .unwrap_or_default()
        .parse()
        .context("the registry's manifest is malformed")
}

impl Display for PinsManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the pin is the digest of the artifact's manifest, which is what oras and docker \
             print; `sha256` is that of the component in it, which is {}",
            self.component
        )
    }
}

impl std::error::Error for PinsManifest {}
