//! Rows of other people's words, in columns.

use crate::model::json;
use crate::policy::SandboxSpec;
use crate::say;
use crate::text::{clipped, indented, inert};

/// Each row may have a note, which goes on indented lines below it.
pub fn print<const N: usize>(header: [&str; N], rows: Vec<([String; N], Option<String>)>) {
    let clean = |cell: &str| inert(&clipped(cell, 100)).into_owned();
    let mut lines = vec![(header.map(String::from), None)];
    lines.extend(rows.into_iter().map(|(cells, note)| (cells.map(|cell| clean(&cell)), note)));
    let width = |column: usize| lines.iter().map(|(cells, _)| cells[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for (cells, note) in &lines {
        let padded: Vec<String> =
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        say!("{}", padded.join("  ").trim_end());
        if let Some(note) = note {
            say!("    {}", indented(note, "    "));
        }
    }
}

/// One labelled line of a description.
pub fn field(label: &str, value: &str) {
    say!("  {label:20}{}", indented(value, &" ".repeat(22)));
}

pub fn print_spec(spec: &SandboxSpec) {
    spec.explain().iter().for_each(|(label, value)| field(label, value));
}

/// All ASCII, so that it too is inert on a terminal.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    say!("{}", json::indented(&serde_json::to_value(value)?, 2));
    Ok(())
}

/// The word under which an enum's variant appears in JSON.
pub fn word(variant: &impl serde::Serialize) -> String {
    json::text(&serde_json::to_value(variant).unwrap_or_default())
}
