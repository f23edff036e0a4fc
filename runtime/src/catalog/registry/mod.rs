//! Pulls from and pushes to an OCI registry. This file decides where each request may go.
//!
//! A component is the one `application/wasm` layer of a manifest, as in the CNCF's Wasm artifact
//! layout. Its signature is the one layer under the tag `sha256-<digest>.minisig`.

mod challenge;
mod login;
mod pull;
mod push;
mod reference;

use anyhow::Result;
use url::Url;

pub use pull::PinsManifest;
pub use push::Artifact;
pub use reference::Reference;

use super::retry::retried;
use crate::capability::http::{is_loopback, is_public};
use crate::http::{self, Client, Error, Kind, Reply, Request, StatusCode};
use crate::model::Digest;
use crate::policy::Source;

/// The largest manifest, and the largest of any other reply but a blob.
const REPLY_LIMIT: u64 = 4 << 20;
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const COMPONENT_TYPE: &str = "application/wasm";

pub struct Repository<'a> {
    client: &'a Client,
    reference: Reference,
    /// `https://host/v2/name`
    base: Url,
    /// Until the registry has answered, the scheme of `base` is a guess.
    has_answered: bool,
    /// Policy's `sources`, if a template chose this repository.
    within: Option<&'a [Source]>,
    is_pushing: bool,
    /// The header's value. It goes to the origin of `base` and to no other.
    authorization: Option<String>,
    /// What to tell the user if the registry refuses us.
    login_advice: Option<String>,
}

impl<'a> Repository<'a> {
    pub fn new(client: &'a Client, url: &Url, within: Option<&'a [Source]>) -> Result<Self> {
        let reference = Reference::parse(url)?;
        Ok(Self {
            client,
            base: reference.api()?,
            reference,
            has_answered: false,
            within,
            is_pushing: false,
            authorization: None,
            login_advice: None,
        })
    }

    /// Does `work` again while the registry is busy.
    fn patiently<T>(&mut self, work: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        retried(|| work(self))
    }

    /// Sends the request that `make` builds from the repository's URL, and logs in if the registry
    /// asks. It may ask at any time, since a token expires and covers only some actions.
    fn call(&mut self, make: impl Fn(&Url) -> Request) -> Result<Reply> {
        let mut reply = self.send_by_either_scheme(&make)?;
        // A server that we were redirected to has no claim to the registry's login.
        if reply.status == StatusCode::UNAUTHORIZED && self.is_registry(&reply.url) {
            self.answer(&reply)?;
            reply = self.send(make(&self.base))?;
        }
        Ok(reply)
    }

    /// An error unless the status is a success. Of a refusal's body only the code is shown, since
    /// its free text could repeat what we sent.
    fn accepted(&self, reply: Reply) -> http::Result<Reply> {
        if reply.status.is_success() {
            return Ok(reply);
        }
        let body = reply.json().unwrap_or_default();
        let is_code = |code: &&str| {
            code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        };
        let code = body["errors"][0]["code"].as_str().filter(is_code);
        let mut what = format!("answered {}", reply.status);
        what.extend(code.map(|code| format!(" ({code})")));
        // Until we have an authorization, the only other server that we ask is the token service.
        let is_about_login = self.is_registry(&reply.url) || self.authorization.is_none();
        if is_about_login && matches!(reply.status.as_u16(), 401 | 403) {
            what.extend(self.login_advice.iter().map(|advice| format!(": {advice}")));
        }
        let message = reply.error(Kind::Status, &what).message;
        reply.ok().map_err(|error| Error { message, ..error })
    }

    fn is_registry(&self, url: &Url) -> bool {
        url.origin() == self.base.origin()
    }

    /// As with docker, a registry on this machine may speak plain HTTP.
    fn send_by_either_scheme(&mut self, make: impl Fn(&Url) -> Request) -> http::Result<Reply> {
        let mut reply = self.send(make(&self.base));
        // A server that wants TLS hangs up on plain HTTP, or answers 400.
        let wants_tls = reply.as_ref().map_or_else(
            |error| error.kind == Kind::Connect,
            |reply| reply.status == StatusCode::BAD_REQUEST,
        );
        if wants_tls && !self.has_answered && self.base.scheme() == "http" {
            let plain = self.base.clone();
            let _ = self.base.set_scheme("https");
            reply = self.send(make(&self.base));
            if reply.is_err() {
                self.base = plain;
            }
        }
        self.has_answered |= reply.is_ok();
        reply
    }

    /// Registries keep their blobs on other hosts. A redirect there drops the authorization.
    fn send(&self, mut request: Request) -> http::Result<Reply> {
        if let Some(value) = self.authorization.as_ref().filter(|_| self.is_registry(&request.url))
        {
            request = request.header("Authorization", value);
        }
        http::follow(&request, |request| self.exchange(request))
    }

    /// One exchange with the registry, or with another server that it has named.
    fn exchange(&self, request: &Request) -> http::Result<Reply> {
        let url = &request.url;
        let is_allowed = self.is_registry(url)
            || self.reference.is_token_service(url)
            || match self.within {
                Some(sources) => sources.iter().any(|source| source.covers(url)),
                None => url.scheme() == "https" || is_loopback(url) && is_loopback(&self.base),
            };
        if !is_allowed {
            return self.exchange_if_public(request);
        }
        if is_loopback(url) && http::is_proxied(url) {
            // A proxy has another loopback, and could read a password that is sent in plain HTTP.
            return self.client.send_to(&http::resolve(url, request.timeout)?, request);
        }
        self.client.send(request)
    }

    /// For a host that nobody vouched for: HTTPS on a public address, or nothing.
    fn exchange_if_public(&self, request: &Request) -> http::Result<Reply> {
        let url = &request.url;
        let refuse = |cause: &str| {
            let origin = url.origin().ascii_serialization();
            let can_be_listed = self.within.is_some() && origin.parse::<Source>().is_ok();
            let advice = format!("; to let the registry use it, add {origin:?} to `sources`");
            let advice = if can_be_listed { advice.as_str() } else { "" };
            Err(Error::about(url, Kind::Settings, &format!("{cause}{advice}")))
        };
        if url.scheme() != "https" {
            return refuse("is not a public HTTPS server");
        }
        match (http::resolve(url, request.timeout), http::is_proxied(url)) {
            (Ok(found), _) if !found.iter().all(|address| is_public(address.ip())) => {
                refuse("is not a public HTTPS server")
            }
            (Ok(_), true) => self.client.send(request),
            (Ok(found), false) => self.client.send_to(&found, request),
            (Err(_), true) => refuse("has an address only for the proxy, and that may be private"),
            (Err(error), false) => Err(error),
        }
    }
}

fn signature_tag(component: Digest) -> String {
    format!("sha256-{component}.minisig")
}
