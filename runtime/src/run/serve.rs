//! Answers a worker's requests. Each capability checks its own, and the audit record gets the result.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::io::Errno;

use super::services::{ServiceFailure, Services};
use super::watch::{Halt, Watch};
use super::{Activity, program};
use crate::capability::{self, Refusal, files, host_name, http, links, owners, programs, services};
use crate::http::Client;
use crate::policy::Identity;
use crate::sandbox::{Sandbox, resolved};
use crate::text::clipped;
use crate::worker::protocol::{self, Ending, Request};

/// How many different programs, hosts and refusals one record holds, and how much of each.
const NOTE_LIMIT: usize = 32;
const NOTE_LENGTH: usize = 512;
const NOT_GRANTED: &str = "not granted";

pub struct Server<'a, 'w> {
    pub client: &'a Client,
    pub sandbox: &'a mut Sandbox,
    pub watch: &'a mut Watch<'w>,
    pub activity: &'a mut Activity,
    pub services: Services<'a>,
    /// Where the worker says that its hook crashed.
    pub place: &'a mut Option<String>,
}

impl Server<'_, '_> {
    pub fn serve(&mut self) -> Result<Ending, Halt> {
        loop {
            match self.watch.receive(&mut self.sandbox.worker)? {
                Request::Done(ending) => return Ok(ending),
                Request::Refused(refusal) => {
                    self.refused(Refusal::Files(refusal.clipped(NOTE_LENGTH)))
                }
                Request::Place(place) => *self.place = Some(place),
                Request::PartlyConfined => self.activity.landlock_abi = 0,
                Request::Use(request) => {
                    let answer = self.answer(request)?;
                    self.watch.send(&mut self.sandbox.worker, &answer)?;
                }
            }
        }
    }

    fn answer(&mut self, request: capability::Request) -> Result<Vec<u8>, Halt> {
        Ok(match request {
            capability::Request::Run(command) => protocol::encode(&self.run(&command)?),
            capability::Request::SetMode(request) => protocol::encode(&self.set_mode(request)),
            capability::Request::SetOwner(request) => protocol::encode(&self.set_owner(&request)),
            capability::Request::Link(request) => protocol::encode(&self.link(&request)),
            capability::Request::HostName => protocol::encode(&self.host_name()),
            capability::Request::Http(request) => protocol::encode(&self.send(request)?),
            capability::Request::Services(request) => {
                protocol::encode(&self.call_systemctl(&request)?)
            }
        }?)
    }

    fn run(
        &mut self,
        command: &programs::Command,
    ) -> Result<Result<programs::Finished, programs::Error>, Halt> {
        let program = clipped(&command.program, NOTE_LENGTH);
        if let Err(refusal) = programs::check(self.sandbox.spec.grant.exec, &program) {
            self.refused(Refusal::Programs(refusal));
            return Ok(Err(programs::Error::Denied));
        }
        self.activity.is_partial |= !note(&mut self.activity.programs, program);
        program::run(command, self.sandbox, self.watch, &mut self.services)
    }

    fn call_systemctl(&mut self, request: &services::Request) -> Result<programs::Finished, Halt> {
        Ok(match self.services.answer(request, self.sandbox, self.watch)? {
            services::Answer::Finished(finished) => finished,
            // A component has no `systemctl` of its own to run.
            services::Answer::QueryInCopy(_) | services::Answer::ChangeInCopy(_) => {
                programs::Finished::default()
            }
        })
    }

    fn set_mode(&mut self, files::SetMode { path, mode }: files::SetMode) -> Result<(), String> {
        self.change_file(&path, |sandbox, dir, rest| {
            files::set_mode(dir, rest, mode, sandbox.file_owners())
        })
    }

    fn set_owner(&mut self, request: &owners::SetOwner) -> Result<(), String> {
        self.change_file(&request.path, |sandbox, dir, rest| {
            let accounts = |file: &Path| sandbox.read_accounts(file);
            owners::set(dir, rest, request, &sandbox.authority_over_owners(), accounts)
        })
    }

    fn link(&mut self, request: &links::Link) -> Result<(), String> {
        // Resolving a path costs the pass a call for each part, and the kernel takes no longer one.
        if request.path.len().max(request.target.len()) >= libc::PATH_MAX as usize {
            return Err(io::Error::from(Errno::NAMETOOLONG).to_string());
        }
        let spec = &self.sandbox.spec;
        let target = match spec.identity {
            // A grant may hold files that are closed to a tenant, and a link could lead root to them.
            _ if spec.tenant => None,
            // Its programs can make any link in the copy, and a commit checks them all.
            Identity::RootOfCopy => Some(PathBuf::from(&request.target)),
            _ => request.checked_target(&spec.grant.files.write, resolved),
        };
        let Some(target) = target else {
            return Err(self.refused_file(files::Refusal::Symlink(request.path.clone())));
        };
        self.change_file(&request.path, |sandbox, dir, rest| {
            request.make(dir, rest, &target, &sandbox.file_owners())
        })
    }

    /// Calls `change` with the writable directory that holds `path`, and the rest of that path.
    fn change_file(
        &mut self,
        path: &str,
        change: impl FnOnce(&Sandbox, &Dir, &Path) -> io::Result<()>,
    ) -> Result<(), String> {
        let Some(opened) = self.sandbox.open_dir(Path::new(path)) else {
            return Err(self.refused_file(files::Refusal::Write(path.into())));
        };
        let changed = opened.and_then(|(dir, rest)| change(self.sandbox, &dir, &rest));
        changed.map_err(|error| error.to_string())
    }

    fn host_name(&mut self) -> Result<String, String> {
        let grant = &self.sandbox.spec.grant;
        host_name::read(&grant.files, grant.exec).map_err(|refusal| self.refused_file(refusal))
    }

    /// Returns what the hook is told.
    fn refused_file(&mut self, refusal: files::Refusal) -> String {
        self.refused(Refusal::Files(refusal.clipped(NOTE_LENGTH)));
        NOT_GRANTED.into()
    }

    fn send(&mut self, request: http::Request) -> Result<Result<http::Reply, http::Error>, Halt> {
        let granted = self.sandbox.spec.grant.http.clone();
        match self.watch.in_background(move || granted.check(request))? {
            Ok(approved) => {
                let (client, origin) = (self.client.clone(), approved.origin().to_string());
                self.activity.is_partial |= !note(&mut self.activity.hosts, origin);
                self.watch.in_background(move || approved.send(&client))
            }
            Err(error) => {
                if let http::Error::Denied(http::Refusal::Http(origin)) = &error {
                    self.refused(Refusal::Http(http::Refusal::Http(clipped(origin, NOTE_LENGTH))));
                }
                Ok(Err(error))
            }
        }
    }

    /// Records where the run's programs went through its proxy and its `tcp` addresses.
    pub fn record_destinations(&mut self) {
        let destinations = self.sandbox.destinations();
        for reached in destinations.reached {
            self.activity.is_partial |= !note(&mut self.activity.hosts, reached);
        }
        destinations.refused.into_iter().for_each(|refusal| self.refused(Refusal::Http(refusal)));
    }

    /// The call of `systemctl` that has failed the deployment, if one has.
    pub fn take_service_failure(&mut self) -> Option<ServiceFailure> {
        let failure = self.services.failure.take()?;
        if let ServiceFailure::Refused(refusal) = &failure {
            self.refused(Refusal::Services(refusal.clone()));
        }
        Some(failure)
    }

    fn refused(&mut self, refusal: Refusal) {
        self.activity.is_partial |= !note(&mut self.activity.refusals, refusal);
    }
}

/// Returns whether `notes` holds it now.
fn note<T: PartialEq>(notes: &mut Vec<T>, new: T) -> bool {
    let is_known = notes.contains(&new);
    let has_room = notes.len() < NOTE_LIMIT;
    if !is_known && has_room {
        notes.push(new);
    }
    is_known || has_room
}
