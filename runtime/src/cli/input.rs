//! What `apply` and `plan` take, as deployments that are handed out a step at a time.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use crate::deploy::{Report, Status};
use crate::log;
use crate::model::document::{self, Unparsed};
use crate::model::{Entry, Outcome, Raw};
use crate::template::{self, Environment, Progress, Template, Turn};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A HOT template, a Heat metadata document, a list of deployments, or one; JSON or YAML
    pub file: PathBuf,

    /// Set a template's parameter, or a value that only a cloud knows; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    parameter: Vec<String>,

    /// Read a template's parameters from a Heat environment file; may be repeated
    #[arg(long, short, value_name = "FILE")]
    environment: Vec<PathBuf>,

    /// Of a template's several servers, the one that this machine stands for
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
}

impl Args {
    /// Whether a flag is given that only a template can use.
    pub fn has_template_flags(&self) -> bool {
        !self.parameter.is_empty() || !self.environment.is_empty() || self.server.is_some()
    }
}

pub struct Input {
    /// The Heat metadata document, if that is what the file holds. Otherwise it is null.
    pub metadata: Raw,
    list: Vec<Entry>,
    template: Option<Template>,
}

impl Input {
    pub fn load(args: &Args) -> Result<Self> {
        let (path, file) = (&args.file, Unparsed::read(&args.file)?);
        if let Some(parsed) = template::recognize(file.text(), path)? {
            let environment = Environment::new(&args.environment, &args.parameter)?;
            let template = Template::new(parsed, path, environment, args.server.as_deref())?;
            for note in &template.notes {
                log::report("heatshield", &anyhow!("note: {note}"));
            }
            return Ok(Self { template: Some(template), ..Self::from(Vec::new()) });
        }
        let contents = document::contents(file.parse(path)?);
        let contents =
            contents.with_context(|| format!("{} holds no deployments", path.display()))?;
        ensure!(
            !args.has_template_flags(),
            "{} has no `heat_template_version`; --parameter, --environment and --server are for \
             templates",
            path.display()
        );
        Ok(Self { metadata: contents.metadata, ..Self::from(Entry::list(&contents.list)) })
    }

    pub fn template(&self) -> Option<&Template> {
        self.template.as_ref()
    }

    /// Starts at the first step, and knows nothing of an earlier time through.
    pub fn steps(&self) -> Steps<'_> {
        let progress = self.template.as_ref().map(Template::start);
        let list = progress.is_none().then(|| Step::Run(self.list.clone()));
        Steps { due: list.into_iter().collect(), progress }
    }
}

impl From<Vec<Entry>> for Input {
    fn from(list: Vec<Entry>) -> Self {
        Self { metadata: Raw::default(), list, template: None }
    }
}

pub enum Step {
    /// Deployments to run in this order. None of them needs the outcome of another.
    Run(Vec<Entry>),
    /// A deployment that cannot run because of how an earlier one ended.
    Blocked(Report),
}

/// One time through an [`Input`]. Each deployment of a step is [recorded](Self::record) before the
/// next step is asked for.
#[derive(Default)]
pub struct Steps<'a> {
    due: VecDeque<Step>,
    progress: Option<Progress<'a>>,
}

impl Steps<'_> {
    pub fn next_step(&mut self) -> Option<Step> {
        while self.due.is_empty() {
            let mut ready = Vec::new();
            for turn in self.progress.as_mut()?.next_wave()? {
                match turn {
                    Turn::Ready(deployment) => ready.push(Entry::from(&deployment)),
                    Turn::Skipped(deployment, why) => {
                        self.due.push_back(Step::Blocked(Report::skipped(&deployment, &why)));
                    }
                    Turn::Failed(deployment, why) => {
                        let outcome = Outcome::failure(&deployment, &why);
                        self.due.push_back(Step::Blocked(Report::of(&deployment, outcome, &why)));
                    }
                }
            }
            if !ready.is_empty() {
                self.due.push_back(Step::Run(ready));
            }
        }
        self.due.pop_front()
    }

    /// Notes how a deployment ended. Its outputs are taken from the report's `signal`.
    pub fn record(&mut self, report: &Report) {
        if let Some(progress) = &mut self.progress
            && report.status != Status::Failed
            && !report.is_unfinished
        {
            progress.complete(&report.id, report.signal.as_ref());
        }
    }
}
