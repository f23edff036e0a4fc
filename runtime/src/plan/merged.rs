//! Plans the configs that are merged into the metadata. An image's templates may be programs, so
//! they are rendered inside the copy, by this binary in the place of a host script.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Audience, Planner, Prediction};
use crate::catalog::{Hook, builtin};
use crate::changes::Style;
use crate::deploy::{Observer, Report, Status};
use crate::files;
use crate::merge::{Decision, Decisions};
use crate::model::document::DEPLOYMENTS;
use crate::model::{Deployment, Entry, Exec, Outcome, Raw};
use crate::policy::{Provider, Rules};
use crate::refresh::{is_own_template, merge_listed};
use crate::render::{self, Tree};

/// No hook can have this group, since its configs are merged.
pub const GROUP: &str = "os-apply-config";
const INTERPRETER: &str = "#!/run/heatshield/heatshield __render";

/// The second line of the script. The metadata follows it.
#[derive(Deserialize, Serialize)]
struct Places {
    templates: PathBuf,
    root: PathBuf,
}

/// The one rendering of all the merged configs of a list.
pub struct Rendering {
    decisions: Decisions,
    outcome: Result<()>,
    /// What it changed, until the first of those deployments has reported that.
    effects: Option<Prediction>,
}

/// Takes the diff, and nothing of what the rendering prints.
struct Quiet(Option<Style>);

impl Observer for Quiet {}

impl Audience for Quiet {
    fn style(&self) -> Option<Style> {
        self.0
    }
}

impl Rendering {
    pub fn new(
        planner: &mut Planner<'_>,
        entries: &[Entry],
        document: &Raw,
        style: Option<Style>,
    ) -> Self {
        let (decisions, merged) = merge_listed(planner.setup, document, entries);
        let rendered = merged.map(|merged| render(planner, &merged?.metadata, style)).transpose();
        let (outcome, effects) = match rendered {
            Ok(Some(effects)) if effects.report.status != Status::Complete => {
                let said =
                    effects.report.signal.as_ref().map(|signal| signal.text(Outcome::STDERR));
                (Err(anyhow!("{}", said.unwrap_or_default().trim())), Some(effects))
            }
            Ok(effects) => (Ok(()), effects),
            Err(error) => (Err(error), None),
        };
        Self { decisions, outcome, effects }
    }

    pub fn predict(&mut self, deployment: &Deployment) -> Prediction {
        let Some(decision) = self.decisions.get(&deployment.id) else {
            return Report::skipped(deployment, "it has no hook to run").into();
        };
        let report = match decision.answer(&deployment.id, &self.outcome) {
            Ok(outcome) => Report::of(deployment, outcome, ""),
            Err(message) => {
                Report::of(deployment, Outcome::failure(deployment, &message), &message)
            }
        };
        match self.effects.take_if(|_| matches!(decision, Decision::Merged { .. })) {
            // No table is involved, so there is none to suggest.
            Some(effects) => Prediction { report, real: None, ..effects },
            None => report.into(),
        }
    }
}

fn render(planner: &mut Planner<'_>, metadata: &Tree, style: Option<Style>) -> Result<Prediction> {
    let paths = &planner.setup.paths;
    let places = Places { templates: paths.templates(), root: paths.root().into() };
    // No template needs the list, which holds every deployment's signal credentials.
    let metadata = Raw::object(metadata.raw().members().filter(|(key, _)| key != DEPLOYMENTS));
    let script = format!("{INTERPRETER}\n{}\n{}", json!(places), metadata.as_str());
    let deployment = Deployment::new(json!({"id": "render", "group": "script", "config": script}));

    let (group, rules) = (GROUP.parse()?, Rules { exec: Exec::Host, ..Rules::default() });
    let (provider, component) = (Provider::Builtin("script".into()), builtin::component("script")?);
    let hook = Hook::new(&group, Some(&rules), provider, component, paths);
    planner.predict(Rc::new(hook), &deployment, &mut Quiet(style))
}

/// The interpreter of that script.
pub fn render_in_copy() -> Result<()> {
    let script = PathBuf::from(std::env::args_os().nth(2).context("there is no script")?);
    let text = files::read_text(&script)?;
    let mut parts = text.splitn(3, '\n').skip(1);
    let (places, metadata) = parts.next().zip(parts.next()).context("the script is cut short")?;
    let Places { templates, root } = serde_json::from_str(places)?;
    let metadata = Tree::merged([Raw::new(metadata.into())?]);
    let outputs = render::tree(&templates, &metadata, is_own_template)?;
    outputs.iter().try_for_each(|output| output.write(&root).map(drop))
}
