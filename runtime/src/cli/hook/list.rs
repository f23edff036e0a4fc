use anyhow::Result;

use crate::catalog::{Catalog, Survey};
use crate::cli::table;
use crate::deploy::Setup;
use crate::paths::Paths;

/// List the groups that have a hook, and whether each is enabled
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook list")]
pub struct Args {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<()> {
    let setup = Setup::load(paths)?;
    let mut catalog = Catalog::new(paths, &setup.policy, &setup.client);
    let surveys: Vec<Survey> =
        catalog.groups()?.into_iter().map(|group| catalog.survey(group)).collect();
    if args.json {
        return table::print_json(&surveys);
    }
    let row = |survey: Survey| {
        let grant = match (survey.root, survey.enabled) {
            (true, _) => "root",
            (_, true) => "limited",
            _ => "none",
        };
        let description = survey.manifest.map(|manifest| manifest.description).unwrap_or_default();
        (
            [
                survey.group.to_string(),
                grant.into(),
                survey.source.unwrap_or_default(),
                description,
            ],
            survey.error,
        )
    };
    table::print(
        ["GROUP", "GRANT", "SOURCE", "DESCRIPTION"],
        surveys.into_iter().map(row).collect(),
    );
    Ok(())
}
