use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::paths::Paths;

/// Build a hook's project into NAME.wasm, and check that it is a hook
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook build")]
pub struct Args {
    /// The directory that holds hook.toml
    #[arg(default_value = ".")]
    dir: PathBuf,
}

#[cfg(feature = "author")]
pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    use anyhow::{Context, ensure};

    use super::interface::Interface;
    use super::progress::Progress;
    use super::project::Project;
    use super::subject::Subject;
    use crate::catalog::Component;
    use crate::deploy::{Runner, Setup};
    use crate::{author, files, say, text};

    let project = Project::open(&args.dir)?;
    project.check_manifest(paths)?;
    let setup = Setup::load(paths)?;
    let mut progress = Progress::new();
    let component = author::build(&args.dir, &project.manifest_text, &|step| progress.step(step))?;
    let component = Component::new(component).context("the build's result is unusable")?;

    let interface = Interface::of(&component.bytes)?;
    interface.check()?;
    ensure!(
        interface.prunes() == component.manifest.prune,
        "hook.toml says prune = {}, and the hook does not agree; a hook that cleans up has both \
         prune = true and `hook!(apply, prune)`",
        component.manifest.prune
    );
    // Compiling checks every type against the host's, and spares `hook run` the wait.
    let table = setup.policy.table(&project.group)?;
    let file = project.component();
    let hook = Subject::built(&file, component)?.into_hook(&project.group, table.as_ref(), paths);
    Runner::new(&setup).compile(&hook, &mut progress)?;
    drop(progress);

    files::write(&file, &hook.component.bytes, 0o644)?;
    let (size, digest) =
        (text::rounded_size(hook.component.bytes.len() as u64), hook.component.digest);
    say!("Built {} ({size}, sha256 {digest})", text::inert(&file.to_string_lossy()));
    Ok(ExitCode::SUCCESS)
}

#[cfg(not(feature = "author"))]
pub fn run(_: &Paths, _: Args) -> Result<ExitCode> {
    Err(super::left_out("build"))
}
