mod link;
mod system;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::catalog::{builtin, is_this_binary};
use crate::legacy::python_agent::{self, Search};
use crate::paths::Paths;
use crate::{legacy, say};

/// Write the Python agent's program names as links to this binary, or remove them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield links --install")]
pub struct Args {
    /// Where to write them
    #[arg(required_unless_present_any = ["install", "remove", "uninstall"])]
    dir: Option<PathBuf>,

    /// Also write hooks/GROUP, for the Python 55-heat-config to call
    #[arg(long, value_name = "GROUP")]
    hook: Vec<String>,

    /// Put each name where the machine looks for it, unless a Python agent has it
    #[arg(long, conflicts_with_all = ["dir", "hook"])]
    install: bool,

    /// Replace other programs that have these names, and keep each as NAME.before-heatshield
    #[arg(long)]
    force: bool,

    /// Remove the links, and put back what they replaced
    #[arg(long, conflicts_with_all = ["install", "force", "hook"])]
    remove: bool,

    /// Like --remove, but only from the places where --install puts the names
    #[arg(long, conflicts_with_all = ["dir", "install", "force", "hook", "remove"])]
    uninstall: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let binary = this_binary()?;
    match (&args.dir, args.remove) {
        (Some(dir), false) => write_in(dir, &args, paths, &binary)?,
        (Some(dir), true) => _ = system::remove_names(dir, &binary)?,
        (None, false) if args.uninstall => system::uninstall(paths, &binary)?,
        (None, false) => system::install(paths, &binary, args.force)?,
        (None, true) => system::remove(paths, &binary)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Packages' scripts call it by its whole path, in images that may have no /proc.
fn this_binary() -> Result<PathBuf> {
    let called = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    let found = env::current_exe().or_else(|error| called.ok_or(error)?.canonicalize());
    found.context("failed to find this binary; mount /proc, or call it by its whole path")
}

fn write_in(dir: &Path, args: &Args, paths: &Paths, binary: &Path) -> Result<()> {
    let mut links: Vec<PathBuf> = legacy::names().iter().map(|name| dir.join(name)).collect();
    for group in &args.hook {
        ensure!(
            builtin::groups().any(|known| known == group),
            "there is no built-in hook {group:?}; there are {}",
            Vec::from_iter(builtin::groups()).join(", ")
        );
        links.push(dir.join("hooks").join(group));
    }
    for link in &links {
        ensure!(
            args.force || !link.exists() || is_this_binary(link),
            "{} is another program, so no link was written; --force replaces it",
            link.display()
        );
    }
    links.iter().try_for_each(|link| link::write(paths, link, binary))?;

    let is_here = |searched: &PathBuf| searched.canonicalize().ok() == dir.canonicalize().ok();
    if python_agent::command_dirs(paths).iter().any(is_here) {
        let search = Search::new(paths);
        for other in legacy::names().iter().flat_map(|name| search.anywhere(name)) {
            say!("{} has the same name as a link, and PATH decides which runs", other.display());
        }
    }
    Ok(())
}
