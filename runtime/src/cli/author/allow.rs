//! The flags that add to policy's grant for one `hook run`.

use std::path::{self, Path, PathBuf};

use anyhow::Result;

use crate::model::{Exec, Group, Manifest};
use crate::paths::{Paths, normalized};
use crate::policy::{Grant, Origin, Policy, Refusal};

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
    #[arg(long, value_name = "HOW", value_parser = ["confined", "host"])]
    allow_exec: Option<String>,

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

impl Allowed {
    pub fn grant(
        self,
        group: &Group,
        manifest: &Manifest,
        policy: &Policy,
        paths: &Paths,
    ) -> Result<Grant> {
        let nothing = Manifest::default();
        let asked = if self.allow_manifest { manifest } else { &nothing };
        let asked = Grant::asked_by(group, asked, paths)?;

        // Default limits depend on `exec`, so it is settled first.
        let mut rules = policy.hook.get(group).cloned().unwrap_or_default();
        rules.exec = match (self.allow_exec.as_deref(), asked.exec) {
            (Some("host"), _) => Exec::Host,
            (Some(_), _) => Exec::Confined,
            (None, Exec::None) => rules.exec,
            (None, exec) => exec,
        };
        let mut grant = Grant::new(group, &rules, paths);
        grant.read.extend([asked.read, absolute(&self.allow_read)?].concat());
        grant.write.extend([asked.write, absolute(&self.allow_write)?].concat());
        grant.http.extend([asked.http, self.allow_http].concat());
        grant.env.extend([asked.env, self.allow_env].concat());
        Ok(grant)
    }
}

fn absolute(list: &[PathBuf]) -> Result<Vec<PathBuf>> {
    list.iter().map(|path| Ok(normalized(&path::absolute(path)?))).collect()
}

/// The flag that would allow what was refused, if any can.
pub fn flag_for(refusal: &Refusal) -> Option<String> {
    let (flag, value) = match refusal {
        Refusal::Read(path) => ("read", path.as_str()),
        Refusal::Write(path) => ("write", Path::new(path).parent()?.to_str()?),
        Refusal::WriteDir(path) => ("write", path.as_str()),
        Refusal::Http(origin) => ("http", origin.as_str()),
        Refusal::Exec(_) => ("exec", "confined"),
        Refusal::Escape(_) | Refusal::Symlink(_) => return None,
    };
    // The hook chose the value, and a person will paste it into a shell.
    let plain = value.chars().all(|c| c.is_alphanumeric() || "/:._-".contains(c));
    Some(match plain {
        true => format!("--allow-{flag} {value}"),
        false => format!("--allow-{flag} '{}'", value.replace('\'', r"'\''")),
    })
}
