use std::path::PathBuf;
use std::process::ExitCode;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::interface::Interface;
use super::subject::Subject;
use crate::catalog::{Artifact, Repository, signature};
use crate::cli::table;
use crate::deploy::Setup;
use crate::model::Digest;
use crate::paths::Paths;
use crate::policy::Source;
use crate::text::{inert, shell_quoted};
use crate::{files, say};

/// Upload a component to an OCI registry, with COMPONENT.minisig if there is one
///
/// It logs in with what `docker login` stored, in DOCKER_CONFIG or ~/.docker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    heatshield hook push motd.wasm oci://registry.example.org/hooks/motd:1.2")]
pub struct Args {
    /// A component, or a hook's directory
    component: PathBuf,

    /// oci://HOST/NAME:TAG
    target: String,

    /// Print {source, sha256, manifest, signer}
    #[arg(long)]
    json: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    // The argument is not repeated, since someone may have put a password in it.
    let form = "the target must look like oci://HOST/NAME:TAG; a login comes from `docker login`";
    let target: Source = args.target.trim().parse().ok().context(form)?;
    let Source::Registry(url) = &target else { bail!(form) };
    let subject = Subject::find(&args.component)?;
    let (component, file) = (&subject.component, subject.file.as_deref());
    let interface = Interface::of(&component.bytes)?;
    interface.check()?;
    let (signature, signer) = signature_of(&subject)?.unzip();

    // The file's time and not the clock's, so that pushing it again makes the same manifest.
    let created = file.and_then(|file| file.metadata().and_then(|found| found.modified()).ok());
    let name = file.and_then(|file| file.file_name()?.to_str()).unwrap_or("hook.wasm");
    let artifact = Artifact {
        component,
        signature: signature.as_deref(),
        file_name: name,
        created: created.unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH),
        imports: &interface.imports,
        exports: &interface.exports,
    };
    let client = Setup::under(paths, None).client;
    let pushed = Repository::new(&client, url, None).and_then(|mut it| it.push(&artifact));
    let manifest = pushed.with_context(|| format!("failed to push to {target}"))?;

    let (source, sha256) = (target.to_string(), component.digest);
    if args.json {
        let facts =
            json!({"source": source, "sha256": sha256, "manifest": manifest, "signer": signer});
        return table::print_json(&facts).map(|()| ExitCode::SUCCESS);
    }
    say!("Pushed {}\n  sha256    {sha256}\n  manifest  {manifest}", inert(&source));
    say!("  signer    {}", signer.as_deref().unwrap_or("none"));
    say!(
        "On a server: heatshield hook install {} --sha256 {sha256}",
        inert(&shell_quoted(&source))
    );
    Ok(ExitCode::SUCCESS)
}

/// The signature beside the component, and the key that it claims.
fn signature_of(subject: &Subject) -> Result<Option<(String, String)>> {
    let Some(file) = subject.signature_file() else { return Ok(None) };
    let read = || {
        let text = String::from_utf8(files::read(&file, signature::LIMIT)?)?;
        // Without the key, only the comment that `hook sign` writes can show that it is stale.
        let comment = signature::parse(&text)?.trusted_comment().to_owned();
        let signed = comment.strip_prefix("sha256:").and_then(|hex| hex.parse::<Digest>().ok());
        ensure!(
            signed.is_none_or(|digest| digest == subject.component.digest),
            "it is for another build; run `heatshield hook sign` again, or remove it"
        );
        let signer = signature::claimed_signer(&text)?;
        Ok((text, signer))
    };
    read().map(Some).with_context(|| format!("bad signature {}", file.display()))
}
