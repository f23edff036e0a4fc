use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use minisign::{SecretKey, SecretKeyBox};

use crate::catalog::{Component, signature};
use crate::{files, say};

/// Sign a component with a minisign key, writing FILE.minisig
///
/// `minisign -G` makes a key. Its password is asked for, or read from stdin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook sign motd.wasm --key lab.key")]
pub struct Args {
    /// The component
    file: PathBuf,

    /// The secret key [default: minisign's own, ~/.minisign/minisign.key]
    #[arg(short, long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let component = Component::new(files::read(&args.file, 1 << 30)?);
    let component = component.with_context(|| format!("{} is unusable", args.file.display()))?;
    let key = args.key.or_else(|| Some(std::env::home_dir()?.join(".minisign/minisign.key")));
    let key = key.context("name the secret key with --key")?;
    let key = read_key(&key)
        .with_context(|| format!("failed to open the secret key {}", key.display()))?;

    let comment = format!("sha256:{}", component.digest);
    let signed =
        minisign::sign(None, &key, &component.bytes[..], Some(&comment), None)?.into_string();
    let output = args.file.with_added_extension("minisig");
    files::write(&output, &signed, 0o644)?;
    say!("Wrote {}\n  sha256  {}", output.display(), component.digest);
    say!("  signer  {}", signature::claimed_signer(&signed)?);
    Ok(())
}

fn read_key(file: &Path) -> Result<SecretKey> {
    let text = files::read_text(file)?;
    let encoded = signature::key_line(&text);
    let key = SecretKey::from_bytes(&BASE64_STANDARD.decode(encoded)?)?;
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
