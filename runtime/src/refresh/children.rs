//! The programs that a refresh starts: their environment, and the deadline over them all.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Child, Command, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, getpid, kill_process};

use crate::confine::tree;
use crate::run::stop;
use crate::sandbox::{explain_launch, noexec};

const TICK: Duration = Duration::from_millis(100);

pub struct Children {
    /// What `environment.d` made of ours, if it has files.
    pub environment: Option<Vec<(OsString, OsString)>>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl Children {
    pub fn new(timeout: Option<Duration>) -> Self {
        let mut children = Self { environment: None, timeout, deadline: None };
        children.resume_deadline();
        children
    }

    /// If so, a built-in step needs a process of its own: one to give the variables to, or to kill.
    pub fn differ_from_us(&self) -> bool {
        self.environment.is_some() || self.deadline.is_some()
    }

    pub fn timed_out(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The new timeout counts from now.
    pub fn change_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
        self.resume_deadline();
    }

    pub fn suspend_deadline(&mut self) {
        self.deadline = None;
    }

    /// Allows the whole timeout from now.
    pub fn resume_deadline(&mut self) {
        self.deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Some(environment) = &self.environment {
            command.env_clear().envs(environment.iter().cloned());
        }
        command
    }

    pub fn run_part(&self, path: &Path) -> Result<()> {
        let words = noexec::words_to_start(path, Path::new("/"));
        let child = match self.command(&words[0]).args(&words[1..]).spawn() {
            // Such parts were written for dib-run-parts, which is a bash script.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                let child = self.command("bash").arg(path).spawn();
                child.context("it has no `#!` line, and bash did not start")?
            }
            child => child.map_err(|error| anyhow::anyhow!(explain_launch(path, &error)))?,
        };
        self.wait(child).map(drop)
    }

    /// Its stdout, if that is piped. Passes on a request to stop.
    pub fn wait(&self, child: Child) -> Result<Vec<u8>> {
        let mut to_stop = Some(Pid::from_child(&child));
        let (ended, ending) = mpsc::channel();
        std::thread::spawn(move || ended.send(child.wait_with_output()));
        let Output { status, stdout, .. } = loop {
            match ending.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                output => break output??,
            }
            if self.timed_out() {
                kill_descendants();
                let seconds = self.timeout.unwrap_or_default().as_secs();
                anyhow::bail!("Timeout reached: the refresh took more than {seconds} s");
            }
            if let Some(pid) = to_stop.take_if(|_| stop::requested()) {
                let _ = kill_process(pid, Signal::TERM);
            }
        };
        ensure!(status.success(), "{status}");
        Ok(stdout)
    }
}

fn kill_descendants() {
    // All are stopped first, or one could take another's death for a result and act on it.
    for signal in [Signal::STOP, Signal::KILL] {
        for process in tree::descendants(getpid()) {
            let _ = kill_process(process.pid, signal);
        }
    }
}
