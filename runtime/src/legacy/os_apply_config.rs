use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use tracing::Level;

use crate::deploy::Setup;
use crate::paths::Paths;
use crate::policy::STOCK_TEMPLATES;
use crate::render::{self, Tree, key, metadata};
use crate::{log, refresh, say, text};

/// Merge the server's metadata, and fill templates from it or print one value
#[derive(Parser)]
#[command(name = "os-apply-config", version, infer_long_args = true, args_override_self = true)]
struct Args {
    /// The root of the templates [env: OS_CONFIG_APPLIER_TEMPLATES]
    #[arg(short, long, value_name = "DIR")]
    templates: Option<PathBuf>,

    /// The root to write under [default: /]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// JSON files to merge, later ones winning [env: OS_CONFIG_FILES]
    #[arg(short, long, value_name = "FILE", num_args = 0.., action = clap::ArgAction::Set)]
    metadata: Vec<String>,

    /// JSON files to merge beneath those [default: what cloud-init and cfn-init left]
    #[arg(long, value_name = "FILE", num_args = 0.., action = clap::ArgAction::Set)]
    fallback_metadata: Option<Vec<String>>,

    /// A JSON list of the files to merge [env: OS_CONFIG_FILES_PATH]
    #[arg(long, value_name = "FILE")]
    os_config_files: Option<PathBuf>,

    /// Render, but write nothing
    #[arg(short, long)]
    validate: bool,

    /// Render from this object of the metadata
    #[arg(short, long, value_name = "KEY")]
    subhash: Option<String>,

    /// Print the root of the templates
    #[arg(long)]
    print_templates: bool,

    /// Print this value, such as a.b.0
    #[arg(long)]
    key: Option<String>,

    /// What --key must be: default, int, username, netaddress, netdevice, dsn, swiftdevices or raw
    #[arg(long = "type", value_name = "TYPE", default_value = "default")]
    kind: String,

    /// Print this if --key is missing
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    key_default: Option<String>,

    /// Exit 0 if this value is true, 1 if it is false, and else 255
    #[arg(long, value_name = "KEY")]
    boolean_key: Option<String>,
}

pub fn main(paths: &Paths) -> Result<ExitCode> {
    let args = Args::parse();
    let templates = args.templates.clone().unwrap_or_else(|| paths.templates());
    if args.print_templates {
        say!("{}", templates.display());
        return Ok(ExitCode::SUCCESS);
    }
    log::start(Level::INFO);
    run(paths, &args, &templates).inspect_err(|error| record(paths, &format!("{error:#}")))
}

fn run(paths: &Paths, args: &Args, templates: &Path) -> Result<ExitCode> {
    let named = |files: &[String]| files.iter().map(PathBuf::from).collect();
    let fallbacks = args.fallback_metadata.as_deref();
    let fallbacks = fallbacks.map_or_else(|| metadata::fallbacks(paths), named);
    let sources = match args.metadata.is_empty() {
        true => metadata::collected(paths, args.os_config_files.as_deref())?,
        false => named(&args.metadata),
    };
    let documents =
        metadata::documents([fallbacks, sources].concat()).collect::<Result<Vec<_>>>()?;
    let collected = metadata::with_data(paths, &documents);
    let metadata = Tree::merged(documents.into_iter().map(|(_, data)| data));

    match (given(&args.key), given(&args.boolean_key)) {
        (Some(name), ignored) => {
            if ignored.is_some() {
                tracing::warn!("--boolean-key ignored, because --key is given");
            }
            say!("{}", value(&metadata, name, args)?);
        }
        (None, Some(name)) => {
            let truth =
                key::find(&metadata, name).and_then(|value| value.as_str().parse::<bool>().ok());
            return Ok(truth.map_or(255, |truth| u8::from(!truth)).into());
        }
        (None, None) => apply(paths, args, templates, &metadata, &collected)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}

fn value(metadata: &Tree, name: &str, args: &Args) -> Result<String> {
    let Some(value) = key::find(metadata, name) else {
        let missing = || format!("key {name} does not exist in the metadata");
        return args.key_default.clone().with_context(missing);
    };
    let kind = &args.kind;
    match key::is_of_type(&value, kind) {
        Some(true) => Ok(value.text()),
        // The value may well be a password.
        Some(false) => bail!("cannot interpret value of {name} as type {kind}; `raw` takes any"),
        None => bail!("unknown type {kind}; there are {}", Vec::from_iter(key::types()).join(", ")),
    }
}

fn apply(
    paths: &Paths,
    args: &Args,
    templates: &Path,
    metadata: &Tree,
    collected: &[metadata::Collected],
) -> Result<()> {
    let metadata = match given(&args.subhash) {
        Some(name) => (name.split('.').try_fold(metadata, |value, part| value.get(part)))
            .filter(|value| value.is_object())
            .with_context(|| format!("key {name} does not correspond to a hash in the metadata"))?,
        None => metadata,
    };
    let root = args.output.as_deref().unwrap_or(paths.root());
    let is_live = root.canonicalize().ok() == paths.root().canonicalize().ok();
    let held = is_live.then(|| refresh::check_heats_data(&Setup::unattended(paths), collected));
    let held = held.and_then(Result::err).inspect(|cause| tracing::warn!("{cause}"));
    let wanted = |template: &Path| held.is_none() || !refresh::is_own_template(template);
    let outputs = render::tree(templates, metadata, wanted)?;
    let [settings, list] = STOCK_TEMPLATES.map(Path::new);

    for mut output in outputs.into_iter().filter(|_| !args.validate) {
        // Rendered as text, any value could set the `command` that root runs.
        if is_live && output.relative == settings {
            refresh::adopt_settings(&Setup::unattended(paths), metadata);
            continue;
        }
        if output.relative == settings || output.relative == list {
            output.keep_private();
        }
        note(paths, &output.write(root)?);
    }
    note(paths, "success");
    Ok(())
}

fn note(paths: &Paths, line: &str) {
    tracing::info!("{line}");
    record(paths, line);
}

/// Appends to the log file, where that is possible.
fn record(paths: &Paths, line: &str) {
    let file =
        File::options().append(true).create(true).open(paths.at("/var/log/os-apply-config.log"));
    let now = log::now();
    let _ = file.and_then(|mut file| writeln!(file, "{now} {}", text::indented(line, "    ")));
}
