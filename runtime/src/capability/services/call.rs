//! The part of `systemctl`'s command line that a hook may use.

use super::Refusal;
use crate::text::clipped;

const ARGUMENT_LIMIT: usize = 256;
/// systemd's own limit.
const NAME_LIMIT: usize = 255;

/// What a verb changes, and so what a rollback must put back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    None,
    /// The manager reads unit files again.
    Manager,
    /// A unit forgets that it has failed.
    Failure,
    /// A unit reads its config again.
    Config,
    Activity,
    Enablement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verb {
    pub name: &'static str,
    pub effect: Effect,
}

#[rustfmt::skip]
const VERBS: &[(Effect, &[&str])] = &[
    (Effect::None, &[
        "is-active", "is-enabled", "is-failed", "is-system-running", "status", "show", "cat",
        "get-default", "list-dependencies", "list-jobs", "list-sockets", "list-timers",
        "list-unit-files", "list-units",
    ]),
    (Effect::Manager, &["daemon-reload"]),
    (Effect::Failure, &["reset-failed"]),
    (Effect::Config, &["reload"]),
    (Effect::Activity, &[
        "start", "stop", "restart", "try-restart", "condrestart", "reload-or-restart",
        "try-reload-or-restart", "reload-or-try-restart", "force-reload",
    ]),
    (Effect::Enablement, &["enable", "disable", "reenable", "preset", "mask", "unmask"]),
];

/// Each with its letter, if it has one.
#[rustfmt::skip]
const SWITCHES: &[(&str, Option<char>)] = &[
    ("--all", Some('a')), ("--failed", None), ("--force", Some('f')), ("--full", Some('l')),
    ("--no-ask-password", None), ("--no-block", None), ("--no-legend", None), ("--no-pager", None),
    ("--no-reload", None), ("--now", None), ("--plain", None), ("--quiet", Some('q')),
    ("--system", None), ("--value", None), ("--version", None),
];
const OPTIONS: &[(&str, Option<char>)] =
    &[("--lines", Some('n')), (PROPERTY, Some('p')), ("--state", None), ("--type", Some('t'))];
const PROPERTY: &str = "--property";

#[rustfmt::skip]
const SUFFIXES: &[&str] = &[
    "service", "socket", "target", "device", "mount", "automount", "swap", "timer", "path",
    "slice", "scope",
];

/// What `show` tells of a unit that is not granted. Others hold its environment or command lines.
#[rustfmt::skip]
const STATE: &[&str] = &[
    "ActiveEnterTimestamp", "ActiveState", "CanReload", "CanStart", "CanStop", "Description",
    "FragmentPath", "Id", "LoadState", "MainPID", "Names", "NeedDaemonReload", "Result",
    "SourcePath", "SubState", "SystemState", "TriggeredBy", "Triggers", "Type", "UnitFilePreset",
    "UnitFileState", "Version",
];

#[derive(Debug)]
pub struct Call {
    pub verb: Verb,
    /// Each with its suffix. Only a query's may be patterns.
    pub units: Vec<String>,
    switches: Vec<&'static str>,
    options: Vec<(&'static str, String)>,
    is_limited_to_state: bool,
}

impl Call {
    pub(super) fn parse(arguments: &[String]) -> Result<Self, Refusal> {
        let refuse = |what: &str| Refusal::Systemctl(clipped(what, NAME_LIMIT));
        if arguments.len() > ARGUMENT_LIMIT {
            return Err(refuse(&format!("more than {ARGUMENT_LIMIT} arguments")));
        }
        let (mut words, mut switches, mut options) = (Vec::new(), Vec::new(), Vec::new());
        let mut rest = arguments.iter().map(String::as_str);
        while let Some(argument) = rest.next() {
            if argument == "--" {
                words.extend(rest.by_ref());
            } else if argument.starts_with('-') {
                let flags = flags(argument, &mut rest).ok_or_else(|| refuse(argument))?;
                for (name, value) in flags {
                    match value {
                        Some(value) => options.push((name, value.to_owned())),
                        None => switches.push(name),
                    }
                }
            } else {
                words.push(argument);
            }
        }

        let (name, units) = words.split_first().unwrap_or((&"list-units", &[]));
        let find = |(effect, names): &(Effect, &[&'static str])| {
            Some(Verb { name: names.iter().find(|known| *known == name)?, effect: *effect })
        };
        let verb = VERBS.iter().find_map(find).ok_or_else(|| refuse(name))?;
        // To `systemctl`, a path is a file to link, and a number is the unit of that process.
        let is_usable = |unit: &str| {
            is_unit_pattern(unit) && (verb.effect == Effect::None || !unit.contains(['*', '?']))
        };
        if let Some(unit) = units.iter().find(|unit| !is_usable(unit)) {
            return Err(refuse(unit));
        }
        // With no unit, `reset-failed` would act on all.
        if verb.effect == Effect::Failure && units.is_empty() {
            return Err(refuse(&format!("{name} and no unit")));
        }
        let units = units.iter().map(|unit| with_suffix(unit)).collect();
        Ok(Self { verb, units, switches, options, is_limited_to_state: false })
    }

    pub(super) fn limit_to_state(&mut self) {
        self.is_limited_to_state = true;
        if self.verb.name == "show" {
            let asked = self.options.iter().filter(|(name, _)| *name == PROPERTY);
            let asked: Vec<&str> = asked.flat_map(|(_, names)| names.split(',')).collect();
            let shown = STATE.iter().filter(|name| asked.is_empty() || asked.contains(name));
            // An empty list would mean all, so it always holds a name that nothing has.
            let names = Vec::from_iter(shown.copied().chain(["None"])).join(",");
            self.options = vec![(PROPERTY, names)];
        } else if self.verb.name == "status" {
            self.options = vec![("--lines", "0".into())];
        }
    }

    /// Whether it starts or stops units, as `enable --now` does too.
    pub fn changes_activity(&self) -> bool {
        self.verb.effect == Effect::Activity || self.switches.contains(&"--now")
    }

    pub fn is_quiet(&self) -> bool {
        self.switches.contains(&"--quiet")
    }

    /// For the machine's `systemctl`. Only values and units are the hook's text, and both are checked.
    pub fn arguments(&self) -> Vec<String> {
        let switches = self.switches.iter().map(ToString::to_string);
        let options = self.options.iter().map(|(name, value)| format!("{name}={value}"));
        let verb = [self.verb.name.to_owned(), "--".to_owned()];
        switches.chain(options).chain(verb).chain(self.units.iter().cloned()).collect()
    }

    /// The part of what `systemctl` printed that the hook may see.
    pub fn shown(&self, stdout: Vec<u8>) -> Vec<u8> {
        let text = String::from_utf8_lossy(&stdout);
        let lines = text.split_inclusive('\n');
        match self.verb.name {
            "status" if self.is_limited_to_state => {
                let starts = ["● ", "○ ", "× ", "* ", "Loaded: ", "Active: ", "State: "];
                let is_state =
                    |line: &&str| starts.iter().any(|one| line.trim_start().starts_with(one));
                String::from_iter(lines.filter(is_state)).into()
            }
            // The first line names the file, and the rest may set the environment.
            "cat" if self.is_limited_to_state => String::from_iter(lines.take(1)).into(),
            _ => stdout,
        }
    }
}

/// The flags in one argument, each with its value. `None` if one is not allowed.
fn flags<'a>(
    argument: &'a str,
    rest: &mut impl Iterator<Item = &'a str>,
) -> Option<Vec<(&'static str, Option<&'a str>)>> {
    let mut value = |attached: Option<&'a str>| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == ',' || c == '-';
        attached
            .or_else(|| rest.next())
            .filter(|text| text.len() <= 1024 && text.chars().all(is_plain))
    };
    if argument.starts_with("--") {
        let (name, attached) =
            argument.split_once('=').map_or((argument, None), |(a, b)| (a, Some(b)));
        if let Some((switch, _)) = SWITCHES.iter().find(|(known, _)| *known == argument) {
            return Some(vec![(switch, None)]);
        }
        let (option, _) = OPTIONS.iter().find(|(known, _)| *known == name)?;
        return Some(vec![(option, Some(value(attached)?))]);
    }
    let mut found = Vec::new();
    for (index, letter) in argument.char_indices().skip(1) {
        let has_letter = |(_, short): &&(&str, Option<char>)| *short == Some(letter);
        if let Some((option, _)) = OPTIONS.iter().find(has_letter) {
            let attached = Some(&argument[index + 1..]).filter(|text| !text.is_empty());
            found.push((*option, Some(value(attached)?)));
            break;
        }
        found.push((SWITCHES.iter().find(has_letter)?.0, None));
    }
    Some(found)
}

pub(super) fn is_unit_pattern(text: &str) -> bool {
    (1..=NAME_LIMIT).contains(&text.len())
        && !text.starts_with(['-', '.'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || r":-_.@\*?".contains(c))
}

/// As to `systemctl`, a bare name is a service's.
pub(super) fn with_suffix(name: &str) -> String {
    let has_suffix = name.rsplit_once('.').is_some_and(|(_, suffix)| SUFFIXES.contains(&suffix));
    if has_suffix || name.ends_with('*') { name.into() } else { format!("{name}.service") }
}
