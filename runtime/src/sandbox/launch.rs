//! A hook's command made exact, and the reasons why one does not start.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use rustix::fs::SealFlags;
use serde::{Deserialize, Serialize};

use super::directories::Directories;
use super::noexec;
use crate::capability::programs::{Command, Error};
use crate::files;
use crate::model::Exec;
use crate::paths::{Paths, SERVICE_PATH};
use crate::policy::SandboxSpec;
use crate::text::clipped;

/// Linux's limit for one variable, with its name.
const VARIABLE_LIMIT: usize = 128 << 10;
/// These describe the pass. A daemon or a `heatshield` that a script starts would be misled.
const NOT_INHERITED: [&str; 2] = ["HEATSHIELD_AGENT", "JOURNAL_STREAM"];
/// A cache below /root would count as a change to the machine.
const AS_ROOT: [(&str, &str); 4] = [
    ("HOME", "/root"),
    ("USER", "root"),
    ("LOGNAME", "root"),
    ("XDG_CACHE_HOME", "/var/tmp/cache"),
];

#[derive(Clone, Deserialize, Serialize)]
pub struct Launch {
    program: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
    cwd: PathBuf,
    stdin: Vec<u8>,
    /// Where to look for the program, if not on the standard path.
    search: Option<OsString>,
    /// Where a script may lie if we are to read its `#!` line for the kernel.
    readable: PathBuf,
}

impl Launch {
    pub fn new(
        command: &Command,
        spec: &SandboxSpec,
        directories: &Directories,
        paths: &Paths,
    ) -> Result<Self, Error> {
        command.env.iter().try_for_each(check_variable).map_err(Error::Failed)?;
        let cwd = directories.config.join(command.cwd.as_deref().unwrap_or_default());
        let mut env = base_environment(spec, directories, paths);
        env.extend(command.env.iter().cloned());
        let program = PathBuf::from(&command.program);
        let is_operators =
            spec.grant.exec == Exec::Host || spec.view.native_hook.as_ref() == Some(&program);
        Ok(Self {
            program,
            readable: if is_operators { "/".into() } else { directories.config.clone() },
            args: command.args.clone(),
            env,
            cwd,
            stdin: command.stdin.clone(),
            search: agents_path(spec),
        })
    }

    /// Finds the program among the files that the calling process sees. It looks on the host's
    /// PATH, never on one that came with the deployment.
    pub fn located(self) -> Result<Self, Error> {
        if self.program.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Ok(Self { program: self.cwd.join(&self.program), ..self });
        }
        let search = self.search.clone().unwrap_or(SERVICE_PATH.into());
        let mut candidates = std::env::split_paths(&search).map(|dir| dir.join(&self.program));
        match candidates.find(|path| path.is_absolute() && files::is_executable(path)) {
            Some(program) => Ok(Self { program, ..self }),
            None => Err(Error::NotFound(format!(
                "{} is not installed, or not on PATH",
                self.program.display()
            ))),
        }
    }

    /// The program also inherits the caller's environment, which in the init process is empty.
    pub fn command(&self) -> io::Result<process::Command> {
        let words = noexec::words_to_start(&self.program, &self.readable);
        let mut command = process::Command::new(&words[0]);
        command.args(&words[1..]);
        for name in NOT_INHERITED {
            command.env_remove(name);
        }
        command.args(&self.args).envs(self.env.iter().cloned()).current_dir(&self.cwd);
        command.stdin(self.input()?);
        Ok(command)
    }

    /// The file is sealed, or a confined program could fill memory through it.
    fn input(&self) -> io::Result<Stdio> {
        if self.stdin.is_empty() {
            return Ok(Stdio::null());
        }
        let file = files::input_from(&self.stdin)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::GROW | SealFlags::WRITE)?;
        Ok(file.into())
    }

    pub fn explain(&self, error: &io::Error) -> Error {
        let program = self.program.display();
        let cause = match error.kind() {
            ErrorKind::NotFound if !self.cwd.is_dir() => {
                format!("its directory {} does not exist", self.cwd.display())
            }
            ErrorKind::NotFound if !self.program.exists() => {
                return Error::NotFound(format!("{program} is not installed"));
            }
            _ => explain_launch(&self.program, error),
        };
        Error::Failed(format!("failed to start {program}: {cause}"))
    }

    /// Like [`explain`](Self::explain), naming a missing interpreter. It reads the program as the
    /// agent's user, so it is not for confined ones.
    pub fn explain_to_operator(&self, error: &io::Error) -> Error {
        let mut start = Vec::new();
        let _ = File::open(&self.program).and_then(|file| file.take(256).read_to_end(&mut start));
        let first_line = String::from_utf8_lossy(&start).split('\n').next().map(str::to_owned);
        match (self.explain(error), first_line.filter(|line| line.starts_with("#!"))) {
            (Error::Failed(why), Some(line)) if error.kind() == ErrorKind::NotFound => {
                Error::Failed(format!("{why}: {line:?}"))
            }
            (explained, _) => explained,
        }
    }
}

fn agents_path(spec: &SandboxSpec) -> Option<OsString> {
    std::env::var_os("PATH").filter(|_| spec.grant.exec == Exec::Host || spec.stands_in_for_host())
}

/// The PATH on which a hook's programs are found, so that its author can add to it.
pub fn path_for_hook(spec: &SandboxSpec) -> Option<(String, String)> {
    let path = agents_path(spec).unwrap_or(SERVICE_PATH.into()).to_string_lossy().into_owned();
    (spec.authored && spec.grant.exec != Exec::None).then(|| ("PATH".into(), path))
}

fn check_variable((name, value): &(String, String)) -> Result<(), String> {
    let problem = if name.is_empty() || name.contains(['=', '\0']) {
        "its name is empty or holds `=` or NUL"
    } else if value.contains('\0') {
        "its value holds a NUL byte; encode it, with base64 for example"
    } else if name.len() + value.len() + 2 > VARIABLE_LIMIT {
        "it is over Linux's limit of 128 KiB; put the data in the config instead"
    } else {
        return Ok(());
    };
    Err(format!("the input {:?} cannot be an environment variable: {problem}", clipped(name, 80)))
}

fn base_environment(
    spec: &SandboxSpec,
    directories: &Directories,
    paths: &Paths,
) -> Vec<(String, String)> {
    let (grant, text) = (&spec.grant, |path: &Path| path.to_string_lossy().into_owned());
    let mut env = Vec::new();
    // A native hook would otherwise use the machine's own directories.
    if grant.exec != Exec::Host || !paths.is_system() {
        env.push((grant.group.variable("WORKING"), text(&directories.config)));
        env.push((grant.group.variable("OUTPUTS"), text(&directories.outputs)));
    }
    if grant.exec == Exec::Host {
        env.extend(paths.environment().into_iter().map(|(name, path)| (name.into(), text(path))));
        // Systemd gives root's services no HOME, and tools such as git fail without one.
        env.extend(std::env::home_dir().map(|home| ("HOME".into(), text(&home))));
        return env;
    }
    env.push(("PATH".into(), SERVICE_PATH.into()));
    env.push(("LANG".into(), "C.UTF-8".into()));
    if grant.exec == Exec::Isolated {
        env.extend(AS_ROOT.map(|(name, value)| (name.into(), value.into())));
        env.extend(super::network::proxy_variables());
    } else {
        env.extend(["HOME", "TMPDIR"].map(|name| (name.into(), text(&directories.config))));
    }
    if spec.stands_in_for_host() {
        env.retain(|(name, _)| name != "XDG_CACHE_HOME");
        env.extend(paths.environment().into_iter().map(|(name, path)| (name.into(), text(path))));
    }
    env.extend(inherited(&grant.env.0));
    env
}

/// Those of the agent's variables that have these names.
pub fn inherited(names: &[String]) -> impl Iterator<Item = (String, String)> {
    names.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
}

/// Why a program that exists did not start. The kernel's own words would mislead.
pub fn explain_launch(program: &Path, error: &io::Error) -> String {
    match (error.kind(), error.raw_os_error()) {
        (_, Some(libc::EACCES)) if noexec::is_noexec(program) => {
            "its file system is mounted noexec; put it on another, or mount that one with exec"
                .into()
        }
        (ErrorKind::NotFound, _) => {
            "its `#!` line ends in CRLF, or the interpreter on it is not installed".into()
        }
        (ErrorKind::ArgumentListTooLong, _) => {
            "its arguments and variables together are more than Linux passes to a program".into()
        }
        (_, Some(libc::ENOEXEC)) => "it is not a program, and does not start with `#!`".into(),
        _ => error.to_string(),
    }
}
