//! The flags that add to policy's grant for one `hook run`.

use std::path::{self, PathBuf};

use anyhow::Result;

use crate::capability::environment::Variables;
use crate::capability::http::{Origin, Origins};
use crate::capability::services::{Pattern, Services};
use crate::model::{Exec, Group, Manifest};
use crate::policy::{Machine, Policy, PolicyPath, Rules};

#[derive(clap::Args)]
#[command(next_help_heading = "Grants for this run, on top of policy")]
pub struct Allowed {
    /// Let the hook read this file or directory
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,

    /// Let it read and write this directory
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,

    /// Let it send HTTP requests there
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_http: Vec<Origin>,

    /// Let it run programs; those of `host` can do all that you can
    #[arg(long, value_name = "HOW", value_parser = ["confined", "isolated", "host"])]
    allow_exec: Option<String>,

    /// Let it start, stop, reload and enable the units that match
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    allow_services: Vec<Pattern>,

    /// Let it see this environment variable
    #[arg(long, value_name = "NAME")]
    allow_env: Vec<String>,

    /// Grant all that its manifest asks for; `hook inspect` shows what that is
    #[arg(long)]
    allow_manifest: bool,
}

fn origin(text: &str) -> Result<Origin> {
    Origin::try_from(text.to_owned())
}

fn pattern(text: &str) -> Result<Pattern> {
    Pattern::try_from(text.to_owned())
}

impl Allowed {
    /// The group's table in policy, with what the flags add.
    pub fn table(
        self,
        group: &Group,
        manifest: &Manifest,
        policy: &Policy,
        machine: &Machine,
    ) -> Result<Rules> {
        let mut rules = policy.table(group)?.unwrap_or_default();
        if self.allow_manifest {
            rules.extend(Rules::asked_by(group, manifest, machine)?);
        }
        rules.extend(Rules {
            read: absolute(&self.allow_read)?,
            write: absolute(&self.allow_write)?,
            http: Origins(self.allow_http),
            services: Services(self.allow_services),
            env: Variables(self.allow_env),
            exec: match self.allow_exec.as_deref() {
                Some("host") => Exec::Host,
                Some("isolated") => Exec::Isolated,
                Some(_) => Exec::Confined,
                None => Exec::None,
            },
            ..Rules::default()
        });
        Ok(rules)
    }
}

fn absolute(list: &[PathBuf]) -> Result<Vec<PolicyPath>> {
    list.iter().map(|path| path::absolute(path)?.as_path().try_into()).collect()
}
