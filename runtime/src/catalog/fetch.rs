//! Gets a component from a file, a web server or a registry, and verifies it before any other use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use minisign::PublicKey;
use url::Url;

use super::registry::Repository;
use super::retry::retried;
use super::{Component, signature};
use crate::files;
use crate::http::{self, Client, Error, Kind, Method, Reply, Request, StatusCode};
use crate::model::Digest;
use crate::paths::Paths;
use crate::policy::{Grant, Limit, Source};

const TIMEOUT: Duration = Duration::from_secs(300);
const KEPT_FILES: usize = 512;
const KEPT_BYTES: u64 = 1 << 30;

pub struct Wanted<'a> {
    pub source: &'a Source,
    pub sha256: Option<Digest>,
    /// If there are any, one of them must have signed it.
    pub keys: &'a [PublicKey],
    /// Absent, it is looked for beside the component.
    pub signature: Option<&'a str>,
    /// For a template's component: the only places that a redirect may lead to.
    pub within: Option<&'a [Source]>,
}

pub struct Fetcher<'a> {
    paths: &'a Paths,
    client: Client,
}

/// Checks size, digest and signature, in that order. Returns the component and its signer.
pub fn verify(
    bytes: Vec<u8>,
    sha256: Option<Digest>,
    keys: &[PublicKey],
    signature: Option<&str>,
    grant: &Grant,
) -> Result<(Component, Option<String>)> {
    ensure!(bytes.len() as u64 <= grant.limits.component_size, too_large(grant));
    if let Some(pinned) = sha256 {
        check_pin(Digest::of(&bytes), pinned)?;
    }
    let signer = match (keys, signature) {
        ([], _) => None,
        (_, None) => {
            bail!("the component is unsigned, and must be signed; use `heatshield hook sign`")
        }
        (_, Some(signature)) => Some(signature::verify(&bytes, signature, keys)?),
    };
    Ok((Component::new(bytes).context("the hook is unusable")?, signer))
}

pub(super) fn check_pin(found: Digest, pinned: Digest) -> Result<()> {
    ensure!(
        found == pinned,
        "the component's sha256 is {found}, not the pinned {pinned}; if it changed on purpose, \
         change the pin"
    );
    Ok(())
}

fn too_large(grant: &Grant) -> String {
    grant.breach(Limit::ComponentSize)
}

impl<'a> Fetcher<'a> {
    pub fn new(paths: &'a Paths, client: &Client) -> Self {
        Self { paths, client: client.clone() }
    }

    pub fn load(&self, wanted: &Wanted<'_>, grant: &Grant) -> Result<(Component, Option<String>)> {
        let (component, signer, _) = self.load_with_signature(wanted, grant)?;
        Ok((component, signer))
    }

    pub fn load_with_signature(
        &self,
        wanted: &Wanted<'_>,
        grant: &Grant,
    ) -> Result<(Component, Option<String>, Option<String>)> {
        let check = |(bytes, signature): (Vec<u8>, Option<String>)| {
            let signature = wanted.signature.map(String::from).or(signature);
            let verified = verify(bytes, wanted.sha256, wanted.keys, signature.as_deref(), grant);
            verified.map(|(component, signer)| (component, signer, signature))
        };
        let loaded = match (wanted.source, wanted.sha256) {
            (Source::File(path), _) => read(&path.resolve(self.paths), grant).and_then(check),
            // The cache is checked like any source, so damage to it only costs a download.
            (_, Some(digest)) => read(&self.cached(digest), grant).and_then(check).or_else(|_| {
                let loaded = check(self.download(wanted, digest, grant)?)?;
                self.keep(&loaded.0, loaded.2.as_deref())?;
                Ok(loaded)
            }),
            _ => Err(anyhow!("a component from a URL needs its sha256")),
        };
        loaded.with_context(|| format!("failed to load {}", wanted.source))
    }

    fn cached(&self, digest: Digest) -> PathBuf {
        self.paths.state("components").join(format!("{digest}.wasm"))
    }

    fn keep(&self, component: &Component, signature: Option<&str>) -> Result<()> {
        let (dir, file) = (self.paths.state("components"), self.cached(component.digest));
        files::create_dir(&dir, 0o700)?;
        files::write(&file, &component.bytes, 0o600)?;
        if let Some(signature) = signature {
            files::write(&file.with_added_extension("minisig"), signature, 0o600)?;
        }
        files::keep_newest(&dir, KEPT_FILES, KEPT_BYTES)
    }

    fn download(
        &self,
        wanted: &Wanted<'_>,
        digest: Digest,
        grant: &Grant,
    ) -> Result<(Vec<u8>, Option<String>)> {
        let needs_signature = !wanted.keys.is_empty() && wanted.signature.is_none();
        let limit = grant.limits.component_size;
        let fetch = || -> Result<(Vec<u8>, Result<Vec<u8>>)> {
            let not_needed = || Ok(Vec::new());
            match wanted.source {
                Source::Registry(url) => {
                    let mut repository = Repository::new(&self.client, url, wanted.within)?;
                    let bytes = repository.component(digest, limit)?;
                    Ok((
                        bytes,
                        if needs_signature { repository.signature(digest) } else { not_needed() },
                    ))
                }
                Source::Web(url) => {
                    let allowed = |next: &Url| match wanted.within {
                        Some(sources) => sources.iter().any(|source| source.covers(next)),
                        None => next.scheme() == "https" || next.origin() == url.origin(),
                    };
                    let get = |url: Url, limit| {
                        retried(|| Ok(self.get(request(url.clone(), limit), allowed)?.ok()?.body))
                    };
                    let mut beside = url.clone();
                    beside.set_path(&format!("{}.minisig", url.path()));
                    let bytes = get(url.clone(), limit)?;
                    Ok((
                        bytes,
                        if needs_signature { get(beside, signature::LIMIT) } else { not_needed() },
                    ))
                }
                other => bail!("{other} is not a place to fetch from"),
            }
        };
        let cause = |error: &anyhow::Error| error.downcast_ref::<Error>().cloned();
        match fetch() {
            Err(error) if cause(&error).is_some_and(|cause| cause.kind == Kind::TooLarge) => {
                bail!(too_large(grant))
            }
            Ok((bytes, Err(error)))
                if cause(&error).and_then(|cause| cause.status) == Some(StatusCode::NOT_FOUND) =>
            {
                Ok((bytes, None))
            }
            fetched => {
                let (bytes, signature) = fetched?;
                Ok((bytes, Some(String::from_utf8(signature?)?).filter(|text| !text.is_empty())))
            }
        }
    }

    /// A GET that goes, and is redirected, only where `allowed` agrees.
    fn get(&self, request: Request, allowed: impl Fn(&Url) -> bool) -> http::Result<Reply> {
        http::follow(&request, |request| match allowed(&request.url) {
            true => self.client.send(request),
            false => Err(Error::about(
                &request.url,
                Kind::Settings,
                "is not a place that hooks may be fetched from",
            )),
        })
    }
}

pub(super) fn request(url: Url, size_limit: u64) -> Request {
    Request { size_limit, ..Request::new(Method::GET, url).timeout(TIMEOUT) }
}

/// A component file, and the signature beside it if there is one.
fn read(file: &Path, grant: &Grant) -> Result<(Vec<u8>, Option<String>)> {
    let limit = grant.limits.component_size;
    ensure!(file.metadata()?.len() <= limit, too_large(grant));
    let signature = file.with_added_extension("minisig");
    let signature = signature.exists().then(|| files::read_text(&signature)).transpose()?;
    Ok((files::read(file, limit)?, signature))
}
