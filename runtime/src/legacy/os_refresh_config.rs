use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use tracing::Level;

use crate::deploy::Setup;
use crate::paths::Paths;
use crate::{instance, log, refresh, say};

/// Run the phases that apply the server's metadata, and its deployments with them
#[derive(Parser)]
#[command(name = "os-refresh-config", version, infer_long_args = true, args_override_self = true)]
struct Args {
    /// Print the directory that holds the phases
    #[arg(long)]
    print_base: bool,

    /// Print the names of the phases
    #[arg(long)]
    print_phases: bool,

    #[arg(long, default_value = "INFO")]
    log_level: LogLevel,

    /// [default: /var/run/os-refresh-config.lock]
    #[arg(long, value_name = "FILE")]
    lockfile: Option<PathBuf>,

    /// Kill whatever still runs after this long, and fail
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
}

#[derive(Clone, ValueEnum)]
#[value(rename_all = "UPPER")]
enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    Critical,
}

pub fn main(paths: &Paths) -> Result<ExitCode> {
    let args = Args::parse();
    if args.print_base {
        say!("{}", refresh::base(paths).display());
        return Ok(ExitCode::SUCCESS);
    }
    if args.print_phases {
        say!("{}", refresh::PHASES.join("\t"));
        return Ok(ExitCode::SUCCESS);
    }
    log::start(match args.log_level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error | LogLevel::Critical => Level::ERROR,
    });

    let (setup, lock_file) =
        (Setup::unattended(paths), args.lockfile.unwrap_or(paths.refresh_lock()));
    // An agent has made sure of this before it starts a refresh.
    if let Some(settings) = setup.settings().filter(|_| setup.handover.is_none()) {
        instance::check(paths, settings)?;
    }
    let timeout = args.timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    let status = refresh::run_locked(&setup, &lock_file, timeout);
    setup.finish_unattended();
    status.map(ExitCode::from)
}
