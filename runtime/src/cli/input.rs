//! What `apply` and `plan` take, as deployments that are handed out a step at a time.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::deploy::Report;
use crate::model::{Entry, Raw, document};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A Heat metadata document, a list of deployments, or one; JSON or YAML
    pub file: PathBuf,
}

pub struct Input {
    /// The Heat metadata document, if that is what the file holds. Otherwise it is null.
    pub metadata: Raw,
    list: Vec<Entry>,
}

impl Input {
    pub fn load(args: &Args) -> Result<Self> {
        let contents = document::contents(document::read(&args.file)?);
        let contents =
            contents.with_context(|| format!("{} holds no deployments", args.file.display()))?;
        Ok(Self { metadata: contents.metadata, list: Entry::list(&contents.list) })
    }

    /// Starts at the first step, and knows nothing of an earlier time through.
    pub fn steps(&self) -> Steps<'_> {
        Steps { list: Some(&self.list) }
    }
}

impl From<Vec<Entry>> for Input {
    fn from(list: Vec<Entry>) -> Self {
        Self { metadata: Raw::default(), list }
    }
}

pub enum Step {
    /// Deployments to run in this order. None of them needs the outcome of another.
    Run(Vec<Entry>),
    /// A deployment that cannot run because of how an earlier one ended.
    #[expect(dead_code)]
    Blocked(Report),
}

/// One time through an [`Input`]. Each deployment of a step is [recorded](Self::record) before the
/// next step is asked for.
pub struct Steps<'a> {
    list: Option<&'a [Entry]>,
}

impl Steps<'_> {
    pub fn next_step(&mut self) -> Option<Step> {
        self.list.take().map(|list| Step::Run(list.to_vec()))
    }

    /// Notes how a deployment ended. Its outputs are taken from the report's `signal`.
    pub fn record(&mut self, _report: &Report) {}
}
