//! What a phase runs, and in which order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex_lite::Regex;

use super::steps::{PRUNE_PREFIX, Step};
use crate::catalog::is_this_binary;
use crate::deploy::{Runner, Setup};
use crate::files;

pub enum Part {
    File(PathBuf),
    Step(Step),
}

pub type Parts = BTreeMap<String, Part>;

pub fn on_disk(dir: &Path) -> Result<Parts> {
    let mut programs = files::list(dir)?;
    programs.retain(|path| files::is_executable(path));
    if programs.is_empty() {
        return Ok(Parts::new());
    }
    let pattern = std::env::var("RUN_PARTS_REGEX").ok().filter(|pattern| !pattern.is_empty());
    let allowed = Regex::new(pattern.as_deref().unwrap_or(r"^[\w-]+$"))
        .context("RUN_PARTS_REGEX is not a valid regular expression")?;
    let part = |path: PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| allowed.is_match(name))?.to_owned();
        Some((name, Part::File(path)))
    };
    Ok(programs.into_iter().filter_map(part).collect())
}

/// Each step replaces the part of its name, so a leftover script never deploys outside policy.
pub fn add_steps(parts: &mut Parts, phase: &str, setup: &Setup) {
    match phase {
        "configure" => {
            // Called through its link, a clean-up would run with no regard to policy.
            parts.retain(|name, part| {
                let is_ours = matches!(part, Part::File(path) if is_this_binary(path));
                !(is_ours && name.starts_with(PRUNE_PREFIX))
            });
            let mut add = |name: &str, step: Step| parts.insert(name.into(), Part::Step(step));
            add("20-os-apply-config", Step::Render);
            for group in Runner::new(setup).pruning_groups() {
                add(&format!("{PRUNE_PREFIX}{group}"), Step::Prune(group.to_string()));
            }
            add("55-heat-config", Step::Deploy);
        }
        // Its work is done after the last phase, when the answer is known.
        "post-configure" => _ = parts.remove("99-refresh-completed"),
        _ => {}
    }
}

/// As `sort -n` has it: by leading number, and ties in byte order.
pub fn in_order(parts: Parts) -> Vec<(String, Part)> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by(|(one, _), (other, _)| leading_number(one).total_cmp(&leading_number(other)));
    parts
}

fn leading_number(name: &str) -> f64 {
    let after_digits = |text: &str| text.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let mut rest = after_digits(name.strip_prefix('-').unwrap_or(name));
    if let Some(fraction) = name[name.len() - rest..].strip_prefix('.') {
        rest = after_digits(fraction);
    }
    // Adding zero turns -0 into 0.
    name[..name.len() - rest].parse().unwrap_or(0.0) + 0.0
}
