//! Sends results from a thread of its own, so that a slow Heat holds up no deployment.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Courier, Delivery};
use crate::http::Backoff;
use crate::model::{Deployment, DeploymentId, Outcome};
use crate::run::stop;
use crate::signal::Target;

/// A result that only this process has is worth waiting for, whatever the caller's patience.
const UNSAVED_PATIENCE: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(100);

pub struct Outbox {
    mail: Sender<Mail>,
    thread: JoinHandle<Vec<(DeploymentId, String)>>,
}

enum Mail {
    Letter(Box<Letter>),
    Close(Duration),
}

struct Letter {
    deployment: Deployment,
    unsaved: Option<Outcome>,
    is_fresh: bool,
    backoff: Backoff,
    due: Instant,
}

impl Outbox {
    pub fn open(courier: Courier) -> Self {
        let (mail, inbox) = mpsc::channel();
        let round = Round {
            courier,
            waiting: VecDeque::new(),
            failed: HashMap::new(),
            silent: HashMap::new(),
        };
        Self { mail, thread: thread::spawn(move || round.run(&inbox)) }
    }

    pub fn post(&self, deployment: &Deployment, unsaved: Option<Outcome>, is_fresh: bool) {
        let (deployment, backoff, due) =
            (deployment.clone(), Backoff::for_signals(), Instant::now());
        let _ = self.mail.send(Mail::Letter(Box::new(Letter {
            deployment,
            unsaved,
            is_fresh,
            backoff,
            due,
        })));
    }

    /// Every result gets a first attempt. Later ones are made only within `patience`.
    pub fn close(self, patience: Duration) -> Vec<(DeploymentId, String)> {
        let _ = self.mail.send(Mail::Close(patience));
        self.thread.join().unwrap_or_default()
    }
}

struct Round {
    courier: Courier,
    waiting: VecDeque<Letter>,
    failed: HashMap<DeploymentId, String>,
    /// Servers that let a request time out, and until when they are left alone. Else a long list
    /// would wait that long for each of its results.
    silent: HashMap<url::Origin, (Instant, String)>,
}

impl Round {
    fn run(mut self, inbox: &Receiver<Mail>) -> Vec<(DeploymentId, String)> {
        self.courier.sender.client.warm_up();
        let mut closed: Option<(Instant, Duration)> = None;
        loop {
            if let Some((at, patience)) = closed {
                let worth = |letter: &Letter| {
                    if letter.unsaved.is_some() { UNSAVED_PATIENCE } else { patience }
                };
                self.waiting.retain(|letter| letter.due < at + worth(letter) && !stop::requested());
                if self.waiting.is_empty() {
                    return self.failed.into_iter().collect();
                }
            }
            match inbox.recv_timeout(TICK) {
                Ok(Mail::Letter(letter)) => self.attempt(*letter),
                Ok(Mail::Close(patience)) => closed = Some((Instant::now(), patience)),
                Err(RecvTimeoutError::Disconnected) => return Vec::new(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            for _ in 0..self.waiting.len() {
                match self.waiting.pop_front() {
                    Some(letter) if letter.due <= Instant::now() => self.attempt(letter),
                    letter => self.waiting.extend(letter),
                }
            }
        }
    }

    fn attempt(&mut self, mut letter: Letter) {
        let id = letter.deployment.id.clone();
        let targets = Target::all(&letter.deployment).unwrap_or_default();
        let server = targets.first().map(|target| target.url().origin());
        let delivery = match server.as_ref().and_then(|server| self.silent.get(server)) {
            Some((until, cause)) if Instant::now() < *until => {
                Delivery::Later { cause: cause.clone(), timed_out: false }
            }
            _ => self.courier.deliver(&letter.deployment, letter.unsaved.as_ref(), letter.is_fresh),
        };
        match delivery {
            Delivery::Done | Delivery::Stale => _ = self.failed.remove(&id),
            Delivery::Never(cause) => _ = self.failed.insert(id, cause),
            Delivery::Later { cause, timed_out } => {
                if let Some(server) = server.filter(|_| timed_out) {
                    self.silent
                        .insert(server, (Instant::now() + Duration::from_secs(10), cause.clone()));
                }
                self.failed.insert(id, cause);
                letter.due = Instant::now() + letter.backoff.pause();
                self.waiting.push_back(letter);
            }
        }
    }
}
