//! Runs one native program for a hook, and collects its output until it exits.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::pipes::Tail;
use super::services::Services;
use super::watch::{Halt, Source, Watch};
use crate::capability::programs::{Command, Error, Finished, Output};
use crate::model::Exec;
use crate::policy::{Changes, Grant, Limit, SandboxSpec, ViewKind};
use crate::sandbox::noexec::noexec_places;
use crate::sandbox::{Exit, Poller, Sandbox};

/// The most of a captured stdout.
const CAPTURE_LIMIT: usize = 64 << 20;
/// How long output may lag behind the exit, as it does through `exec > >(tee log)`.
const LINGER: Duration = Duration::from_millis(200);

/// After a halt the program is still there, so that the caller can choose how to end it.
pub fn run(
    command: &Command,
    sandbox: &mut Sandbox,
    watch: &mut Watch<'_>,
    services: &mut Services<'_>,
) -> Result<Result<Finished, Error>, Halt> {
    let ends = match sandbox.spawn(command, &mut |trace| watch.monitor.traced(trace))? {
        Ok(ends) => ends.map(Some),
        Err(error) => return Ok(Err(error)),
    };
    let kept = match command.output {
        Output::Shown => None,
        Output::Captured => Some([Tail::new(CAPTURE_LIMIT), Tail::default()]),
        Output::Both => Some(Default::default()),
    };
    watch.program = Some(Source::new(ends, command.output != Output::Captured, kept)?);

    let exit = wait(command.timeout_ms.map(Duration::from_millis), sandbox, watch, services)?;
    let is_open = |watch: &Watch<'_>| watch.program.as_ref().is_some_and(Source::is_open);
    if let Some(Exit::Code(code)) = exit {
        watch.linger(LINGER, |watch| !is_open(watch));
        if is_open(watch) {
            watch.note(
                "the output is cut here: a process that the program left behind still holds it",
            );
        }
        let notes = [signal_note(code, &sandbox.spec.grant), noexec_note(code, &sandbox.spec)];
        notes.iter().flatten().for_each(|note| watch.note(note));
    }
    if let Some(Exit::NotStarted(Error::Failed(_))) = exit
        && let Grant { changes: Changes::Keep, group, .. } = &sandbox.spec.grant
    {
        watch.note(&format!(
            "if an earlier run has removed what the program needs, `heatshield workspace reset \
             {group}` starts afresh"
        ));
    }
    sandbox.end_program();
    watch.collect_output();
    watch.program.as_mut().map(Source::abandon).transpose()?;
    let [stdout, stderr] = watch.program.take().and_then(|source| source.kept).unwrap_or_default();

    Ok(match exit {
        None => Err(Error::TimedOut),
        Some(Exit::Breach(limit)) => return Err(Halt::Breach(limit)),
        Some(Exit::NotStarted(error)) => Err(error),
        Some(Exit::Code(_)) if command.output == Output::Captured && stdout.dropped > 0 => {
            let program = &command.program;
            Err(Error::Failed(format!(
                "{program} printed more than the 64 MiB that can be captured"
            )))
        }
        Some(Exit::Code(code)) => {
            Ok(Finished { code, stdout: stdout.into_bytes(), stderr: stderr.into_bytes() })
        }
    })
}

/// `None` if the hook's own timeout for the program ran out.
fn wait(
    timeout: Option<Duration>,
    sandbox: &mut Sandbox,
    watch: &mut Watch<'_>,
    services: &mut Services<'_>,
) -> Result<Option<Exit>, Halt> {
    let (started, poller) = (Instant::now(), sandbox.poll_processes());
    loop {
        let fds =
            sandbox.program_fd().into_iter().chain(sandbox.service_listener().map(AsFd::as_fd));
        watch.wait_for_any(&Vec::from_iter(fds.map(|fd| (fd, PollFlags::IN))))?;
        services.serve(sandbox, watch)?;
        // At its limit on memory the kernel may have killed init, so the limits are asked first.
        let exit = sandbox.program_exit();
        if let Some(limit) =
            poller.as_ref().and_then(Poller::found).or_else(|| sandbox.cgroup_breach())
        {
            return Err(Halt::Breach(limit));
        } else if let Some(exit) = exit? {
            return Ok(Some(exit));
        } else if watch.worker_is_gone() {
            return Err(Halt::WorkerGone);
        } else if timeout.is_some_and(|timeout| started.elapsed() > timeout) {
            return Ok(None);
        }
    }
}

/// A shell ends with this status if it may not start a program, and says only "Permission denied".
fn noexec_note(code: i32, spec: &SandboxSpec) -> Option<String> {
    const CANNOT_EXECUTE: i32 = 126;
    let places = (code == CANNOT_EXECUTE && spec.view.kind == ViewKind::Machine)
        .then(noexec_places)
        .filter(|places| !places.is_empty())?;
    Some(format!(
        "status {code} says that a program could not be started. None can in these, which are \
         mounted noexec: {}",
        places.join(", ")
    ))
}

/// Words for the two signals with which the kernel silently ends a process at a resource limit. A
/// shell reports its child's signal as 128 and the number, but a script may also choose that status.
fn signal_note(code: i32, grant: &Grant) -> Option<String> {
    let cause = match if code > 128 { code - 128 } else { -code } {
        libc::SIGXFSZ if grant.exec != Exec::Host => {
            format!("SIGXFSZ, which comes if {}", grant.breach(Limit::Disk))
        }
        libc::SIGXFSZ => "SIGXFSZ: a file grew past the limit on file size (`ulimit -f`)".into(),
        libc::SIGXCPU => "SIGXCPU: a process used up its limit on CPU time (`ulimit -t`)".into(),
        _ => return None,
    };
    Some(format!("status {code} stands for {cause}"))
}
