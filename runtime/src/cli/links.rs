use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::catalog::{builtin, is_this_binary};
use crate::paths::Paths;
use crate::{files, legacy, say};

/// Write the Python agent's program names as links to this binary
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield links /usr/local/bin")]
pub struct Args {
    /// Where to write them
    dir: PathBuf,

    /// Also write hooks/GROUP, for the Python 55-heat-config to call
    #[arg(long, value_name = "GROUP")]
    hook: Vec<String>,

    /// Replace other programs that have these names
    #[arg(long)]
    force: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let mut links: Vec<PathBuf> = legacy::names().iter().map(|name| args.dir.join(name)).collect();
    for group in &args.hook {
        ensure!(
            builtin::groups().any(|known| known == group),
            "there is no built-in hook {group:?}; there are {}",
            Vec::from_iter(builtin::groups()).join(", ")
        );
        links.push(args.dir.join("hooks").join(group));
    }
    for link in &links {
        ensure!(
            args.force || !link.exists() || is_this_binary(link),
            "{} is another program, so no link was written; --force replaces it",
            link.display()
        );
    }
    let binary = std::env::current_exe()?;
    for link in &links {
        write(paths, link, &binary)
            .with_context(|| format!("failed to link {}", link.display()))?;
        say!("{}", link.display());
    }
    Ok(ExitCode::SUCCESS)
}

fn write(paths: &Paths, link: &Path, binary: &Path) -> Result<()> {
    let link = path::absolute(link)?;
    let dir = link.parent().unwrap_or(&link);
    files::create_dir(dir, 0o755)?;
    let dir = dir.canonicalize()?;
    // Within an image that is being built, the link must hold wherever the image is mounted.
    let root = paths.root().canonicalize().ok().filter(|_| !paths.is_system());
    let within = |root: PathBuf| {
        let up: PathBuf = dir.strip_prefix(&root).ok()?.iter().map(|_| "..").collect();
        Some(up.join(binary.strip_prefix(&root).ok()?))
    };
    let target = root.and_then(within).unwrap_or(binary.into());
    // Renamed into place, so that a running agent never finds the name missing.
    let draft = tempfile::Builder::new().make_in(&dir, |draft| symlink(&target, draft))?;
    Ok(draft.persist(&link)?)
}
