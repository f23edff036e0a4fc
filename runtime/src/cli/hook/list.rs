use anyhow::Result;

use crate::catalog::{Catalog, HookInfo};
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
    let infos: Vec<HookInfo> = catalog.names()?.iter().map(|name| catalog.info(name)).collect();
    if args.json {
        return table::print_json(&infos);
    }
    let row = |info: HookInfo| {
        let grant = match (info.root, info.enabled) {
            (true, _) => "root",
            (_, true) => "limited",
            _ => "none",
        };
        let description = info.manifest.map(|manifest| manifest.description).unwrap_or_default();
        ([info.group, grant.into(), info.source.unwrap_or_default(), description], info.error)
    };
    table::print(["GROUP", "GRANT", "SOURCE", "DESCRIPTION"], infos.into_iter().map(row).collect());
    Ok(())
}
