//! `doctor`, and that the help and the manual tell the truth.

mod findings;
mod help;
mod manual;

use clap::Parser;
use clap::error::ErrorKind;
use heatshield::cli::Cli;

/// The words of each heatshield command in a line of shell. Quoted text counts as one word.
fn commands_in(line: &str) -> Vec<Vec<String>> {
    let line = &line.replace("cargo run -- ", "heatshield ");
    let word = regex_lite::Regex::new(r#"(?:[^\s'"]|'[^']*'|"[^"]*")+"#).unwrap();
    let words: Vec<String> = word.find_iter(line).map(|found| found.as_str().into()).collect();
    let is_noise = |word: &&String| ["$", "sudo"].contains(&word.as_str()) || word.contains('=');
    let code = words.split(|word| word.starts_with('#')).next().unwrap();
    code.split(|word| word.trim_start_matches('2').starts_with(['|', '&', ';', '>']) || word == "<")
        .map(|command| command.iter().skip_while(is_noise).cloned().collect::<Vec<String>>())
        .filter(|command| command.first().is_some_and(|program| program == "heatshield"))
        .collect()
}

fn parse(words: &[String]) -> Result<(), clap::Error> {
    match Cli::try_parse_from(words.iter().map(|word| word.replace(['"', '\''], ""))) {
        Err(error)
            if !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}
