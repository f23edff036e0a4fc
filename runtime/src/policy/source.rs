//! Where a group's hook comes from: as policy names it, and as it was found.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use url::Url;

use super::{PolicyPath, Rules};
use crate::capability::http::is_loopback;
use crate::model::Exec;

/// Where a group's component comes from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    Builtin(String),
    /// The group's executable on the hook path, through the shim.
    Native,
    File(PolicyPath),
    Web(Url),
    Registry(Url),
}

impl Source {
    pub fn url(&self) -> Option<&Url> {
        match self {
            Self::Web(url) | Self::Registry(url) => Some(url),
            _ => None,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.url().is_some()
    }

    /// Whether `url` is this one or lies below it, by whole path segments.
    pub fn covers(&self, url: &Url) -> bool {
        let Some(base) = self.url() else {
            return false;
        };
        let same_server =
            (base.scheme(), base.host(), base.port()) == (url.scheme(), url.host(), url.port());
        // A server may decode these into a way out of the prefix.
        let path = url.path().to_lowercase();
        let disguised = ["%2f", "%5c", "%2e", "%25", "..", "\\"].iter().any(|s| path.contains(s));
        let ends: &[char] = if base.scheme() == "oci" { &['/', ':', '@'] } else { &['/'] };
        let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
        same_server
            && !disguised
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(ends))
    }
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "native" {
            return Ok(Self::Native);
        }
        if let Some(name) = text.strip_prefix("builtin:") {
            return Ok(Self::Builtin(name.into()));
        }
        if !text.contains("://") {
            let path = PolicyPath::try_from(text.to_owned());
            return path.map(Self::File).context(
                "a source is \"builtin:NAME\", \"native\", an absolute path, https://… or oci://…",
            );
        }
        let url = Url::parse(text).context("the source is not a valid URL")?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        ensure!(url.has_host() && !has_login, "a source URL has a host and no user");
        match url.scheme() {
            "https" => Ok(Self::Web(url)),
            "http" if is_loopback(&url) => Ok(Self::Web(url)),
            "oci" => Ok(Self::Registry(url)),
            other => bail!("a source cannot use {other}://; use https:// or oci://"),
        }
    }
}

impl TryFrom<String> for Source {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Without a URL's query, which may be a signature.
impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::Native => f.write_str("native"),
            Self::File(path) => path.fmt(f),
            Self::Web(url) | Self::Registry(url) => f.write_str(&url[..url::Position::AfterPath]),
        }
    }
}

/// The hook that was found for a group.
#[derive(Clone, Debug, PartialEq)]
pub enum Provider {
    Builtin(String),
    /// An executable, run through the shim.
    Native(PathBuf),
    Component(Source),
    /// The group `wasm`, in which each template brings its own.
    Template,
}

impl Provider {
    /// The rules for this hook, given its group's table if it has one.
    pub fn rules(&self, table: Option<&Rules>) -> Rules {
        // Whoever installed a native hook opted in, so without a table it runs as it always did.
        let exec = if self.native_hook().is_some() { Exec::Host } else { Exec::None };
        table.cloned().unwrap_or(Rules { exec, ..Rules::default() })
    }

    /// Whether the component is someone's own, and not one inside this binary.
    pub fn is_authored(&self) -> bool {
        !matches!(self, Self::Builtin(_)) && self.native_hook().is_none()
    }

    pub fn native_hook(&self) -> Option<&Path> {
        match self {
            Self::Native(path) => Some(path),
            _ => None,
        }
    }
}

impl Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::Native(path) => write!(f, "native:{}", path.display()),
            Self::Component(source) => source.fmt(f),
            Self::Template => f.write_str("the template"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_whole_segments_of_one_server() {
        let covers =
            |base: &str, url: &str| base.parse::<Source>().unwrap().covers(&url.parse().unwrap());
        assert!(covers("https://h.example/a", "https://h.example:443/a/x.wasm?sig=1"));
        assert!(covers("oci://r.example/hooks/motd", "oci://r.example/hooks/motd:1.0"));
        for url in [
            "https://h.example/ab/x",
            "https://h.example/a/../x",
            "https://h.example/a/..%2fx",
            "https://h.example/a/..;/x",
            "https://h.example.evil.example/a/x",
            "https://h.example@evil.example/a/x",
            "https://h.example:8443/a/x",
            "http://h.example/a/x",
        ] {
            assert!(!covers("https://h.example/a", url), "{url}");
        }
    }
}
