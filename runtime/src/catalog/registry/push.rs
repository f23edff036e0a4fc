//! Uploads a component and its signature.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use url::Url;

use super::{COMPONENT_TYPE, MANIFEST_TYPE, REPLY_LIMIT, Repository, signature_tag};
use crate::catalog::Component;
use crate::catalog::fetch::request;
use crate::http::{self, Method, Request};
use crate::model::Digest;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const SIGNATURE_TYPE: &str = "application/vnd.heatshield.signature.v1+minisign";
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";

/// A component, and what the Wasm artifact layout says about one.
pub struct Artifact<'a> {
    pub component: &'a Component,
    pub signature: Option<&'a str>,
    /// The name under which other clients save it.
    pub file_name: &'a str,
    pub created: SystemTime,
    pub imports: &'a [String],
    pub exports: &'a [String],
}

impl Repository<'_> {
    /// Returns the digest of the component's manifest.
    pub fn push(&mut self, artifact: &Artifact<'_>) -> Result<Digest> {
        ensure!(self.reference.manifest.is_none(), "push to a tag, as in oci://HOST/NAME:TAG");
        self.is_pushing = true;
        let Artifact { component, file_name, .. } = artifact;
        let layer = self.upload(COMPONENT_TYPE, &component.bytes)?;
        let config = self.upload(CONFIG_TYPE, artifact.config().to_string().as_bytes())?;

        // The signature goes first, so that the tag never names a component that still lacks it.
        if let Some(signature) = artifact.signature {
            let layer = self.upload(SIGNATURE_TYPE, signature.as_bytes())?;
            let empty = self.upload(EMPTY_TYPE, b"{}")?;
            let mut manifest = manifest(empty, layer, &format!("{file_name}.minisig"));
            manifest["artifactType"] = SIGNATURE_TYPE.into();
            self.tag(&signature_tag(component.digest), &manifest)?;
        }
        self.tag(&self.reference.tag.clone(), &manifest(config, layer, file_name))
    }

    /// Uploads a blob unless the registry has it, and returns its descriptor.
    fn upload(&mut self, media_type: &str, bytes: &[u8]) -> Result<Value> {
        let digest = format!("sha256:{}", Digest::of(bytes));
        // An upload that has failed cannot be resumed, so each attempt starts its own.
        self.patiently(|repository| {
            let blob = |base: &Url| http::below(base, ["blobs", &digest]);
            let found = repository.call(|base| bodiless(Method::HEAD, blob(base)))?;
            if found.status.is_success() {
                return Ok(());
            }
            let started = repository.call(|base| {
                let uploads = http::below(base, ["blobs", "uploads", ""]);
                bodiless(Method::POST, uploads).header("Content-Length", "0")
            })?;
            let started = repository.accepted(started)?;
            let place = started.header("Location").and_then(|text| started.url.join(text).ok());
            let mut place = place.ok_or_else(|| started.invalid("no place to upload to"))?;
            place.query_pairs_mut().append_pair("digest", &digest);
            let stored =
                repository.call(|_| put(place.clone(), "application/octet-stream", bytes))?;
            Ok(repository.accepted(stored).map(drop)?)
        })?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    fn tag(&mut self, tag: &str, manifest: &Value) -> Result<Digest> {
        let text = manifest.to_string();
        self.patiently(|repository| {
            let stored = repository.call(|base| {
                put(http::below(base, ["manifests", tag]), MANIFEST_TYPE, text.as_bytes())
            })?;
            Ok(repository.accepted(stored)?)
        })?;
        Ok(Digest::of(text.as_bytes()))
    }
}

impl Artifact<'_> {
    fn config(&self) -> Value {
        let mut config = json!({
            "created": humantime::format_rfc3339_seconds(self.created).to_string(),
            "architecture": "wasm",
            "os": "wasip1",
            "layerDigests": [format!("sha256:{}", self.component.digest)],
        });
        if !self.component.is_module() {
            config["os"] = "wasip2".into();
            config["component"] = json!({"imports": self.imports, "exports": self.exports});
        }
        config
    }
}

fn manifest(config: Value, mut layer: Value, file_name: &str) -> Value {
    layer["annotations"] = json!({"org.opencontainers.image.title": file_name});
    json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer]})
}

fn bodiless(method: Method, url: Url) -> Request {
    Request { method, ..request(url, REPLY_LIMIT) }
}

fn put(url: Url, media_type: &str, body: &[u8]) -> Request {
    Request { body: body.into(), ..bodiless(Method::PUT, url) }.header("Content-Type", media_type)
}
