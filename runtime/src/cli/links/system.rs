//! The old names in the places where a machine looks for them, beside any Python agent that it has.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::link;
use crate::catalog::{builtin, is_this_binary};
use crate::legacy::python_agent::{self, OUR_UNIT, Search, UNIT};
use crate::paths::Paths;
use crate::{legacy, refresh, say};

const PARTS: &str = "configure.d";

/// One old name.
struct Name {
    link: PathBuf,
    target: PathBuf,
    /// The files of that name that are not ours.
    others: Vec<PathBuf>,
    /// Those of them that are found without a path, and so must go if the name is to be ours.
    in_the_way: Vec<PathBuf>,
}

/// Without `force`, a name that another program has is left to it, so a Python agent works on.
pub fn install(paths: &Paths, binary: &Path, force: bool) -> Result<()> {
    ensure!(
        !(force && python_agent::is_enabled(paths)),
        "the Python agent starts at boot, so nothing was replaced; run `systemctl disable --now \
         {UNIT}` first"
    );
    let mut left = Vec::new();
    for Name { link, target, others, in_the_way } in names(paths, binary, force)? {
        let is_linked = link::leads_to(&link, &target) && in_the_way.is_empty();
        if !(force || is_linked || others.is_empty()) {
            left.extend(others.into_iter().next());
            continue;
        }
        for place in in_the_way.iter().filter(|place| **place != link).chain([&link]) {
            link::write(paths, place, &target)?;
        }
        for other in others.iter().filter(|other| force && !in_the_way.contains(other)) {
            say!("{} stays, and runs only if it is called by that path", other.display());
        }
    }
    if !left.is_empty() {
        let left = Vec::from_iter(left.iter().map(|file| format!("  {}", file.display())));
        say!(
            "These belong to a Python agent and stay as they are, so their names were not \
             linked:\n{}\n`heatshield doctor` says what would differ under heatshield. `heatshield \
             links --install --force` takes the names, and keeps the files.",
            left.join("\n")
        );
    }
    Ok(())
}

fn names(paths: &Paths, binary: &Path, force: bool) -> Result<Vec<Name>> {
    let bin = binary.parent().context("the binary has no directory")?;
    let is_searched = |dir: &PathBuf| dir.canonicalize().is_ok_and(|real| real == bin);
    ensure!(
        python_agent::command_dirs(paths).iter().any(is_searched),
        "{} is not on a service's PATH; install heatshield in /usr/local/bin, or name a directory \
         for the links in place of --install",
        bin.display()
    );
    let (search, base) = (Search::new(paths), refresh::base(paths));
    // A new directory of parts would hide the one under /opt, and a new part would change what the
    // Python os-refresh-config does.
    let takes_parts = base.canonicalize().unwrap_or(base.clone())
        == prefix(binary).join("libexec/os-refresh-config")
        && (force || search.anywhere("os-refresh-config").is_empty());

    let mut names = Vec::new();
    for name in legacy::names() {
        let target = binary.to_owned();
        if !is_part(&name) {
            let (others, in_the_way) = (search.anywhere(&name), search.on_path(&name));
            names.push(Name { link: bin.join(name), target, others, in_the_way });
        } else if takes_parts {
            let link = base.join(PARTS).join(name);
            let is_other = link.exists() && !is_this_binary(&link);
            let others = Vec::from_iter(is_other.then(|| link.clone()));
            names.push(Name { link, target, in_the_way: others.clone(), others });
        }
    }

    let target = our_unit(binary);
    // systemd applies the drop-ins of each of a unit's names.
    let mut settings = python_agent::unit_settings(paths).into_iter();
    if let Some(line) = settings.find(|line| line.is_drop_in && line.key == "ExecStart") {
        say!("{UNIT} is not linked, since {} would then apply to {OUR_UNIT}", line.file.display());
    } else if target.exists() {
        let others = python_agent::units(paths);
        let link = target.with_file_name(UNIT);
        names.push(Name { link, target, in_the_way: others.clone(), others });
    }
    Ok(names)
}

/// Removes the links that [`install`] makes where no other program has the names.
pub fn uninstall(paths: &Paths, binary: &Path) -> Result<()> {
    remove_names(binary.parent().context("the binary has no directory")?, binary)?;
    let (base, unit) = (refresh::base(paths), our_unit(binary));
    // Left empty, they would hide the parts that are later put under /opt.
    if remove_names(&base.join(PARTS), binary)? {
        let _ = fs::remove_dir(base.join(PARTS)).and_then(|()| fs::remove_dir(&base));
    }
    link::remove(&unit.with_file_name(UNIT), &unit).map(drop)
}

/// Removes each link to this installation, however it was made.
pub fn remove(paths: &Paths, binary: &Path) -> Result<()> {
    uninstall(paths, binary)?;
    for dir in python_agent::command_dirs(paths) {
        remove_names(&dir, binary)?;
    }
    for dir in paths.hook_path() {
        remove_hooks(&dir, binary)?;
    }
    for dir in python_agent::unit_dirs(paths) {
        link::remove(&dir.join(UNIT), &our_unit(binary))?;
    }
    // These come last, since it is the Python agent's own links and unit that say where they are.
    for dir in python_agent::command_dirs(paths) {
        for name in legacy::names() {
            let swapped = link::swapped_behind(&dir.join(name));
            if let Some(swapped) = swapped.filter(|link| link::leads_to(link, binary)) {
                remove_names(swapped.parent().unwrap_or(&dir), binary)?;
            }
        }
    }
    Search::new(paths).elsewhere().try_for_each(|dir| remove_names(dir, binary).map(drop))
}

/// Whether there was one.
pub fn remove_names(dir: &Path, binary: &Path) -> Result<bool> {
    let mut found = false;
    for name in legacy::names() {
        found |= link::remove(&dir.join(name), binary)?;
    }
    remove_hooks(&dir.join("hooks"), binary)?;
    Ok(found)
}

fn remove_hooks(dir: &Path, binary: &Path) -> Result<()> {
    builtin::groups().try_for_each(|group| link::remove(&dir.join(group), binary).map(drop))
}

fn is_part(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit())
}

fn prefix(binary: &Path) -> &Path {
    binary.ancestors().nth(2).unwrap_or(binary)
}

fn our_unit(binary: &Path) -> PathBuf {
    prefix(binary).join("lib/systemd/system").join(OUR_UNIT)
}
