//! Pulls from an OCI registry, anonymously.
//!
//! A component is the one `application/wasm` layer of a manifest, as in the CNCF's Wasm artifact
//! layout. Its signature is the one layer under the tag `sha256-<digest>.minisig`.

use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use serde_json::Value;
use url::{Position, Url};

use super::fetch::{Fetcher, check_pin, request};
use super::signature;
use crate::capability::http::is_loopback;
use crate::http::{self, Kind, Reply, Request, StatusCode};
use crate::model::Digest;

const MANIFEST_LIMIT: u64 = 4 << 20;

pub struct Repository<'a> {
    fetcher: &'a Fetcher<'a>,
    /// `https://host/v2/name`
    base: Url,
    reference: String,
    /// Whether a template chose it.
    distrusted: bool,
    token: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, url: &Url, distrusted: bool) -> Result<Self> {
        let form = Regex::new(
            r"^/([a-z0-9][a-z0-9._/-]*)(?::([\w][\w.-]*))?(?:@(sha256:[0-9a-f]{64}))?$",
        )?;
        let parts =
            form.captures(url.path()).context("an OCI source looks like oci://HOST/NAME:TAG")?;
        let reference = parts.get(3).or(parts.get(2)).map_or("latest", |found| found.as_str());
        let host = &url[Position::BeforeHost..Position::AfterPort];
        // As with docker, a registry on this machine may speak plain HTTP.
        let scheme = if is_loopback(url) { "http" } else { "https" };
        let base = format!("{scheme}://{host}/v2/{}", &parts[1]).parse()?;
        Ok(Self { fetcher, base, reference: reference.into(), distrusted, token: None })
    }

    pub fn component(&mut self, pinned: Digest, limit: u64) -> Result<Vec<u8>> {
        let layers = self.layers(&self.reference.clone())?;
        let wasm: Vec<&Value> =
            layers.iter().filter(|layer| layer["mediaType"] == "application/wasm").collect();
        let [layer] = wasm[..] else {
            bail!(
                "the artifact must have one layer of the type application/wasm, and has {}",
                wasm.len()
            );
        };
        check_pin(digest_of(layer)?, pinned)
            .with_context(|| format!("the tag {} has moved", self.reference))?;
        self.blob(pinned, limit)
    }

    pub fn signature(&mut self, component: Digest) -> Result<Vec<u8>> {
        let layers = self.layers(&format!("sha256-{component}.minisig"))?;
        ensure!(layers.len() == 1, "the signature's artifact must have one layer");
        self.blob(digest_of(&layers[0])?, signature::LIMIT)
    }

    fn layers(&mut self, reference: &str) -> Result<Vec<Value>> {
        let manifest =
            self.get(["manifests", reference], MANIFEST_LIMIT)?.decoded(MANIFEST_LIMIT)?.json()?;
        manifest["layers"].as_array().cloned().context("the registry's manifest has no layers")
    }

    fn blob(&mut self, digest: Digest, limit: u64) -> Result<Vec<u8>> {
        Ok(self.get(["blobs", &format!("sha256:{digest}")], limit)?.body)
    }

    fn get(&mut self, path: [&str; 2], limit: u64) -> Result<Reply> {
        let mut reply = self.send(path, limit);
        // A server that wants TLS hangs up on plain HTTP, or answers 400.
        let wants_tls = reply.as_ref().map_or_else(
            |error| error.kind == Kind::Connect,
            |reply| reply.status == StatusCode::BAD_REQUEST,
        );
        if wants_tls && self.base.scheme() == "http" {
            let _ = self.base.set_scheme("https");
            reply = self.send(path, limit);
        }
        let mut reply = reply?;
        if reply.status == StatusCode::UNAUTHORIZED && self.token.is_none() {
            self.token = Some(self.anonymous_token(&reply)?);
            reply = self.send(path, limit)?;
        }
        Ok(reply.ok()?)
    }

    fn send(&self, path: [&str; 2], limit: u64) -> http::Result<Reply> {
        let mut request = request(http::below(&self.base, path), limit)
            .header("Accept", "application/vnd.oci.image.manifest.v1+json");
        if let Some(token) = &self.token {
            request = request.header("Authorization", &format!("Bearer {token}"));
        }
        self.follow(&request)
    }

    /// Registries keep their blobs and their token service on other hosts.
    fn follow(&self, request: &Request) -> http::Result<Reply> {
        http::follow(request, |request| {
            let trusted = !self.distrusted && request.url.scheme() == "https";
            match trusted || request.url.origin() == self.base.origin() {
                true => self.fetcher.client().send(request),
                false => self.fetcher.get_public(request),
            }
        })
    }

    fn anonymous_token(&self, refusal: &Reply) -> Result<String> {
        let challenge =
            refusal.header("WWW-Authenticate").and_then(|text| text.strip_prefix("Bearer "));
        let challenge = challenge
            .context("the registry wants a login, and only anonymous pulls are supported")?;
        let fields = Regex::new(r#"(\w+)="([^"]*)""#)?;
        let fields = fields.captures_iter(challenge).map(|field| field.extract().1);
        let (realm, others): (Vec<[&str; 2]>, Vec<[&str; 2]>) =
            fields.partition(|[name, _]| *name == "realm");
        let [_, realm] = realm.first().context("the registry names no token service")?;
        let mut url = http::parse_url("the registry's token service", realm)?;
        url.query_pairs_mut().extend_pairs(others.iter().map(|[name, value]| (name, value)));

        let granted =
            self.follow(&request(url, MANIFEST_LIMIT))?.ok()?.decoded(MANIFEST_LIMIT)?.json()?;
        let token = granted["token"].as_str().or(granted["access_token"].as_str());
        token.map(String::from).context("the registry's token service sent no token")
    }
}

fn digest_of(layer: &Value) -> Result<Digest> {
    layer["digest"]
        .as_str()
        .unwrap_or_default()
        .parse()
        .context("the registry's manifest is malformed")
}
