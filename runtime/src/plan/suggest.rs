//! `--suggest-policy`: the narrowest tables under which the deployments do the same.
//!
//! The first plan lets each hook do all that its manifest asks for. Its predictions give the tables,
//! and the deployments are planned again under those. Where that comes out differently, a table is
//! given what was refused, then whole directories, and at last `exec = "host"`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::Prediction;
use super::compare::{Mismatch, compare};
use super::table::Table;
use crate::changes::Shown;
use crate::deploy::Status;
use crate::model::{Exec, Group};
use crate::paths::Paths;
use crate::policy::{Grant, Policy, Purpose};
use crate::text::{clipped, first_of, inert};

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
    let mut attempts = first_attempts(&first, policy, paths);
    let known = BTreeSet::from_iter(first.iter().flat_map(Prediction::applied).map(|it| &*it.path));
    let mut checks = 0;
    loop {
        let tables = BTreeSet::from_iter(attempts.values().map(|one| one.table.to_toml(paths)));
        let tables = Vec::from_iter(tables);
        let suggested = Policy::parse(&tables.join("\n"), Path::new("the suggested policy"))?;
        let again = plan(policy.with_tables_of(suggested.clone()), Purpose::Check)?;
        checks += 1;
        let mut differing = first_mismatch(&first, &again, &[]);
        // It comes after the check, so that a date which has changed by then has changed here too.
        if differing
            .as_ref()
            .is_some_and(|(first, run, _)| first.report.status == run.report.status)
        {
            differing = first_mismatch(&first, &again, &plan(policy.clone(), Purpose::Discover)?);
        }
        let is_improved = checks < CHECK_LIMIT
            && differing.as_ref().is_some_and(|(first, run, mismatch)| {
                let attempt = group_of(first).and_then(|group| attempts.get_mut(group));
                attempt.is_some_and(|attempt| attempt.improve(run, mismatch, &known))
            });
        if !is_improved {
            let differing = differing.map(|(_, _, mismatch)| mismatch.how);
            let toml = describe(&attempts, [&first, &again], differing, &suggested, paths);
            let has_failure = again.iter().any(|one| one.report.status == Status::Failed);
            return Ok(Suggestion { toml, has_failure });
        }
    }
}

/// One of status, paths or units comes first, and then one of content. What follows it may be only
/// its consequence. `control` may be empty.
fn first_mismatch<'a>(
    first: &'a [Prediction],
    checked: &'a [Prediction],
    control: &[Prediction],
) -> Option<(&'a Prediction, &'a Prediction, Mismatch)> {
    let pairs = first.iter().zip(checked).enumerate();
    let all = pairs.filter_map(|(index, (first, checked))| {
        Some((first, checked, compare(first, checked, control.get(index))?))
    });
    all.min_by_key(|(_, _, mismatch)| mismatch.is_of_content)
}

fn group_of(prediction: &Prediction) -> Option<&Group> {
    prediction.real.as_ref().map(|real| &real.grant.group)
}

fn runs_of<'a>(group: &Group, predictions: &'a [Prediction]) -> Vec<&'a Prediction> {
    predictions.iter().filter(|prediction| group_of(prediction) == Some(group)).collect()
}

fn first_attempts(
    predictions: &[Prediction],
    policy: &Policy,
    paths: &Paths,
) -> BTreeMap<Group, Attempt> {
    let mut attempts: BTreeMap<Group, Attempt> = BTreeMap::new();
    for (prediction, real) in predictions.iter().filter_map(|it| Some((it, it.real.as_ref()?))) {
        let start = || Attempt {
            table: Table::new(real, &runs_of(&real.grant.group, predictions), policy, paths),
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
    fn improve(&mut self, run: &Prediction, mismatch: &Mismatch, known: &BTreeSet<&Path>) -> bool {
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
        // Wider grants are too high a price for a difference that may be harmless.
        if mismatch.is_of_content {
            return false;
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
            self.why_host = Some(mismatch.how.clone());
            return true;
        }
        was_widened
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
        let name = prediction.name();
        if prediction.report.status == Status::Failed || prediction.report.is_unfinished {
            doubts.push(format!("{name} {}", prediction.summary()));
        }
        doubts.extend(prediction.unseen.iter().map(|what| format!("unseen in {name}: {what}")));
        doubts.extend(prediction.unreached.iter().map(|to| format!("{name} did not reach {to}")));
        doubts.extend(prediction.closed_directories_in_use().map(|dir| {
            format!("{name} writes in {}, which systemd makes and closes to it", Shown(dir))
        }));
    }
    let mut text = if doubts.is_empty() {
        comment("Checked: planned again under these tables, the deployments do the same.", &[])
    } else {
        comment("This suggestion is unverified, because:", &doubts)
    };
    let mut shown = BTreeSet::new();
    for (group, Attempt { table, why_host, .. }) in attempts {
        // One pattern's table may serve many of the groups.
        if !shown.insert(&table.header) {
            continue;
        }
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
        let scratch = runs_of(group, first).into_iter().flat_map(|run| &run.needs.lasting_scratch);
        let dropped = scratch.filter(|path| !table.keeps(path)).map(|path| Shown(path).to_string());
        let dropped = Vec::from_iter(dropped);
        if !dropped.is_empty() {
            text +=
                &comment("These are scratch, and are dropped unless `write` names them:", &dropped);
        }
        let rules = suggested.table(group).ok().flatten().filter(|_| why_host.is_none());
        if let Some(why) = rules.and_then(|it| Grant::new(group, &it, paths).amounts_to_root(paths))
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
    let shown = first_of(items.iter().map(|item| clipped(item, 300)), REASONS_SHOWN);
    let lines =
        [heading.to_owned()].into_iter().chain(shown.iter().map(|item| format!("  - {item}")));
    lines.map(|line| format!("# {}\n", inert(&line))).collect()
}
