//! What `docker login` stored: in `config.json`, or with the credential helper that it names.
//!
//! No error here repeats the file or what a helper printed, since either may hold a password.

use std::io::{ErrorKind, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::reference::{HUB, canonical_host};
use crate::trust::{self, Writers};
use crate::{files, paths};

/// A helper may ask a person to unlock their keys.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
const HELPER_HAS_NONE: &str = "credentials not found";
/// The name under which docker stores Docker Hub's login.
const HUB_KEY: &str = "https://index.docker.io/v1/";

/// It has no `Debug`, so that it cannot be printed by accident.
#[derive(PartialEq)]
pub enum Login {
    /// `USER:PASSWORD`
    Password(Vec<u8>),
    /// An OAuth refresh token, for the token service.
    IdentityToken(String),
    /// A bearer token, for the registry itself.
    RegistryToken(String),
}

pub struct Logins {
    pub file: PathBuf,
    config: Value,
}

impl Logins {
    pub fn read() -> Result<Self> {
        let dir =
            paths::from_env("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
        let dir = dir.context("found no home directory with logins; set DOCKER_CONFIG")?;
        let file = dir.join("config.json");
        if !file.exists() {
            return Ok(Self { file, config: Value::Null });
        }
        // The file names programs to run. The caller chose the directory, and so trusts its owner.
        let owner = Vec::from_iter(dir.metadata().map(|found| found.uid()));
        let text = files::text_of(trust::open(&file, Writers::Operator(&owner))?, &file)?;
        let config = match text.trim() {
            "" => Value::Null,
            _ => serde_json::from_str(&text)
                .with_context(|| format!("{} is not JSON", file.display()))?,
        };
        Ok(Self { file, config })
    }

    /// The login for a host, as [`canonical_host`] spells it.
    pub fn find(&self, host: &str) -> Result<Option<Login>> {
        let helper = self.entry("credHelpers", host).unwrap_or(&self.config["credsStore"]);
        let from_helper = text(helper).map(|name| ask_helper(name, host, &self.file)).transpose();
        if let Ok(Some(Some(login))) = from_helper {
            return Ok(Some(login));
        }
        let stored =
            self.entry("auths", host).map(stored_login).transpose().with_context(|| {
                format!("the entry for {host} in {} is damaged; log in again", self.file.display())
            })?;
        match stored.flatten() {
            Some(login) => Ok(Some(login)),
            None => from_helper.map(Option::flatten),
        }
    }

    /// Older clients wrote keys such as `https://HOST/v1/`.
    fn entry(&self, section: &str, host: &str) -> Option<&Value> {
        let entries = self.config[section].as_object()?;
        let host_of = |key: &str| {
            let rest = key.trim().split_once("://").map_or(key.trim(), |(_, rest)| rest);
            canonical_host(rest.split('/').next().unwrap_or_default())
        };
        // Docker Desktop keeps other tokens under longer keys of Docker Hub's.
        let by_host = || entries.iter().filter(|(key, _)| host_of(key) == host);
        entries.get(key_for(host)).or_else(|| Some(by_host().min_by_key(|(key, _)| key.len())?.1))
    }
}

fn key_for(host: &str) -> &str {
    if host == HUB { HUB_KEY } else { host }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn password(user: &Value, secret: &Value) -> Option<Login> {
    Some(Login::Password(format!("{}:{}", text(user)?, text(secret)?).into()))
}

fn stored_login(entry: &Value) -> Result<Option<Login>> {
    if let Some(token) = text(&entry["registrytoken"]) {
        return Ok(Some(Login::RegistryToken(token.into())));
    }
    if let Some(token) = text(&entry["identitytoken"]) {
        return Ok(Some(Login::IdentityToken(token.into())));
    }
    let Some(encoded) = text(&entry["auth"]) else {
        return Ok(password(&entry["username"], &entry["password"]));
    };
    let pair = BASE64_STANDARD.decode(encoded.replace(char::is_whitespace, "")).ok();
    let pair = pair.filter(|pair| pair.contains(&b':'));
    Ok(Some(Login::Password(pair.context("`auth` is not USER:PASSWORD in base64")?)))
}

fn ask_helper(name: &str, host: &str, file: &Path) -> Result<Option<Login>> {
    let program = format!("docker-credential-{name}");
    ensure!(!name.contains('/'), "{} names a credential helper by a path", file.display());
    // A file and not a pipe, which an agent that the helper starts could hold open.
    let mut printed = files::input_from("")?;
    let mut command = Command::new(&program);
    command.arg("get").stdin(files::input_from(key_for(host))?);
    let child = match command.stdout(printed.try_clone()?).stderr(Stdio::null()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{} names the credential helper {program}, which is not on PATH", file.display())
        }
        started => started.with_context(|| format!("failed to start {program}"))?,
    };
    let status = wait(child).with_context(|| format!("{program} did not answer"))?;
    printed.rewind()?;
    let printed = files::text_of(printed, Path::new(&format!("the output of {program}")))?;
    if !status.success() {
        ensure!(
            printed.contains(HELPER_HAS_NONE),
            "{program} failed ({status}); to see why, run: echo {} | {program} get",
            key_for(host)
        );
        return Ok(None);
    }
    let answer: Value =
        serde_json::from_str(&printed).with_context(|| format!("{program} printed no JSON"))?;
    Ok(match text(&answer["Username"]) {
        Some("<token>") => text(&answer["Secret"]).map(|token| Login::IdentityToken(token.into())),
        _ => password(&answer["Username"], &answer["Secret"]),
    })
}

fn wait(mut child: Child) -> Result<ExitStatus> {
    let started = Instant::now();
    while started.elapsed() < HELPER_TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(10));
    }
    let _ = child.kill().and_then(|()| child.wait());
    bail!("it ran for more than {} s", HELPER_TIMEOUT.as_secs())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_is_found_under_any_spelling_of_its_host_and_no_other() {
        let entry = |user: &str| json!({"username": user, "password": "word"});
        let config = json!({"auths": {
            "https://index.docker.io/v1/access-token": entry("desktop"),
            "https://index.docker.io/v1/": entry("hub"),
            "https://Old.example:443/v1/": entry("old"),
            "ports.example:5000": entry("port"),
        }});
        let logins = Logins { file: PathBuf::new(), config };
        for (host, user) in [
            ("docker.io", Some("hub")),
            ("old.example", Some("old")),
            ("ports.example:5000", Some("port")),
            ("ports.example", None),
            ("sub.old.example", None),
            ("old.example.org", None),
        ] {
            let expected = user.map(|user| Login::Password(format!("{user}:word").into()));
            assert!(logins.find(host).unwrap() == expected, "{host}");
        }
    }
}
