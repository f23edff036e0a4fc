//! The key of `sign` and `hook sign`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use minisign::{SecretKey, SecretKeyBox};

use crate::catalog::signature;
use crate::files;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The secret key [default: minisign's own, ~/.minisign/minisign.key]
    #[arg(short, long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Args {
    pub fn open(self) -> Result<SecretKey> {
        let file = self.key.or_else(|| Some(std::env::home_dir()?.join(".minisign/minisign.key")));
        let file = file.context("name the secret key with --key")?;
        read(&file).with_context(|| format!("failed to open the secret key {}", file.display()))
    }
}

fn read(file: &Path) -> Result<SecretKey> {
    let text = files::read_text(file)?;
    let encoded = signature::key_line(&text);
    let key = BASE64_STANDARD.decode(encoded).ok().and_then(|it| SecretKey::from_bytes(&it).ok());
    let key = key.context("it is not a secret key, as `minisign -G -s FILE` writes one")?;
    if !key.is_encrypted() {
        return Ok(key);
    }
    // Given none, the library asks on the terminal.
    let password = match io::stdin().is_terminal() {
        true => None,
        false => Some(io::stdin().lines().next().transpose()?.unwrap_or_default()),
    };
    let boxed = SecretKeyBox::from_string(&format!("untrusted comment:\n{encoded}\n"))?;
    Ok(boxed.into_secret_key(password)?)
}
