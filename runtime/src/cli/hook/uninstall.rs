use std::path::Path;

use anyhow::{Result, ensure};

use super::{disable, enable, install};
use crate::catalog::Catalog;
use crate::deploy::Setup;
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::{Policy, Provider, Source};
use crate::text::inert;
use crate::{files, say};

/// Remove a component that `hook install` put there, and the grant that `hook enable` gave it
///
/// If policy then still has a table for the group, or a native hook serves it, it is left disabled.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook uninstall motd")]
pub struct Args {
    /// The group that it serves
    group: Group,
}

pub fn run(paths: &Paths, Args { group }: Args) -> Result<()> {
    let file = install::installed_file(paths, &group);
    ensure!(
        file.symlink_metadata().is_ok(),
        "there is no {}; `heatshield hook list` shows where each hook comes from, and \
         `heatshield hook disable {group}` stops any",
        file.display()
    );
    let before = Serving::find(paths, &group)?;
    let mut doomed = vec![file.with_added_extension("minisig"), file.clone()];
    // If policy or an earlier directory names another hook, then the grant is that one's.
    let is_in_use = before.provider.as_ref().is_none_or(|provider| {
        matches!(provider, Provider::Component(Source::File(path)) if path.resolve(paths) == file)
    });
    if !is_in_use {
        return remove_all(&doomed);
    }
    let grant = enable::grant_file(paths, &group);
    doomed.extend(holds_only_table_of(&grant, &group).then_some(grant));

    // Meanwhile, or after a crash, no other hook may take over what this one was granted.
    disable::mark(paths, &group)?;
    remove_all(&doomed)?;
    let after = Serving::find(paths, &group)?;
    // A table that is left may be wider than it was under the grant that has gone.
    let is_native = after.provider.as_ref().is_some_and(|one| one.native_hook().is_some());
    let stays_disabled = before.is_disabled || after.has_table || is_native;
    if !stays_disabled {
        files::remove(&Policy::disabling_file(paths, &group))?;
    }
    if let Some(provider) = &after.provider {
        say!("The group's hook is now {}.", inert(&provider.to_string()));
    }
    if after.has_table {
        say!("Policy still has a table for {group}, which a hook of that name would get.");
    }
    if stays_disabled {
        say!("The group is disabled. To let it run: heatshield hook enable {group}");
    }
    Ok(())
}

/// What would serve a group, were it not disabled.
struct Serving {
    provider: Option<Provider>,
    has_table: bool,
    is_disabled: bool,
}

impl Serving {
    fn find(paths: &Paths, group: &Group) -> Result<Self> {
        let mut setup = Setup::load(paths)?;
        let is_disabled = setup.policy.suppose_enabled(group);
        let has_table = setup.policy.table(group)?.is_some();
        let resolved = Catalog::new(paths, &setup.policy, &setup.client).resolve(group);
        Ok(Self { provider: resolved.ok().map(|(provider, _)| provider), has_table, is_disabled })
    }
}

/// Someone may have added other tables to it, or restrictions for the whole server.
fn holds_only_table_of(file: &Path, group: &Group) -> bool {
    let written = files::read_text(file).ok().and_then(|text| text.parse::<toml::Table>().ok());
    written.is_some_and(|written| {
        let tables = written.get("hook").and_then(toml::Value::as_table);
        written.len() == 1 && tables.is_some_and(|tables| tables.keys().eq([group.as_str()]))
    })
}

fn remove_all(list: &[impl AsRef<Path>]) -> Result<()> {
    for file in list.iter().map(AsRef::as_ref).filter(|file| file.symlink_metadata().is_ok()) {
        files::remove(file)?;
        files::sync_parent(file)?;
        say!("Removed {}", file.display());
    }
    Ok(())
}
