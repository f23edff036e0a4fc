//! The commands, policies and links in the README and the manual.

use std::fs;
use std::path::PathBuf;

use clap::error::ErrorKind;
use heatshield::files;
use heatshield::paths::Paths;
use heatshield::policy::Policy;
use regex_lite::Regex;

use super::{commands_in, parse};
use crate::support::*;

struct Page {
    file: PathBuf,
    /// All that is outside fences.
    prose: String,
    /// Language and text.
    blocks: Vec<(String, String)>,
}

fn files_in(dir: &str, extension: &str) -> Vec<PathBuf> {
    let mut found = files::list(&repository(dir)).unwrap();
    found.retain(|file| file.extension().is_some_and(|end| end == extension));
    found
}

fn pages() -> Vec<Page> {
    let fence = Regex::new(r"(?ms)^ *```(\w*)\n(.*?)^ *```$").unwrap();
    let read = |file: PathBuf| {
        let text = fs::read_to_string(&file).unwrap();
        let blocks = fence.captures_iter(&text).map(|block| (block[1].into(), block[2].into()));
        Page { blocks: blocks.collect(), prose: fence.replace_all(&text, "").into(), file }
    };
    ["", "docs", "examples/hooks"].iter().flat_map(|dir| files_in(dir, "md")).map(read).collect()
}

/// Fails on the first run with all that is wrong, or if there was nothing to check.
#[track_caller]
fn assert_all_pass(results: Vec<Result<(), String>>) {
    assert!(!results.is_empty());
    let wrong: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn commands_in_shell_blocks_are_accepted() {
    let mut results = Vec::new();
    for page in pages() {
        for (language, text) in &page.blocks {
            let text = text.replace("\\\n", " ");
            let is_typed =
                |line: &&str| ["sh", "bash"].contains(&&**language) || line.starts_with("$ ");
            results.extend(text.lines().filter(is_typed).flat_map(commands_in).map(|command| {
                parse(&command).map_err(|error| format!("{:?}: {command:?}: {error}", page.file))
            }));
        }
    }
    assert_all_pass(results);
}

/// Prose may leave out arguments, or put a name in capitals for one.
#[test]
fn commands_named_in_prose_exist() {
    let quoted = Regex::new(r"`(heatshield [^`]*)`").unwrap();
    let mut results = Vec::new();
    for page in pages() {
        for found in quoted.captures_iter(&page.prose) {
            let line = found[1].replace(['[', ']'], "").replace("...", "");
            results.extend(commands_in(&line).iter().map(|command| match parse(command) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument
                    ) =>
                {
                    Err(format!("{:?}: {command:?}: {error}", page.file))
                }
                _ => Ok(()),
            }));
        }
    }
    assert_all_pass(results);
}

#[test]
fn sample_policies_load() {
    let is_policy = Regex::new(r"(?m)^ *(\[hook\.|(native_fallback|stacks|signal_hosts|trust_metadata|merge_config|reboot_command) =)").unwrap();
    let read = |file: PathBuf| (fs::read_to_string(&file).unwrap(), file);
    let mut samples: Vec<_> = files_in("examples", "toml").into_iter().map(read).collect();
    for page in pages() {
        let blocks = page
            .blocks
            .into_iter()
            .filter(|(language, text)| language == "toml" && is_policy.is_match(text));
        samples.extend(blocks.map(|(_, text)| (text, page.file.clone())));
    }
    let load = |(text, file): (String, PathBuf)| {
        // An ellipsis stands for a digest.
        let text = Regex::new(r#"sha256 = "\w*(…|\.\.\.)\w*""#)
            .unwrap()
            .replace_all(&text, format!("sha256 = {:?}", "0".repeat(64)));
        let node = Node::with_policy(&text);
        let loaded = Policy::load(&Paths::new(Some(node.root().into()), None).unwrap());
        let policy = loaded.map_err(|error| format!("{file:?}: {error:#}"))?;
        policy.mistakes().try_for_each(|mistake| Err(format!("{file:?}: {mistake}")))
    };
    assert_all_pass(samples.into_iter().map(load).collect());
}

#[test]
fn links_lead_to_files() {
    let link = Regex::new(r"\]\(([^)#:]+)[)#]").unwrap();
    let mut results = Vec::new();
    for page in pages() {
        results.extend(link.captures_iter(&page.prose).map(|found| {
            let target = page.file.with_file_name("").join(&found[1]);
            target.metadata().map(drop).map_err(|_| format!("{:?}: no {}", page.file, &found[1]))
        }));
    }
    assert_all_pass(results);
}
