use std::path::{self, PathBuf};

use anyhow::{Context, Result};

use crate::catalog::{Fetcher, Hook, PinsManifest, Reference, Wanted, signature};
use crate::deploy::{Logged, Runner, Setup};
use crate::model::{Digest, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Provider, Source};
use crate::{files, say};

/// Fetch, verify and compile a component, and put it on the hook path
///
/// It gets no grant: `hook enable` gives one. A private registry gets what `docker login` stored.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook install motd.wasm --key lab.pub")]
pub struct Args {
    /// A file, https://… or oci://…
    source: String,

    /// The group that it serves [default: the name in its manifest, or else its file's]
    #[arg(long)]
    group: Option<Group>,

    /// Its digest, or that of its manifest in a registry; a URL needs one
    #[arg(long, value_name = "HEX")]
    sha256: Option<Digest>,

    /// A minisign public key that must have signed it; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
}

pub fn run(paths: &Paths, args: Args) -> Result<()> {
    let mut setup = Setup::load(paths)?;
    let source: Source = match args.source.contains("://") {
        true => args.source.parse()?,
        false => path::absolute(&args.source)?.to_string_lossy().parse()?,
    };
    // A named group's table may raise the limits on size and compiling.
    let limited_as = args.group.clone().map_or("GROUP".parse(), Ok)?;
    setup.policy.suppose_enabled(&limited_as);
    let rules = setup.policy.table(&limited_as)?.unwrap_or_default();
    let grant = Grant::new(&limited_as, &rules, paths);
    let keys = signature::read_keys(args.keys)?;
    let in_reference = match &source {
        Source::Registry(url) => Reference::parse(url)?.manifest,
        _ => None,
    };
    let load = |sha256: Option<Digest>| {
        let wanted = Wanted { source: &source, sha256, keys: &keys, signature: None, within: None };
        Fetcher::new(paths, &setup.client).load_with_signature(&wanted, &grant)
    };
    // A manifest holds the digest of its component, so its own pins that just as well.
    let (component, signer, signature) =
        load(args.sha256.or(in_reference)).or_else(|error| match error.downcast_ref() {
            Some(PinsManifest { component }) => load(Some(*component)),
            None => Err(error),
        })?;

    let name = match component.manifest.name.as_str() {
        "" => name_in(&source),
        name => name.into(),
    };
    let group: Group = args
        .group
        .map_or_else(|| name.parse(), Ok)
        .context("neither its manifest nor its name gives a group; add --group")?;
    anyhow::ensure!(
        !group.is_wasm(),
        "templates bring the hooks of the group wasm; choose another with --group"
    );
    let provider = Provider::Component(source);
    let hook = Hook { signer, ..Hook::new(&limited_as, Some(&rules), provider, component, paths) };
    Runner::new(&setup).compile(&hook, &mut Logged)?;

    let file = installed_file(paths, &group);
    files::create_dir(&paths.installed_hooks(), 0o755)?;
    let beside = file.with_added_extension("minisig");
    signature.map_or_else(|| files::remove(&beside), |text| files::write(&beside, text, 0o644))?;
    files::write(&file, &hook.component.bytes, 0o644)?;
    say!("Installed {}\n  sha256  {}", file.display(), hook.component.digest);
    say!("  signer  {}", hook.signer.as_deref().unwrap_or("not checked"));
    say!("To grant what it asks for: heatshield hook enable {group}");
    Ok(())
}

pub(super) fn installed_file(paths: &Paths, group: &Group) -> PathBuf {
    paths.installed_hooks().join(format!("{group}.wasm"))
}

/// The name of a file without `.wasm`, or the last part of a repository's.
fn name_in(source: &Source) -> String {
    let text = source.to_string();
    let last = text.rsplit('/').next().unwrap_or_default();
    last.split([':', '@']).next().unwrap_or_default().trim_end_matches(".wasm").into()
}
