//! The Python agent's programs, chosen by the name that this binary is called under. So are
//! `systemctl` and `service` in a private copy.

mod clean_up;
mod heat_config;
mod heat_config_notify;
mod hook;
mod os_apply_config;
pub mod os_collect_config;
mod os_refresh_config;
pub mod python_agent;
mod rebuild_deployed;
mod systemctl;
mod without_systemd;

use std::ffi::CString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::capability::services::NO_SYSTEMD;
use crate::catalog::builtin;
use crate::files::DOCUMENT_LIMIT;
use crate::log;
use crate::paths::Paths;
use crate::refresh::steps::PRUNE_PREFIX;

type Main = fn(&Paths) -> Result<ExitCode>;

const PROGRAMS: [(&str, Main); 7] = [
    ("os-collect-config", os_collect_config::main),
    ("os-refresh-config", os_refresh_config::main),
    ("os-apply-config", os_apply_config::main),
    ("os-config-applier", os_apply_config::main),
    ("55-heat-config", heat_config::main),
    ("heat-config-notify", heat_config_notify::main),
    ("heat-config-rebuild-deployed", rebuild_deployed::main),
];

/// Every name but those of hooks.
pub fn names() -> Vec<String> {
    let prunes = |group: &&str| builtin::component(group).is_ok_and(|hook| hook.manifest.prune);
    let clean_ups = builtin::groups().filter(prunes).map(|group| format!("{PRUNE_PREFIX}{group}"));
    PROGRAMS.iter().map(|(name, _)| name.to_string()).chain(clean_ups).collect()
}

/// `None` if the name is not one of them.
pub fn dispatch() -> Option<ExitCode> {
    let called = PathBuf::from(std::env::args_os().next()?);
    let name = called.file_name()?.to_str()?;
    let run = |main: &dyn Fn(&Paths) -> Result<ExitCode>| {
        // Started through /proc/self/exe, it would show in `ps` as "exe".
        let _ = CString::new(name).map(|name| rustix::thread::set_name(&name));
        let ended = Paths::new(None, None).and_then(|paths| main(&paths));
        Some(ended.unwrap_or_else(|error| {
            log::report(name, &error);
            ExitCode::FAILURE
        }))
    };

    if systemctl::NAMES.contains(&name) && Path::new(NO_SYSTEMD).exists() {
        Some(without_systemd::main(name))
    } else if systemctl::NAMES.contains(&name) {
        Some(systemctl::main(name))
    } else if let Some((_, main)) = PROGRAMS.iter().find(|(known, _)| *known == name) {
        run(main)
    } else if let Some(group) = name.strip_prefix(PRUNE_PREFIX) {
        run(&|paths| clean_up::main(paths, group))
    } else if builtin::groups().any(|group| group == name) {
        run(&|paths| hook::main(paths, name))
    } else {
        None
    }
}

fn read_stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin().take(DOCUMENT_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= DOCUMENT_LIMIT, "stdin is over the limit of 128 MiB");
    Ok(bytes)
}
