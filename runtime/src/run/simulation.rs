//! Takes systemd's place in a plan: lists the calls that would change a unit, and answers as if they
//! had worked. What systemd would do to files is left to the caller, which has only the run's rights.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::Checkpoints;
use crate::capability::programs::Finished;
use crate::capability::services::{
    Answer, Call, Effect, INACTIVE, Made, Request, UnitChange, is_enablement,
};
use crate::changes::BySystemd;
use crate::sandbox::Sandbox;
use crate::text::clipped;

/// How many calls, links, paths for units and unknown calls of one run are kept.
const LIST_LIMIT: usize = 10_000;
const STARTS: [&str; 3] = ["start", "restart", "reload-or-restart"];

/// One item of `services` in `plan --json`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ServiceCall {
    /// Empty for `daemon-reload`.
    pub unit: String,
    pub action: &'static str,
}

impl ServiceCall {
    /// Whether the unit starts, or reads its config again.
    pub fn runs_unit(&self) -> bool {
        !self.unit.is_empty() && (self.action.ends_with("start") || self.action.ends_with("reload"))
    }
}

#[derive(Clone, Default)]
pub struct Simulation {
    /// Whether each unit that the plan has started or stopped is running now.
    running: BTreeMap<String, bool>,
    pub checkpoints: Option<Checkpoints>,
    pub calls: Vec<ServiceCall>,
    pub by_systemd: BySystemd,
    /// The calls of a host script that no `services` grant could allow.
    pub unknown: Vec<String>,
    /// Whether a list was too long to be kept whole.
    pub is_partial: bool,
}

impl Simulation {
    /// For the next run, which finds the units as this one has left them.
    pub fn continued(&self) -> Self {
        Self { running: self.running.clone(), ..Self::default() }
    }

    /// `None` for a query that the machine's own `systemctl` is to answer.
    pub(super) fn answer(&mut self, call: &Call, sandbox: &Sandbox) -> Option<Answer> {
        let (verb, earlier) = (call.verb.name, self.calls.len());
        let mut arguments = call.arguments();
        arguments.retain(|argument| argument != "--now");
        let enablement = match call.verb.effect {
            Effect::None if matches!(verb, "is-enabled" | "list-unit-files") => {
                return Some(Answer::QueryInCopy(arguments));
            }
            Effect::None => return self.state(call).map(Answer::Finished),
            Effect::Enablement => {
                self.record(call, verb);
                if call.changes_activity() {
                    self.record(
                        call,
                        if matches!(verb, "disable" | "mask") { "stop" } else { "start" },
                    );
                }
                Some(arguments)
            }
            _ => {
                self.record(call, verb);
                None
            }
        };
        let started = self.calls[earlier..].iter().filter(|call| STARTS.contains(&call.action));
        let started = started.map(|call| call.unit.clone()).collect();
        Some(Answer::ChangeInCopy(UnitChange { enablement, started, unshown: unshown(sandbox) }))
    }

    pub(super) fn answer_unknown(&mut self, Request(arguments): &Request) -> Answer {
        // Values, as of `set-environment`, may be secrets.
        let words = arguments.iter().filter_map(|argument| argument.split('=').next());
        let call = clipped(&Vec::from_iter(words).join(" "), 200);
        if self.unknown.len() >= LIST_LIMIT {
            self.is_partial = true;
        } else if !self.unknown.contains(&call) {
            self.unknown.push(call);
        }
        Answer::Finished(Finished::default())
    }

    pub(super) fn note_links(&mut self, paths: Vec<PathBuf>) {
        let links = &mut self.by_systemd.links;
        let room = LIST_LIMIT.saturating_sub(links.len());
        links.extend(paths.into_iter().filter(|path| is_enablement(path)).take(room));
    }

    pub(super) fn note_made(&mut self, made: Made) {
        if self.by_systemd.made.len() < LIST_LIMIT {
            self.by_systemd.made.insert(made.path.clone().into(), made);
        } else {
            self.is_partial = true;
        }
    }

    fn record(&mut self, call: &Call, action: &'static str) {
        let none = call.units.is_empty().then(String::new);
        for unit in call.units.iter().cloned().chain(none) {
            if self.calls.len() >= LIST_LIMIT {
                self.is_partial = true;
                return;
            }
            if action == "stop" || STARTS.contains(&action) {
                self.running.insert(unit.clone(), action != "stop");
            }
            self.calls.push(ServiceCall { unit, action });
        }
    }

    /// The answer about units that the plan has started or stopped.
    fn state(&self, call: &Call) -> Option<Finished> {
        let known = |unit| self.running.get_key_value(unit);
        let states: Vec<(&String, &bool)> = call.units.iter().map(known).collect::<Option<_>>()?;
        let word = |is_running: bool| if is_running { "active" } else { "inactive" };
        let is_any_running = states.iter().map(|(_, running)| **running).max()?;
        let code = match call.verb.name {
            "is-failed" => 1,
            "is-active" if is_any_running => 0,
            "status" if states.iter().all(|(_, running)| **running) => 0,
            "is-active" | "status" => INACTIVE.into(),
            _ => return None,
        };
        let line = |(unit, running): &(&String, &bool)| match (call.verb.name, **running) {
            ("status", true) => format!("* {unit}\n     Active: active (running)\n"),
            ("status", false) => format!("* {unit}\n     Active: inactive (dead)\n"),
            _ if call.is_quiet() => String::new(),
            (_, running) => format!("{}\n", word(running)),
        };
        let stdout = String::from_iter(states.iter().map(line)).into();
        Some(Finished { code, stdout, stderr: Vec::new() })
    }
}

/// A real run would not see what systemd makes in these places, and what seems to be missing there
/// may be on the machine.
fn unshown(sandbox: &Sandbox) -> Vec<PathBuf> {
    let Some(layout) = sandbox.layout() else { return Vec::new() };
    let emptied = ["/root", "/run"].map(PathBuf::from).into_iter();
    let emptied = emptied.filter(|dir| !layout.write.iter().any(|grant| dir.starts_with(grant)));
    emptied.chain(layout.hidden.iter().cloned()).collect()
}
