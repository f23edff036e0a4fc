//! Carries out a run's calls of `systemctl`. One that changes a unit is a checkpoint: the run is
//! frozen, its changes so far become real, and the machine's own `systemctl` runs.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rustix::event::PollFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Simulation;
use super::watch::{Halt, Watch};
use crate::capability::programs::Finished;
use crate::capability::services::{Answer, Call, Effect, Message, Refusal, Request};
use crate::changes::{self, Objections, Transaction};
use crate::files;
use crate::sandbox::Sandbox;
use crate::worker::protocol;

/// Each checkpoint reads the upper layers again, so their number has a limit.
pub(super) const CHECKPOINT_LIMIT: usize = 1000;
const REQUEST_LIMIT: usize = 128 << 10;
const OUTPUT_LIMIT: u64 = 4 << 20;
/// How long a program may take to say what it wants, or to take the answer.
const PATIENCE: Duration = Duration::from_secs(30);
const CHECKPOINT_REFUSED: &str =
    "the changes so far were refused; the deployment's result says why";

pub struct Services<'a> {
    /// `None` unless the run is to commit.
    transaction: Option<&'a mut Transaction>,
    /// `None` unless the run is part of a plan.
    pub simulation: Option<Simulation>,
    checkpoints: usize,
    /// Once there is one, the deployment fails whatever the hook makes of it.
    pub failure: Option<ServiceFailure>,
}

pub enum ServiceFailure {
    Refused(Refusal),
    Checkpoint(Objections),
}

impl<'a> Services<'a> {
    pub fn new(transaction: Option<&'a mut Transaction>, simulation: Option<Simulation>) -> Self {
        Self { transaction, simulation, checkpoints: 0, failure: None }
    }

    /// Answers the next program in the copy that has called, if one has.
    pub fn serve(&mut self, sandbox: &mut Sandbox, watch: &mut Watch<'_>) -> Result<(), Halt> {
        let Some(Ok((mut caller, _))) = sandbox.service_listener().map(|socket| socket.accept())
        else {
            return Ok(());
        };
        caller.set_nonblocking(true)?;
        let Some(message) = receive(&mut caller, watch)? else {
            return Ok(());
        };
        let answer = match message {
            Message::Call(request) => protocol::encode(&self.answer(&request, sandbox, watch)?)?,
            Message::Linked(paths) => {
                if let Some(simulation) = &mut self.simulation {
                    simulation.note_links(paths);
                }
                protocol::encode(&())?
            }
            Message::Made(made) => {
                if let Some(simulation) = &mut self.simulation {
                    simulation.note_made(made);
                }
                protocol::encode(&())?
            }
        };
        let (mut rest, began) = (answer.as_slice(), Instant::now());
        while !rest.is_empty() && began.elapsed() < PATIENCE {
            match caller.write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    watch.wait(Some((caller.as_fd(), PollFlags::OUT)))?;
                }
                Err(_) => break,
            }
        }
        Ok(())
    }

    pub fn answer(
        &mut self,
        request: &Request,
        sandbox: &mut Sandbox,
        watch: &mut Watch<'_>,
    ) -> Result<Answer, Halt> {
        let services = &sandbox.spec.grant.services;
        let checked = match services.check(request) {
            // Without a copy or a grant, a hook learns nothing of the machine.
            Ok(call) if services.0.is_empty() && sandbox.layout().is_none() => {
                Err(Refusal::Ungranted(call.verb.name.into()))
            }
            checked => checked,
        };
        let call = match checked {
            Ok(call) => call,
            Err(refusal) => {
                if let Some(simulation) = &mut self.simulation
                    && sandbox.spec.stands_in_for_host()
                {
                    return Ok(simulation.answer_unknown(request));
                }
                let said = failed(&format!("policy does not let the hook {refusal}"));
                self.failure.get_or_insert(ServiceFailure::Refused(refusal));
                return Ok(Answer::Finished(said));
            }
        };
        if let Some(Simulation { checkpoints: Some(checkpoints), by_systemd, .. }) =
            &mut self.simulation
            && call.verb.effect != Effect::None
            && self.failure.is_none()
            && let Err(objections) = checkpoints.take(sandbox, by_systemd)
        {
            self.failure = Some(ServiceFailure::Checkpoint(objections));
            return Ok(Answer::Finished(failed(CHECKPOINT_REFUSED)));
        }
        if let Some(simulation) = self.simulation.as_mut().filter(|_| self.failure.is_none())
            && let Some(answer) = simulation.answer(&call, sandbox)
        {
            return Ok(answer);
        }
        let mut finished = if call.verb.effect == Effect::None {
            run(changes::systemctl(call.arguments()), watch)?
        } else if self.failure.is_some() {
            failed("an earlier call has failed the deployment, so this one was not made")
        } else {
            self.change(&call, sandbox, watch)?
        };
        finished.stdout = call.shown(finished.stdout);
        Ok(Answer::Finished(finished))
    }

    fn change(
        &mut self,
        call: &Call,
        sandbox: &mut Sandbox,
        watch: &mut Watch<'_>,
    ) -> Result<Finished, Halt> {
        if sandbox.spec.planned.is_some() {
            return Err(anyhow!("a plan changes no unit").into());
        }
        let (Some(transaction), Some(layout)) = (&mut self.transaction, sandbox.layout().cloned())
        else {
            // The hook's writes were real at once.
            return run(changes::systemctl(call.arguments()), watch);
        };
        self.checkpoints += 1;
        if self.checkpoints > CHECKPOINT_LIMIT {
            return Err(anyhow!("the hook changed units more than {CHECKPOINT_LIMIT} times").into());
        }
        sandbox.freeze()?;
        let ran = transaction
            .checkpoint(&layout)
            .and_then(|()| transaction.change_units(call, |command| run(command, watch)));
        // This comes last, so that the run also sees what the unit did.
        let refreshed = sandbox.refresh_view();
        sandbox.thaw();
        refreshed?;
        match ran.map_err(anyhow::Error::downcast) {
            Ok(ran) => ran,
            Err(Ok(objections)) => {
                self.failure = Some(ServiceFailure::Checkpoint(objections));
                Ok(failed(CHECKPOINT_REFUSED))
            }
            // A part of the changes may be real, so the rollback must not wait for the hook.
            Err(Err(error)) => Err(error.into()),
        }
    }
}

fn failed(why: &str) -> Finished {
    Finished { code: 1, stdout: Vec::new(), stderr: format!("heatshield: {why}\n").into() }
}

/// `None` if the caller went away, stalled or spoke nonsense, which harms only itself.
fn receive(caller: &mut UnixStream, watch: &mut Watch<'_>) -> Result<Option<Message>, Halt> {
    let (mut arrived, mut chunk, began) = (Vec::new(), [0; 4096], Instant::now());
    while arrived.len() < REQUEST_LIMIT && began.elapsed() < PATIENCE {
        match caller.read(&mut chunk) {
            Ok(count @ 1..) => arrived.extend(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                watch.wait(Some((caller.as_fd(), PollFlags::IN)))?;
            }
            _ => break,
        }
        if let Some((length, message)) = arrived.split_first_chunk()
            && message.len() >= u32::from_le_bytes(*length) as usize
        {
            return Ok(postcard::from_bytes(message).ok());
        }
    }
    Ok(None)
}

/// The run's limits and a cancellation end the wait, as a unit may take minutes to start.
fn run(mut command: Command, watch: &mut Watch<'_>) -> Result<Finished, Halt> {
    let [stdout, stderr] = [files::input_from("")?, files::input_from("")?];
    let mut child = match command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn() {
        Ok(child) => child,
        Err(error) => {
            return Ok(failed(&format!("failed to run the machine's systemctl: {error}")));
        }
    };
    let exited = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
    let status = loop {
        if let Some(status) = child.try_wait().context("failed to wait for systemctl")? {
            break status;
        }
        if let Err(halt) = watch.wait(exited.as_ref().map(|fd| (fd.as_fd(), PollFlags::IN))) {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(halt);
        }
    };
    let read = |mut file: File| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(OUTPUT_LIMIT).read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(Finished { code: status.code().unwrap_or(1), stdout: read(stdout)?, stderr: read(stderr)? })
}
