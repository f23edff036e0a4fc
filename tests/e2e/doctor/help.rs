//! Every command has help with an example, and a place in `docs/commands.md`.

use clap::{Command, CommandFactory};
use heatshield::cli::Cli;

use super::{commands_in, parse};
use crate::support::*;

/// Each command that people see, with the words that lead to it.
fn all_commands() -> Vec<(Vec<String>, Command)> {
    let mut all = vec![(vec!["heatshield".to_owned()], Cli::command())];
    let mut next = 0;
    while let Some((words, command)) = all.get(next).cloned() {
        let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
        all.extend(
            shown.map(|inner| ([&words[..], &[inner.get_name().into()]].concat(), inner.clone())),
        );
        next += 1;
    }
    all
}

#[test]
fn every_command_has_help_with_an_example_of_itself() {
    let node = Node::new();
    for (words, command) in all_commands() {
        assert!(command.get_about().is_some(), "{words:?} does not say what it does");
        for arg in command.get_arguments() {
            assert!(arg.get_help().is_some(), "{words:?} does not explain {}", arg.get_id());
        }
        let help = Ran::of(node.program(BINARY).args(&words[1..]).arg("--help")).ok();
        let (_, examples) = help.split_once("\nExample").unwrap_or_default();
        let examples: Vec<Vec<String>> = examples.lines().flat_map(commands_in).collect();
        let is_of_itself = |example: &Vec<String>| words.iter().all(|word| example.contains(word));
        assert!(examples.iter().any(is_of_itself), "{words:?} has no example:\n{help}");
        for example in examples {
            parse(&example).unwrap_or_else(|error| panic!("{example:?}: {error}"));
        }
    }
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let page = std::fs::read_to_string(repository("docs/commands.md")).unwrap();
    let mut missing = Vec::new();
    for (words, command) in all_commands() {
        let name = words.join(" ");
        let heading = format!("`{name}`\n");
        match page
            .split("\n#")
            .find(|section| section.trim_start_matches(['#', ' ']).starts_with(&heading))
        {
            Some(section) => {
                let flags = command.get_arguments().filter(|arg| !arg.is_hide_set());
                let flags = flags.filter_map(|arg| Some(format!("--{}", arg.get_long()?)));
                missing.extend(
                    flags
                        .filter(|flag| !section.contains(flag))
                        .map(|flag| format!("{name} {flag}")),
                );
            }
            None if command.has_subcommands() => {}
            None => missing.push(name),
        }
    }
    assert!(missing.is_empty(), "docs/commands.md lacks {missing:#?}");
}
