//! `oci://HOST/NAME:TAG`, and the names under which Docker Hub is known.

use anyhow::{Context, Result};
use regex_lite::Regex;
use url::{Position, Url};

use crate::capability::http::is_loopback;
use crate::model::Digest;

pub(super) const HUB: &str = "docker.io";
const HUB_REGISTRY: &str = "registry-1.docker.io";
const HUB_TOKEN_SERVICE: &str = "https://auth.docker.io";

pub struct Reference {
    /// As [`canonical_host`] spells it.
    pub(super) host: String,
    /// With any port 443, which is no default for plain HTTP.
    as_written: String,
    pub(super) name: String,
    pub(super) tag: String,
    /// The digest after `@`, which is a manifest's and wins over the tag.
    pub manifest: Option<Digest>,
}

/// One spelling for each registry: a host, with its port unless that is the default.
pub(super) fn canonical_host(host: &str) -> String {
    let host = host.to_lowercase();
    match host.strip_suffix(":443").unwrap_or(&host) {
        "index.docker.io" | HUB_REGISTRY => HUB.into(),
        other => other.into(),
    }
}

impl Reference {
    pub fn parse(url: &Url) -> Result<Self> {
        let form = Regex::new(
            r"^/([a-z0-9][a-z0-9._/-]*)(?::([\w][\w.-]*))?(?:@(sha256:[0-9a-f]{64}))?$",
        )?;
        let parts = form.captures(url.path());
        let parts = parts
            .context("an OCI source looks like oci://HOST/NAME:TAG, with NAME in lower case")?;
        let as_written = url[Position::BeforeHost..Position::AfterPort].to_owned();
        let host = canonical_host(&as_written);
        let namespace = if host == HUB && !parts[1].contains('/') { "library/" } else { "" };
        Ok(Self {
            name: format!("{namespace}{}", &parts[1]),
            host,
            as_written,
            tag: parts.get(2).map_or("latest", |tag| tag.as_str()).into(),
            manifest: parts.get(3).map(|digest| digest.as_str().parse()).transpose()?,
        })
    }

    /// The repository's URL. On this machine, plain HTTP is tried first.
    pub(super) fn api(&self) -> Result<Url> {
        let host = if self.host == HUB { HUB_REGISTRY } else { &self.host };
        let secure: Url = format!("https://{host}/v2/{}", self.name).parse()?;
        if !is_loopback(&secure) {
            return Ok(secure);
        }
        Ok(format!("http://{}/v2/{}", self.as_written, self.name).parse()?)
    }

    /// Whether `url` is on a server that is known to check this registry's logins.
    pub(super) fn is_token_service(&self, url: &Url) -> bool {
        self.host == HUB && url.origin().ascii_serialization() == HUB_TOKEN_SERVICE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(text: &str) -> Reference {
        Reference::parse(&text.parse().unwrap()).unwrap()
    }

    #[test]
    fn each_name_of_docker_hub_leads_to_its_registry() {
        for (source, api) in [
            ("oci://docker.io/lab/motd:1", "https://registry-1.docker.io/v2/lab/motd"),
            ("oci://Index.Docker.io:443/lab/motd", "https://registry-1.docker.io/v2/lab/motd"),
            ("oci://docker.io/motd:1", "https://registry-1.docker.io/v2/library/motd"),
            ("oci://docker.io.example/motd:1", "https://docker.io.example/v2/motd"),
            ("oci://localhost:5000/motd:1", "http://localhost:5000/v2/motd"),
            ("oci://localhost:443/motd:1", "http://localhost:443/v2/motd"),
        ] {
            assert_eq!(reference(source).api().unwrap().as_str(), api);
        }
    }

    #[test]
    fn docker_hubs_token_service_is_for_docker_hub_alone() {
        let is_service =
            |source: &str, url: &str| reference(source).is_token_service(&url.parse().unwrap());
        assert!(is_service("oci://docker.io/lab/motd", "https://auth.docker.io/token"));
        assert!(!is_service("oci://docker.io/lab/motd", "http://auth.docker.io/token"));
        assert!(!is_service("oci://registry.example/motd", "https://auth.docker.io/token"));
    }
}
