//! `--suggest-policy`: the narrowest tables under which the deployments do the same.
//!
//! The first plan lets each hook do all that its manifest asks for. Its predictions give the tables,
//! and the deployments are planned again under those. Where that comes out differently, a table is
//! given what was refused, then whole directories, and at last `exec = "host"`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::Prediction;
use super::table::{ROOTS_CACHE, Table};
use crate::changes::{ChangeKind, Shown};
use crate::deploy::Status;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Policy, Purpose};
use crate::text::{clipped, inert};

/// How often the deployments are planned under a suggestion before it is given as it is.
const CHECK_LIMIT: usize = 8;
/// How often a table is given what it was refused, and how often directories.
const REFINEMENTS: usize = 3;
const WIDENINGS: usize = 2;
const REASONS_SHOWN: usize = 10;

pub struct Suggestion {
    pub toml: String,
    /// Whether a deployment would fail even so.
    pub has_failure: bool,
}

/// A table, and how it came to be so.
struct Attempt {
    table: Table,
    refinements: usize,
    widenings: usize,
    /// The table before it was widened, since that may not help.
    narrow: Option<Table>,
    /// What went wrong without `exec = "host"`.
    why_host: Option<String>,
}

/// `plan` plans all the deployments afresh, under the policy that it is given.
pub fn suggest(
    policy: &Policy,
    paths: &Paths,
    mut plan: impl FnMut(Policy, Purpose) -> Result<Vec<Prediction>>,
) -> Result<Suggestion> {
    let first = plan(policy.clone(), Purpose::Discover)?;
    let mut attempts = first_attempts(&first, policy);
    let known = BTreeSet::from_iter(first.iter().flat_map(Prediction::applied).map(|it| &*it.path));
    let mut checks = 0;
    loop {
        let tables = Vec::from_iter(attempts.values().map(|one| one.table.to_toml(paths)));
        let suggested = Policy::parse(&tables.join("\n"), Path::new("the suggested policy"))?;
        let again = plan(policy.with_tables_of(suggested.clone()), Purpose::Check)?;
        checks += 1;
        // What follows the first difference may be only its consequence.
        let differing = first
            .iter()
            .zip(&again)
            .find_map(|(first, again)| Some((group_of(first), again, difference(first, again)?)));
        let is_improved = checks < CHECK_LIMIT
            && differing.as_ref().is_some_and(|(group, run, how)| {
                let attempt = group.and_then(|group| attempts.get_mut(group));
                attempt.is_some_and(|attempt| attempt.improve(run, how, &known))
            });
        if !is_improved {
            let differing = differing.map(|(_, _, how)| how);
            let toml = describe(&attempts, [&first, &again], differing, &suggested, paths);
            let has_failure = again.iter().any(|one| one.report.status == Status::Failed);
            return Ok(Suggestion { toml, has_failure });
        }
    }
}

fn group_of(prediction: &Prediction) -> Option<&Group> {
    prediction.real.as_ref().map(|real| &real.grant.group)
}

fn runs_of<'a>(group: &Group, predictions: &'a [Prediction]) -> Vec<&'a Prediction> {
    predictions.iter().filter(|prediction| group_of(prediction) == Some(group)).collect()
}

fn first_attempts(predictions: &[Prediction], policy: &Policy) -> BTreeMap<Group, Attempt> {
    let mut attempts: BTreeMap<Group, Attempt> = BTreeMap::new();
    for (prediction, real) in predictions.iter().filter_map(|it| Some((it, it.real.as_ref()?))) {
        let start = || Attempt {
            table: Table::new(real, &runs_of(&real.grant.group, predictions), policy),
            refinements: 0,
            widenings: 0,
            narrow: None,
            why_host: None,
        };
        attempts.entry(real.grant.group.clone()).or_insert_with(start).table.allow(prediction);
        for (writer, path) in prediction.needs.handed_on.iter().chain(&prediction.needs.for_units) {
            attempts.get_mut(writer).into_iter().for_each(|one| one.table.write(path, path));
        }
    }
    attempts
}

impl Attempt {
    /// Returns whether there is anything left to try.
    fn improve(&mut self, run: &Prediction, difference: &str, known: &BTreeSet<&Path>) -> bool {
        if self.table.is_kept || self.table.exec == Exec::Host {
            return false;
        }
        let before = self.table.clone();
        if self.refinements < REFINEMENTS {
            self.table.allow_refused(run, known);
            if self.table != before {
                self.refinements += 1;
                return true;
            }
        }
        if self.widenings < WIDENINGS {
            self.table.widen();
            if self.table != before {
                self.narrow.get_or_insert(before);
                self.widenings += 1;
                return true;
            }
        }
        let was_widened = self.narrow.take().map(|narrow| self.table = narrow).is_some();
        (self.refinements, self.widenings) = (REFINEMENTS, WIDENINGS);
        if self.table.exec == Exec::Isolated {
            self.table.exec = Exec::Host;
            self.why_host = Some(difference.into());
            return true;
        }
        was_widened
    }
}

/// How a deployment's second plan differs from its first, if it does.
fn difference(first: &Prediction, again: &Prediction) -> Option<String> {
    let name = name_of(first);
    if first.report.status != again.report.status {
        return Some(format!("{name} {}", summary(again)));
    }
    let [before, after] = [first, again].map(changes_of);
    let [lost, new] = [before.difference(&after), after.difference(&before)].map(Vec::from_iter);
    // A temporary name may differ from run to run.
    let [lost_kinds, new_kinds] = [&lost, &new].map(|paths| {
        let mut kinds = Vec::from_iter(paths.iter().map(|(path, kind)| (path.iter().nth(1), kind)));
        kinds.sort();
        kinds
    });
    if lost_kinds != new_kinds {
        let ((path, _), how) =
            lost.first().zip(Some("does not change")).or(new.first().zip(Some("also changes")))?;
        return Some(format!("{name} {how} {}", Shown(path)));
    }
    let [before, after] = [first, again].map(|one| BTreeSet::from_iter(&one.services));
    (before != after).then(|| format!("{name} makes other calls of systemctl"))
}

/// Without what is scratch under one table and not under another.
fn changes_of(prediction: &Prediction) -> BTreeSet<(&Path, ChangeKind)> {
    let changes = prediction.changes.iter().filter(|change| !change.is_scratch_unless_granted);
    let changes = changes.filter(|change| !change.path.starts_with(ROOTS_CACHE));
    changes.map(|change| (change.path.as_path(), change.kind)).collect()
}

fn name_of(prediction: &Prediction) -> String {
    let report = &prediction.report;
    format!(
        "{:?}",
        clipped(if report.name.is_empty() { report.id.as_str() } else { &report.name }, 80)
    )
}

fn summary(prediction: &Prediction) -> String {
    let reason = Vec::from_iter(prediction.report.reason.split_whitespace()).join(" ");
    match prediction.report.status {
        Status::Complete => "completes".into(),
        Status::Failed => format!("fails: {reason}"),
        Status::Skipped => format!("does not finish: {reason}"),
    }
}

fn describe(
    attempts: &BTreeMap<Group, Attempt>,
    [first, again]: [&[Prediction]; 2],
    difference: Option<String>,
    suggested: &Policy,
    paths: &Paths,
) -> String {
    let mut doubts = Vec::from_iter(difference.map(|how| format!("under these tables, {how}")));
    for prediction in first.iter().chain(again) {
        let name = name_of(prediction);
        if prediction.report.status == Status::Failed || prediction.report.is_unfinished {
            doubts.push(format!("{name} {}", summary(prediction)));
        }
        doubts.extend(prediction.unseen.iter().map(|what| format!("unseen in {name}: {what}")));
        doubts.extend(prediction.unreached.iter().map(|to| format!("{name} did not reach {to}")));
    }
    let mut text = if doubts.is_empty() {
        comment("Checked: planned again under these tables, the deployments do the same.", &[])
    } else {
        comment("This suggestion is unverified, because:", &doubts)
    };
    for (group, Attempt { table, why_host, .. }) in attempts {
        let runs = runs_of(group, first).into_iter();
        let mut beyond = Vec::from_iter(runs.flat_map(|run| run.unseen.iter().cloned()));
        beyond.extend(table.ungrantable.iter().map(|path| format!("a change of {path}")));
        text += "\n";
        if table.is_kept {
            text += &comment("This table is for tenants' code, so it is kept as it is.", &[]);
        } else if let Some(why) = why_host {
            beyond.push(format!("in a private copy, {why}"));
            text += &comment("Only exec = \"host\" will do, because of:", &beyond);
        } else if !beyond.is_empty() {
            text +=
                &comment("Under this table these fail. Only exec = \"host\" allows them:", &beyond);
        }
        let rules = suggested.table(group).ok().flatten().filter(|_| why_host.is_none());
        if let Some(why) = rules.and_then(|it| Grant::new(group, it, paths).amounts_to_root(paths))
        {
            text += &comment(&format!("In effect this is root: {why}."), &[]);
        }
        text += &table.to_toml(paths);
    }
    text
}

/// The items are a run's words, so each is made to stay on its line.
fn comment(heading: &str, items: &[String]) -> String {
    let mut seen = BTreeSet::new();
    let items = Vec::from_iter(items.iter().filter(|item| seen.insert(*item)));
    let mut lines = vec![heading.to_owned()];
    lines
        .extend(items.iter().take(REASONS_SHOWN).map(|item| format!("  - {}", clipped(item, 300))));
    if items.len() > REASONS_SHOWN {
        lines.push(format!("  - and {} more", items.len() - REASONS_SHOWN));
    }
    lines.iter().map(|line| format!("# {}\n", inert(line))).collect()
}
