//! Answers a worker's requests, each checked against the grant.

use serde::Serialize;

use super::helper::Helper;
use super::place::Place;
use super::watch::{Halt, Watch};
use super::{Activity, Run, modes, network, program};
use crate::http::Client;
use crate::model::Exec;
use crate::paths::Paths;
use crate::policy::Refusal;
use crate::text::clipped;
use crate::worker::protocol::{self, Ending, HttpError, Request};
use crate::worker::wit::{Command, Finished, RunError};

/// How many different programs, hosts and refusals one record holds.
const NOTE_LIMIT: usize = 32;
const NOTE_LENGTH: usize = 512;

pub struct Server<'a> {
    pub paths: &'a Paths,
    pub client: &'a Client,
    pub run: Run<'a>,
    pub place: &'a Place,
    pub activity: &'a mut Activity,
}

impl Server<'_> {
    pub fn serve(&mut self, worker: &mut Helper, watch: &mut Watch<'_>) -> Result<Ending, Halt> {
        loop {
            let answer = match worker.receive(watch)? {
                Request::Done(ending) => return Ok(ending),
                Request::Refused(refusal) => {
                    self.refuse(refusal);
                    continue;
                }
                Request::Run { command, tee } => frame(&self.run_program(&command, tee, watch)?),
                Request::SetMode { path, mode } => {
                    let set = modes::set(self.place, &path, mode);
                    frame(&set.unwrap_or_else(|refusal| Err(self.refuse(refusal))))
                }
                Request::Http(request) => {
                    let (grant, time_left) = (self.run.grant, watch.time_left());
                    let hosts = &mut self.activity.hosts;
                    let called = |origin: String| note(hosts, origin);
                    let reply = network::relay(self.client, grant, request, time_left, called);
                    frame(&reply.unwrap_or_else(|refusal| {
                        self.refuse(refusal);
                        Err(HttpError::Denied)
                    }))
                }
            };
            worker.send(&answer?, watch)?;
        }
    }

    fn run_program(
        &mut self,
        command: &Command,
        tee: bool,
        watch: &mut Watch<'_>,
    ) -> Result<Result<Finished, RunError>, Halt> {
        if self.run.grant.exec == Exec::None {
            self.refuse(Refusal::Exec(command.program.clone()));
            return Ok(Err(RunError::Denied("the hook may not run programs".into())));
        }
        note(&mut self.activity.programs, clipped(&command.program, NOTE_LENGTH));
        program::run(self.paths, self.run.grant, self.place, command, tee, watch)
    }

    fn refuse(&mut self, mut refusal: Refusal) -> String {
        let subject = refusal.subject_mut();
        *subject = clipped(subject, NOTE_LENGTH);
        note(&mut self.activity.refusals, refusal);
        "not granted".into()
    }
}

fn note<T: PartialEq>(notes: &mut Vec<T>, new: T) {
    if notes.len() < NOTE_LIMIT && !notes.contains(&new) {
        notes.push(new);
    }
}

fn frame(answer: &impl Serialize) -> Result<Vec<u8>, Halt> {
    Ok(protocol::encode(answer)?)
}
