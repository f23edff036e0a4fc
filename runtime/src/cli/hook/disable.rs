use anyhow::Result;

use crate::catalog::Catalog;
use crate::deploy::Setup;
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::Policy;
use crate::{files, say};

/// Make a group's deployments fail without running, until `hook enable`
///
/// Its hook and its tables in policy stay as they are.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook disable script")]
pub struct Args {
    /// The group, as templates name it
    group: Group,
}

pub fn run(paths: &Paths, Args { group }: Args) -> Result<()> {
    let setup = Setup::load(paths)?;
    if setup.policy.is_disabled(&group) {
        say!("The group {group} is disabled already.");
        return Ok(());
    }
    // A misspelt name must not seem to have stopped anything.
    let catalog = Catalog::new(paths, &setup.policy, &setup.client);
    if !catalog.groups()?.contains(&group) {
        catalog.resolve(&group)?;
    }
    mark(paths, &group)?;
    say!("Wrote {}", Policy::disabling_file(paths, &group).display());
    say!(
        "Deployments of {group} fail from the next pass on. To undo it: heatshield hook enable {group}"
    );
    Ok(())
}

pub(super) fn mark(paths: &Paths, group: &Group) -> Result<()> {
    files::create_dir(&paths.policy_dir(), 0o755)?;
    files::write(&Policy::disabling_file(paths, group), "", 0o644)
}
