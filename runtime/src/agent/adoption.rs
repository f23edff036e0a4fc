//! Settings that Heat's metadata offers and the settings file will not take.
//!
//! The pass writes that file. If it could not, no change of metadata would prompt it again, since
//! the agent would not know where to poll. So the agent goes by the settings from memory, and tries
//! to write them at each poll.

use anyhow::Result;
use serde_json::Value;

use super::Agent;
use crate::collect::{self, Stamp};
use crate::model::document::{self, SETTINGS};
use crate::paths::Paths;
use crate::policy::Policy;
use crate::render::{Tree, metadata};
use crate::settings::{self, Adoption, REFRESH};

pub struct Unwritten {
    offered: Value,
    /// For `status`.
    pub cause: String,
}

/// How the settings file looks now.
pub fn stamp(paths: &Paths) -> Option<Stamp> {
    collect::stamp(&paths.at(settings::FILE))
}

impl Agent {
    /// Call it when a command has ended. `before` is the [`stamp`] from its start.
    pub(super) fn check_adoption(&mut self, before: Option<Stamp>) {
        // A command of the image's own may have no such job, or may write the file another way.
        let adopts = self.shell_command().is_none_or(|command| {
            command.starts_with(REFRESH) && !collect::has_transport(&self.settings)
        });
        if self.unwritten.is_some() || adopts && stamp(&self.paths) == before {
            let files = [metadata::fallbacks(&self.paths), self.handover.files.clone()].concat();
            let all = Tree::merged(metadata::documents(files).flatten().map(|(_, data)| data));
            self.adopt(document::settings(all.get(SETTINGS).map(Tree::raw)));
        }
    }

    pub(super) fn retry_adoption(&mut self) {
        if let Some(offered) = self.unwritten.as_ref().map(|unwritten| unwritten.offered.clone()) {
            self.adopt(offered);
        }
    }

    fn adopt(&mut self, offered: Value) {
        let policy = Policy::load(&self.paths).unwrap_or_default();
        let written: Result<()> = Adoption::plan(&self.paths, &offered, &policy).and_then(|plan| {
            self.handover.arguments.unwritten.clone_from(&plan.text);
            plan.write(&self.paths)
        });
        self.unwritten = written.err().map(|error| {
            let file = self.paths.at(settings::FILE);
            let cause = format!(
                "the settings from Heat are not stored: {error:#}. The agent keeps trying; make \
                 {} and its directory writable",
                file.display()
            );
            Unwritten { offered, cause }
        });
        if self.unwritten.is_none() {
            self.handover.arguments.unwritten = None;
        }
    }
}
