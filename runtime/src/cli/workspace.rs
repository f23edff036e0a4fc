//! `heatshield workspace`: looks after what tenants keep.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::table;
use crate::changes::{Shown, Style};
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::{Changes, Limits, Policy, TableName};
use crate::sandbox::unshown_mounts;
use crate::text::rounded_size;
use crate::workspace::{Storage, Tenant, Workspace};
use crate::{log, say};

const OUTDATED_SHOWN: usize = 5;
const PACKAGE_DATABASES: [&str; 3] = ["/var/lib/dpkg/status", "/var/lib/rpm", "/usr/lib/sysimage"];

/// Look after tenants, and the copies that they keep with changes = "keep"
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  heatshield workspace list")]
pub enum Command {
    /// List the tenants, with the size of each workspace and the updates that it hides
    #[command(after_help = "Example:\n  heatshield workspace list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show how a tenant's workspace differs from the machine
    #[command(after_help = "Example:\n  heatshield workspace diff student-7")]
    Diff {
        /// The tenant's group
        group: Group,
    },
    /// Delete tenants' workspaces, and free their ids
    ///
    /// Heat is not told, and no deployment runs again. Exits 0, or 1 if one was refused or failed.
    #[command(after_help = "Example:\n  heatshield workspace reset student-7\n  \
        heatshield workspace reset 'student-*'")]
    Reset {
        /// A tenant's group, or a pattern as in policy
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<TableName>,
    },
}

/// One item of `workspace list --json`.
#[derive(Default, Serialize)]
struct Listed {
    group: String,
    /// `None` for a tenant that has only ids.
    storage: Option<Storage>,
    /// In bytes, as is the next.
    size: Option<u64>,
    /// `None` if policy no longer keeps the group's changes.
    disk: Option<u64>,
    first_id: Option<u32>,
    id_count: Option<u32>,
    last_use: Option<String>,
    running: bool,
    /// `None` if it could not be opened, as during a run.
    outdated: Option<Vec<String>>,
    error: Option<String>,
}

pub fn run(paths: &Paths, command: Command) -> Result<ExitCode> {
    let errors = match command {
        Command::List { json } => return list(paths, json),
        Command::Diff { group } => Vec::from_iter(diff(&group, paths).err()),
        Command::Reset { groups } => reset(&groups, paths).unwrap_or_else(|error| vec![error]),
    };
    errors.iter().for_each(|error| log::report("heatshield", error));
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Goes on past a tenant that cannot be reset, and returns why for each.
fn reset(names: &[TableName], paths: &Paths) -> Result<Vec<anyhow::Error>> {
    check_access(paths)?;
    let (tenants, mut groups) = (Tenant::groups(paths)?, BTreeSet::new());
    for name in names {
        let meant = match name.pattern() {
            Some(pattern) => Vec::from_iter(tenants.iter().filter(|one| pattern.matches(one))),
            None => vec![name.example()],
        };
        ensure!(!meant.is_empty(), "no tenant matches {name}; see `heatshield workspace list`");
        groups.extend(meant);
    }
    let mut errors = Vec::new();
    for group in &groups {
        match Tenant::reset(group, paths) {
            Ok(()) => say!("reset {group}; its next deployment starts from the machine as it is"),
            Err(error) => errors.push(error),
        }
    }
    if errors.len() < groups.len() {
        say!("earlier deployments count as done; `heatshield retry ID` runs one again");
    }
    Ok(errors)
}

fn check_access(paths: &Paths) -> Result<()> {
    let listed = std::fs::read_dir(paths.state("workspaces"));
    let is_refused = listed.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    ensure!(!is_refused, "only root can look after workspaces; use sudo");
    Ok(())
}

fn list(paths: &Paths, json: bool) -> Result<ExitCode> {
    check_access(paths)?;
    let (policy, unshown) = (Policy::load(paths).ok(), unshown_mounts()?);
    let describe = |group: &Group| {
        let rules = policy.as_ref().and_then(|policy| policy.table(group).ok()?);
        let rules = rules.filter(|rules| rules.changes() == Changes::Keep);
        let disk = rules.and_then(|rules| Limits::new(&rules).disk);
        let mut listed = Listed { group: group.to_string(), disk, ..Listed::default() };
        listed.error = listed.fill(group, &unshown, paths).err().map(|error| format!("{error:#}"));
        listed
    };
    let all = Vec::from_iter(Tenant::groups(paths)?.iter().map(describe));
    if json {
        table::print_json(&all)?;
    } else if all.is_empty() {
        say!("no tenant has run here");
    } else {
        let header = ["GROUP", "SIZE", "DISK", "BOUND", "IDS", "LAST USE", "STATE"];
        table::print(header, all.iter().map(|one| (one.cells(), one.note())).collect());
    }
    Ok(ExitCode::SUCCESS)
}

impl Listed {
    fn fill(&mut self, group: &Group, unshown: &[PathBuf], paths: &Paths) -> Result<()> {
        let Some(tenant) = Tenant::find(group, paths)? else { return Ok(()) };
        (self.first_id, self.id_count) = (Some(tenant.ids.base), Some(tenant.ids.count));
        self.last_use =
            tenant.last_use().map(|at| humantime::format_rfc3339_seconds(at).to_string());
        self.storage = tenant.storage();
        let opened = Workspace::for_inspection(&tenant);
        self.running = !matches!(opened, Ok(Some(_))) && tenant.is_running();
        if self.running {
            self.size = self.storage.map(|_| tenant.size_on_disk());
        } else if let Some(workspace) = opened? {
            self.size = Some(workspace.usage().bytes);
            let outdated = workspace.outdated(unshown)?;
            self.outdated = Some(outdated.iter().map(|path| Shown(path).to_string()).collect());
        }
        Ok(())
    }

    fn cells(&self) -> [String; 7] {
        let ids = self.first_id.zip(self.id_count);
        let bound = |storage| if storage == Storage::Image { "hard" } else { "polled" };
        let state = if self.running { "running" } else { "idle" };
        [
            Some(self.group.clone()),
            self.size.map(rounded_size),
            self.disk.map(rounded_size),
            self.storage.map(|storage| bound(storage).into()),
            ids.map(|(first, count)| format!("{first}-{}", first + count - 1)),
            self.last_use.clone(),
            Some(if self.error.is_some() { "unusable" } else { state }.into()),
        ]
        .map(|cell| cell.unwrap_or("-".into()))
    }

    fn note(&self) -> Option<String> {
        let Some(outdated) = self.outdated.as_ref().filter(|paths| !paths.is_empty()) else {
            return self.error.clone();
        };
        let (shown, rest) = outdated.split_at(outdated.len().min(OUTDATED_SHOWN));
        let mut note = format!("hides later updates of the machine: {}", shown.join(", "));
        if !rest.is_empty() {
            note += &format!(" and {} more", rest.len());
        }
        let holds = |database: &&str| outdated.iter().any(|it| Path::new(it).starts_with(database));
        if let Some(database) = PACKAGE_DATABASES.into_iter().find(holds) {
            note += &format!("\nits {database} lacks the machine's later package changes");
        }
        Some(note)
    }
}

fn diff(group: &Group, paths: &Paths) -> Result<()> {
    check_access(paths)?;
    let tenant = Tenant::find(group, paths)?;
    let workspace = tenant.as_ref().map(Workspace::for_inspection).transpose()?.flatten();
    let workspace = workspace.with_context(|| {
        format!("{group} has no workspace; `heatshield workspace list` shows those that exist")
    })?;
    // The tenant's next run waits for the workspace, so a pager must not keep it open.
    let mut text = BufWriter::new(crate::files::input_from("")?);
    workspace.diff(&unshown_mounts()?, paths, Style::of_stdout(), &mut text)?;
    drop(workspace);
    let (mut text, mut out) = (text.into_inner()?, io::stdout().lock());
    text.rewind()?;
    match io::copy(&mut text, &mut out).and_then(|_| out.flush()) {
        // A pager that is closed early is no failure.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}
