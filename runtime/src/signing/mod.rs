//! Signed deployments: the check that `signed_by` asks for, and what `heatshield sign` writes.
//!
//! A signature is minisign's. The message that it signs is one line, the [`Record`], and that line
//! is its trusted comment too. So the record travels with the signature, and a refusal can say which
//! part of the deployment differs. No component is such a line, so neither kind of signature can
//! pass for the other.

mod config;
mod inputs;
mod keys;
mod record;

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use minisign::SecretKey;
use serde_json::Value;

pub use config::SignedConfig;
pub use keys::Key;
pub use record::Record;

use crate::catalog::signature;
use crate::files;
use crate::model::Deployment;
use crate::paths::Paths;
use crate::policy::Policy;

/// The key that signed a deployment.
pub struct Signer {
    id: String,
    file: PathBuf,
}

/// The text of a `.minisig` file.
pub fn sign(record: &Record, key: &SecretKey) -> Result<String> {
    let line = record.to_line()?;
    let title = "a deployment signed by heatshield";
    Ok(minisign::sign(None, key, message(&line).as_bytes(), Some(&line), Some(title))?.into())
}

/// An error if policy wants a signature that the deployment lacks, and `None` if it wants none.
pub fn check(deployment: &Deployment, policy: &Policy, paths: &Paths) -> Result<Option<Signer>> {
    let files = policy.signed_by(&deployment.kind, paths)?;
    if files.is_empty() {
        return Ok(None);
    }
    let signer = verify(deployment, &files, policy, paths);
    let group = deployment.group();
    signer.map(Some).with_context(|| format!("the group {group} takes only signed deployments"))
}

fn verify(
    deployment: &Deployment,
    files: &[PathBuf],
    policy: &Policy,
    paths: &Paths,
) -> Result<Signer> {
    let signature = signature::parse(signature_text(deployment)?).map_err(|_| {
        anyhow!(
            "`options.signature` is not the four lines of a .minisig file; pass it with get_file, \
             or in a `|` block, which keeps its line breaks"
        )
    })?;
    let id = signature::key_id(signature.keynum());
    let (file, key) = keys::find(&id, files, policy)?;
    let line = signature.trusted_comment();
    ensure!(
        Record::is_one(line),
        "the signature is for a hook or another file, not for a deployment; make one with \
         `heatshield sign`"
    );
    ensure!(
        signature::matches(message(line).as_bytes(), &signature, &key),
        "the signature by {id} does not match its own text; copy the .minisig file unchanged"
    );
    let record = Record::from_line(line)?;
    record.check_expiry(SystemTime::now())?;
    record.check_server(own_id(paths).as_deref().or(deployment.input("deploy_server_id")))?;
    record.check_content(deployment)?;
    Ok(Signer { id, file })
}

fn signature_text(deployment: &Deployment) -> Result<&str> {
    let text = match &deployment.document["options"][Deployment::SIGNATURE] {
        Value::Null => "",
        given => given.as_str().context("`options.signature` must be a .minisig file's text")?,
    };
    ensure!(
        !text.trim().is_empty(),
        "this one is unsigned. Run `heatshield sign FILE --key KEY --group {}`, and pass the text \
         of FILE.minisig in the config's `options.signature`",
        deployment.group()
    );
    let limit = signature::LIMIT;
    ensure!(text.len() as u64 <= limit, "the signature is over the limit of {limit} bytes");
    Ok(text)
}

/// A line in a file, so that `minisign -V` can be given the same.
fn message(line: &str) -> String {
    format!("{line}\n")
}

/// A sender can forge `deploy_server_id`, so the machine's own word comes first. Other data sources
/// note ids such as `i-0000002a`, which Heat never uses.
fn own_id(paths: &Paths) -> Option<String> {
    let id = files::read_text(&paths.instance_id()).ok()?.trim().to_owned();
    uuid::Uuid::try_parse(&id).is_ok().then_some(id)
}

impl Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.file.display())
    }
}
