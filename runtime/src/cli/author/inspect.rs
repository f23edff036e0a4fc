use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::hot;
use super::interface::{Interface, Kind};
use super::subject::Subject;
use crate::catalog::signature;
use crate::cli::table;
use crate::model::declared::{Input, Output};
use crate::model::{Digest, Manifest};
use crate::text::{inert, rounded_size};
use crate::{files, say};

/// Show a component's interface version, manifest, inputs, outputs, size, digest and signer
///
/// Runs and compiles nothing. Exits 2 if it is no hook for this heatshield.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook inspect greet.wasm --key lab.pub")]
pub struct Args {
    /// A component, a hook's directory, or builtin:NAME
    #[arg(default_value = ".")]
    component: PathBuf,

    /// Require that COMPONENT.minisig is a signature by this minisign public key
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,

    /// Print {kind, interface, manifest, imports, exports, size, sha256, signer, verified}
    #[arg(long)]
    json: bool,

    /// Print only a HOT template that deploys the hook
    #[arg(long, conflicts_with = "json")]
    template: bool,
}

#[derive(Serialize)]
struct Facts<'a> {
    kind: Option<Kind>,
    interface: Option<&'a str>,
    manifest: &'a Manifest,
    imports: &'a [String],
    exports: &'a [String],
    size: u64,
    sha256: Digest,
    signer: Option<String>,
    /// Whether the signer is proven, not merely claimed.
    verified: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let subject = Subject::find(&args.component)?;
    let interface = Interface::of(&subject.component.bytes)?;
    let facts = Facts {
        kind: interface.kind(),
        interface: interface.version(),
        manifest: &subject.component.manifest,
        imports: &interface.imports,
        exports: &interface.exports,
        size: subject.component.bytes.len() as u64,
        sha256: subject.component.digest,
        signer: signer(&subject, &args.keys)?,
        verified: !args.keys.is_empty(),
    };
    let template = hot::template(&subject.name(), facts.manifest);
    if args.json {
        table::print_json(&facts)?;
    } else if args.template {
        say!("{}", template.trim_end());
    } else {
        facts.print(&interface)?;
        if !facts.manifest.inputs.0.is_empty() || !facts.manifest.outputs.is_empty() {
            say!("\nA template that deploys it:\n\n{}", template.trim_end());
        }
    }
    interface.check()?;
    Ok(ExitCode::SUCCESS)
}

fn signer(subject: &Subject, keys: &[PathBuf]) -> Result<Option<String>> {
    let Some(file) = subject.signature_file() else {
        ensure!(keys.is_empty(), "the component is unsigned: there is no .minisig file beside it");
        return Ok(None);
    };
    let text = files::read_text(&file)?;
    let signer = match signature::read_keys(keys.to_vec())?.as_slice() {
        [] => signature::claimed_signer(&text),
        keys => signature::verify(&subject.component.bytes, &text, keys),
    };
    signer.map(Some).with_context(|| format!("bad signature {}", file.display()))
}

impl Facts<'_> {
    fn print(&self, interface: &Interface) -> Result<()> {
        row("interface", interface.describe());
        row("size", [format!("{} ({} bytes)", rounded_size(self.size), self.size)]);
        row("sha256", [self.sha256.to_string()]);
        let proof = if self.verified { "verified" } else { "unverified; check it with --key" };
        row("signer", self.signer.iter().map(|signer| format!("{signer} ({proof})")));

        let unset = serde_json::to_value(Manifest::default())?;
        let manifest = serde_json::to_value(self.manifest)?;
        let members = manifest.as_object().into_iter().flatten();
        let members = members.filter(|(key, _)| !["inputs", "outputs"].contains(&key.as_str()));
        let line = |(key, value): (&String, &Value)| format!("{key} = {value}");
        row("manifest", members.filter(|(key, value)| unset[key] != **value).map(line));
        row("inputs", self.manifest.inputs.0.iter().map(input_line));
        row("outputs", self.manifest.outputs.iter().map(output_line));
        row("imports", self.imports.iter().cloned());
        row("exports", self.exports.iter().cloned());
        Ok(())
    }
}

fn input_line((name, input): (&String, &Input)) -> String {
    let need = match &input.default {
        Some(default) => format!("default {default}"),
        None if input.is_required() => "required".into(),
        None => "optional".into(),
    };
    with_description(format!("{name} ({}, {need})", input.kind), &input.description)
}

fn output_line((name, output): (&String, &Output)) -> String {
    with_description(format!("{name} ({})", output.kind), &output.description)
}

fn with_description(line: String, description: &str) -> String {
    match Vec::from_iter(description.split_whitespace()).join(" ").as_str() {
        "" => line,
        description => format!("{line}: {description}"),
    }
}

fn row(label: &str, lines: impl IntoIterator<Item = String>) {
    let mut lines = lines.into_iter();
    say!("{label:10} {}", inert(lines.next().as_deref().unwrap_or("none")));
    lines.for_each(|line| say!("{:10} {}", "", inert(&line)));
}
