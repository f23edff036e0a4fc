use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::catalog::{Component, signature};
use crate::cli::secret_key;
use crate::{files, say};

/// Sign a component with a minisign key, writing FILE.minisig
///
/// `minisign -G` makes a key. Its password is asked for, or read from stdin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook sign motd.wasm --key lab.key")]
pub struct Args {
    /// The component
    file: PathBuf,

    #[command(flatten)]
    key: secret_key::Args,
}

pub fn run(args: Args) -> Result<()> {
    let component = Component::new(files::read(&args.file, 1 << 30)?);
    let component = component.with_context(|| format!("{} is unusable", args.file.display()))?;
    let key = args.key.open()?;

    let comment = format!("sha256:{}", component.digest);
    let signed =
        minisign::sign(None, &key, &component.bytes[..], Some(&comment), None)?.into_string();
    let output = args.file.with_added_extension("minisig");
    files::write(&output, &signed, 0o644)?;
    say!("Wrote {}\n  sha256  {}", output.display(), component.digest);
    say!("  signer  {}", signature::claimed_signer(&signed)?);
    Ok(())
}
