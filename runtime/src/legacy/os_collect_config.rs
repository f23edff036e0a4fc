use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::{Agent, Name};
use crate::collect::Collector;
use crate::model::raw::Layout;
use crate::paths::Paths;
use crate::settings::{Arguments, Settings};
use crate::{instance, log, say};

pub fn main(paths: &Paths) -> Result<ExitCode> {
    let arguments = Arguments::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let settings = Settings::load(paths, &arguments)?;
    log::start_as_set(settings.debug, settings.log_file.clone());
    if settings.print_cachedir {
        say!("{}", settings.cachedir.display());
    } else if settings.print || settings.command.is_none() {
        instance::check(paths, &settings)?;
        say!("{}", Collector::new(paths, &settings, true).peek().to_text(Layout::Indented));
    } else if settings.one_time || settings.force {
        let force = settings.force;
        let mut agent = Agent::new(paths, Name::OsCollectConfig, arguments, settings);
        let status = agent.round(force)?.unwrap_or_default();
        agent.sign_off();
        return Ok((status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
            as u8)
            .into());
    } else {
        Agent::new(paths, Name::OsCollectConfig, arguments, settings).serve()?;
    }
    Ok(ExitCode::SUCCESS)
}
