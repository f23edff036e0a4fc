use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use tracing::Level;

use crate::deploy::{Flow, Setup};
use crate::paths::Paths;
use crate::{files, log, refresh, say};

/// EAGAIN, which callers take to mean that a refresh is already running.
const LOCKED: u8 = 11;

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

    let path = args.lockfile.unwrap_or_else(|| paths.refresh_lock());
    let lock = lock(&path).with_context(|| format!("failed to lock {}", path.display()))?;
    let Some(lock) = lock else {
        tracing::error!("Could not lock {}: another refresh is running", path.display());
        return Ok(LOCKED.into());
    };
    let timeout = args.timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    let ended = refresh::run(&Setup::unattended(paths), timeout);
    let _ = lock.set_len(0);
    Ok(match ended? {
        Flow::Finished => ExitCode::SUCCESS,
        Flow::Suspended => refresh::SUSPENDED.into(),
    })
}

/// `None` if another process holds it.
fn lock(path: &Path) -> Result<Option<File>> {
    files::create_dir(path.parent().unwrap_or(path), 0o755)?;
    let mut file = File::options().append(true).create(true).mode(0o644).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // Only a courtesy, so a full disk stops nothing.
    let _ = file.set_len(0).and_then(|()| writeln!(file, "Locked by pid=={}", std::process::id()));
    Ok(Some(file))
}
