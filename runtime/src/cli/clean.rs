use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::status_socket;
use crate::instance::Cleaning;
use crate::paths::Paths;
use crate::say;
use crate::text::inert;

/// Remove this server's credentials and history, so that its disk can become an image
///
/// Policy, installed and compiled hooks, workspaces and the image's own settings stay. It refuses
/// while the agent or a deployment runs.
///
/// The server forgets what it has run. If it is powered on again and gets its settings back, as from
/// cloud-init, it runs every deployment that Heat lists again. To keep it in use, clean a copy of
/// its disk.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield clean")]
pub struct Args {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let _lock = (!args.dry_run).then(|| Cleaning::lock(paths)).transpose()?;
    let cleaning = Cleaning::plan(paths, &status_socket::ask(paths).arguments)?;
    if let Some(error) = &cleaning.obstacle {
        let cause = format!("{error:#}");
        say!("the disk is not fit to be an image yet, so nothing was removed: {}", inert(&cause));
        return Ok(ExitCode::FAILURE);
    }
    let tell = |place: &Path| {
        let what = match place {
            _ if cleaning.settings_file.as_deref() == Some(place) => "Heat's settings from ",
            _ if place.is_dir() => "all in ",
            _ => "",
        };
        let verb = if args.dry_run { "would remove" } else { "removed" };
        say!("{verb} {what}{}", inert(&place.to_string_lossy()));
    };
    if cleaning.settings_file.is_none() && cleaning.places.is_empty() {
        say!("nothing to remove");
    } else if args.dry_run {
        cleaning.settings_file.iter().chain(&cleaning.places).for_each(|place| tell(place));
    } else {
        cleaning.carry_out(tell)?;
    }

    for place in &cleaning.outside {
        say!("kept {}, which lies outside the root", inert(&place.to_string_lossy()));
    }
    if cleaning.has_workspaces {
        say!("kept the tenants' workspaces; `heatshield workspace reset GROUP` removes one");
    }
    if paths.instance_id().exists() {
        say!("cloud-init keeps a copy of Heat's boot data; remove it with `cloud-init clean`");
    }
    Ok(ExitCode::SUCCESS)
}
