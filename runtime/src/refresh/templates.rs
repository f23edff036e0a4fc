//! The files that follow from the metadata: the agent's settings and the image's own templates.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use crate::collect::{self, Source};
use crate::deploy::Setup;
use crate::files;
use crate::journal::Journal;
use crate::merge::{Decisions, Merger};
use crate::model::document::{self, SETTINGS};
use crate::model::{Entry, Kind, Raw};
use crate::paths::Paths;
use crate::policy::STOCK_TEMPLATES;
use crate::render::metadata::Collected;
use crate::render::{self, Tree, metadata};
use crate::settings;

/// A file in the state directory, made when templates are first rendered from Heat's data. It is
/// empty once that data has had a list of deployments.
const RENDERED: &str = "rendered";
/// What it holds until then. Some servers get plain metadata from Heat, and never a list.
const WITHOUT_LIST: &str = "without a list\n";

/// Rewrites the agent's settings from typed values. Bad ones leave the old in place.
pub fn adopt_settings(setup: &Setup, metadata: &Tree) {
    let offered = document::settings(metadata.get(SETTINGS).map(Tree::raw));
    if let Err(error) = settings::adopt(&setup.paths, &offered, &setup.policy) {
        tracing::error!("failed to take the agent's settings from the metadata: {error:#}");
    }
}

pub fn is_own_template(relative: &Path) -> bool {
    !STOCK_TEMPLATES.iter().any(|stock| relative == Path::new(stock))
}

/// Whether templates have been rendered from Heat's list, so that data without one is not Heat's.
pub fn expects_heats_list(paths: &Paths) -> bool {
    paths.state(RENDERED).metadata().is_ok_and(|marker| marker.len() == 0)
}

/// An error if the server has had Heat's data and lacks it now, as when the cache is lost during
/// an outage. Templates would come out as they were at first boot. `collected` are the files that
/// have data.
pub fn check_heats_data(setup: &Setup, collected: &[Collected]) -> Result<()> {
    let Some(settings) = setup.settings().filter(|settings| collect::has_transport(settings))
    else {
        return Ok(());
    };
    // Whoever names a file outside the cache has brought the data along.
    let is_cached =
        |file: &PathBuf| file.starts_with(&settings.cachedir) || file.starts_with("/proc");
    let has_deployed = || {
        setup.paths.state(RENDERED).exists() || !Journal::new(&setup.paths).recorded().is_empty()
    };
    let is_whole = |one: &Collected| {
        is_from_heat(&one.file) && (one.has_list || !expects_heats_list(&setup.paths))
    };
    ensure!(
        collected.iter().any(|one| is_whole(one) || !is_cached(&one.file)) || !has_deployed(),
        "the image's templates wait for Heat's metadata, of which {} has no copy; `heatshield \
         status` says why Heat does not answer",
        settings.cachedir.display()
    );
    Ok(())
}

fn is_from_heat(file: &Path) -> bool {
    Source::of(file) == Some(Source::Heat)
}

pub fn render_own(setup: &Setup, metadata: &Tree, collected: &[Collected]) -> Result<()> {
    let outputs = render::tree(&setup.paths.templates(), metadata, is_own_template)?;
    for output in &outputs {
        let deed = output.write(setup.paths.root())?;
        tracing::info!("{deed}");
    }
    // Deployments that Heat does not wait for may leave no record in the journal.
    let marker = setup.paths.state(RENDERED);
    let from_heat = || collected.iter().filter(|one| is_from_heat(&one.file));
    let has_list = from_heat().any(|one| one.has_list);
    let is_noted = if has_list { expects_heats_list(&setup.paths) } else { marker.exists() };
    if !outputs.is_empty() && !is_noted && from_heat().next().is_some() {
        let note = if has_list { "" } else { WITHOUT_LIST };
        let _ = files::create_dir(&setup.paths.state(""), 0o755)
            .and_then(|()| files::replace(&marker, note, 0o600));
    }
    Ok(())
}

/// Decides by this pass's own policy.
pub fn merger(setup: &Setup) -> Merger {
    let mut policy = setup.policy.clone();
    let always_merge = setup.handover.as_ref().is_some_and(|agent| agent.always_merge);
    policy.merge_config = policy.merge_config.or(always_merge.then_some(true));
    let error = setup.policy_error.as_ref();
    Merger::new(&setup.paths, error.map_or(Ok(policy), |error| Err(anyhow!("{error}"))))
}

/// For deployments that no collector has seen: renders the image's templates from the server's
/// metadata, then `document`, then the configs that are merged. Returns what was decided of each,
/// and how the rendering went.
pub fn render_merged(setup: &Setup, document: &Raw, entries: &[Entry]) -> (Decisions, Result<()>) {
    let (decisions, merged) = merge_listed(setup, document, entries);
    let render = |merged: Result<Merged>| {
        merged.and_then(|Merged { metadata, collected }| render_own(setup, &metadata, &collected))
    };
    (decisions, merged.map_or(Ok(()), render))
}

/// What templates are rendered from.
pub struct Merged {
    pub metadata: Tree,
    collected: Vec<Collected>,
}

/// The first half of [`render_merged`], which writes nothing. `None` if no config is merged.
pub fn merge_listed(
    setup: &Setup,
    document: &Raw,
    entries: &[Entry],
) -> (Decisions, Option<Result<Merged>>) {
    let mut merger = merger(setup);
    let candidates = entries.iter().filter(|entry| entry.kind == Kind::Merged);
    let configs = candidates.filter_map(|entry| merger.take(&entry.open()));
    let configs: Vec<Raw> = configs.map(|config| config.data).collect();
    if configs.is_empty() {
        return (merger.decisions, None);
    }
    let merge = || {
        let beneath = metadata::documents(metadata::current_files(&setup.paths)?);
        let beneath: Vec<(PathBuf, Raw)> = beneath.collect::<Result<_>>()?;
        let collected = metadata::with_data(&setup.paths, &beneath);
        check_heats_data(setup, &collected)?;
        let all = beneath.into_iter().map(|(_, data)| data).chain([document.clone()]);
        Ok(Merged { metadata: Tree::merged(all.chain(configs)), collected })
    };
    (merger.decisions, Some(merge()))
}
