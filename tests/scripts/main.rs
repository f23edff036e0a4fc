//! How true `heatshield plan` is, on scripts in the styles of public templates. See
//! `tests/run-scripts`.
//!
//! Each case is planned, run as root, and run on a fresh machine under the suggested policy. A case
//! is what its author would have written anyway, so none is ever changed to make it agree.

#[path = "../support/mod.rs"]
mod support;

mod machine;
mod tree;

use machine::{Booted, Machine};
use support::*;
use tree::Changes;

const MIRROR: &str = "http://127.0.0.1:8000";
const DIFFERENCES_SHOWN: usize = 12;

/// What a case did, or would do.
#[derive(Default, PartialEq)]
struct Effect {
    /// One for each step.
    statuses: Vec<String>,
    changes: Changes,
}

/// Each error says how the case differs from its real run.
struct Verdict {
    real: Effect,
    plan: Result<(), String>,
    policy: Result<(), String>,
}

fn steps(ran: &Ran) -> Vec<Value> {
    serde_json::from_str(&ran.stdout).unwrap_or_default()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn statuses(ran: &Ran) -> Vec<String> {
    steps(ran).iter().map(|step| text(&step["status"])).collect()
}

/// What all steps come to: a file that one adds and the next modifies is added.
fn planned(ran: &Ran) -> Effect {
    let mut kinds = std::collections::BTreeMap::<String, String>::new();
    for change in steps(ran).iter().flat_map(|step| step["changes"].as_array().unwrap()) {
        let (path, kind) = (text(&change["path"]), text(&change["kind"]));
        let kind = match (kinds.remove(&path).as_deref(), kind.as_str()) {
            (Some("added"), "removed") => continue,
            (Some("added"), _) => "added",
            (Some("removed"), _) => "modified",
            (_, kind) => kind,
        };
        kinds.insert(path, kind.into());
    }
    Effect { statuses: statuses(ran), changes: kinds.into_iter().collect() }
}

fn apply(machine: &Booted, case: &str, policy: &str) -> (Effect, Ran) {
    machine.give("policy.toml", policy);
    let ran = machine.run(&["heatshield", "apply", "--json", &machine.give("case.yaml", case)]);
    (Effect { statuses: statuses(&ran), changes: machine.changes() }, ran)
}

fn agree(real: &Effect, other: &Effect, ran: &Ran) -> Result<(), String> {
    let mut lines = Vec::new();
    if real.statuses != other.statuses {
        lines.push(format!("{:?} instead of {:?}", other.statuses, real.statuses));
        let said = steps(ran).into_iter().map(|step| step["signal"]["deploy_stderr"].clone());
        let said =
            String::from_iter(said.filter(Value::is_string).map(|one| text(&one))) + &ran.stderr;
        let said = Vec::from_iter(said.lines());
        let end = &said[said.len().saturating_sub(DIFFERENCES_SHOWN)..];
        lines.extend(end.iter().map(|line| format!("| {line}")));
    }
    for (label, one, another) in [("lacks", real, other), ("invents", other, real)] {
        let paths = Vec::from_iter(one.changes.difference(&another.changes));
        let shown = paths.iter().take(DIFFERENCES_SHOWN);
        lines.extend(shown.map(|(path, kind)| format!("{label} {path} ({kind})")));
        if paths.len() > DIFFERENCES_SHOWN {
            lines.push(format!("{label} {} more", paths.len() - DIFFERENCES_SHOWN));
        }
    }
    if real == other { Ok(()) } else { Err(lines.join("\n")) }
}

fn judge(machine: &Machine, case: &str) -> Verdict {
    let booted = machine.boot();
    let file = booted.give("case.yaml", case);
    let plan = |flag| booted.run(&["heatshield", "plan", &file, "--allow-http", MIRROR, flag]);
    let (shown, suggested) = (plan("--json"), plan("--suggest-policy"));
    assert_eq!(booted.changes(), Changes::new(), "`plan` changed the machine");
    let (real, ran) = apply(&booted, case, HOST_SCRIPTS);
    assert!(!real.statuses.is_empty(), "{ran:?}");
    drop(booted);

    let table = suggested.stdout.parse::<toml::Table>().ok().and_then(|mut all| all.remove("hook"));
    let policy = match table.as_ref().and_then(|tables| tables.get("script")) {
        None => Err(format!("no table was suggested: {}", suggested.stderr)),
        Some(table) if table.get("exec").and_then(toml::Value::as_str) == Some("host") => {
            Err("it is root".into())
        }
        Some(_) => {
            let (effect, ran) = apply(&machine.boot(), case, &suggested.stdout);
            agree(&real, &effect, &ran)
        }
    };
    Verdict {
        plan: agree(&real, &planned(&shown), &shown),
        policy: policy.map_err(|cause| format!("{cause}\nunder:\n{}", suggested.stdout.trim())),
        real,
    }
}

#[test]
fn plans_agree_with_real_runs_and_suggested_policies_do_the_same() {
    let wanted = std::env::var("HEATSHIELD_CASES").unwrap_or_default();
    let (machine, mut agreeing, mut count) = (Machine::new(), [0; 2], 0);
    println!("\n{:26}{:20}{:>6}  {:9}POLICY", "CASE", "AS ROOT", "PATHS", "PLAN");
    for file in heatshield::files::list(&repository("tests/scripts/cases")).unwrap() {
        let name = file.file_stem().unwrap().to_str().unwrap();
        if !wanted.is_empty() && !wanted.split(' ').any(|one| one == name) {
            continue;
        }
        let Verdict { real, plan, policy } =
            judge(&machine, &std::fs::read_to_string(&file).unwrap());
        let [first, second] =
            [&plan, &policy].map(|one| if one.is_ok() { "same" } else { "DIFFERS" });
        let (status, paths) = (real.statuses.join(" "), real.changes.len());
        println!("{name:26}{status:20}{paths:6}  {first:9}{second}");
        // A case that broke as root would agree with any plan that broke too.
        assert_eq!(
            status.contains("failed"),
            name.starts_with("fails"),
            "{name} is broken as root"
        );
        for (index, (label, result)) in [("plan", plan), ("policy", policy)].iter().enumerate() {
            agreeing[index] += usize::from(result.is_ok());
            let lines = result.as_ref().err().into_iter().flat_map(|cause| cause.lines());
            lines.for_each(|line| println!("    {label}: {line}"));
        }
        count += 1;
    }
    let [plans, policies] = agreeing;
    println!(
        "Of {count} cases, {plans} agree with their plan, and {policies} do the same under its policy"
    );
    assert!(count > 0, "there is no such case");
    assert!(plans * 100 >= count * 90, "under 90% agree with their plan");
    assert!(policies * 100 >= count * 80, "under 80% do the same under the suggested policy");
}
