//! What parallel runs have to tell a person. It is kept until it can be shown one run at a time.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use crate::deploy::{Observer, Report};
use crate::model::{Deployment, Entry};
use crate::mutex::locked;
use crate::run::Stream;

/// The most of one run's output that waits to be shown. Its log has the rest.
const BACKLOG_LIMIT: usize = 1 << 20;
const CUT: &[u8] = b"\n[heatshield: output is left out here; `heatshield logs` has it]\n";

#[derive(Clone, Default)]
pub struct Transcript(Arc<Mutex<Backlog>>);

#[derive(Default)]
struct Backlog {
    events: Vec<Event>,
    bytes: usize,
    started: Option<Instant>,
    is_closed: bool,
}

enum Event {
    Started(Entry),
    Compiling(String),
    Output(Stream, Vec<u8>),
    Finished(Box<Report>),
}

impl Transcript {
    /// Nothing more will be added.
    pub fn close(&self) {
        self.lock().is_closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    /// Passes on what has happened since the last call. Returns whether that was the end.
    pub fn replay(&self, observer: &mut dyn Observer) -> bool {
        let (events, is_closed) = {
            let mut backlog = self.lock();
            backlog.bytes = 0;
            (std::mem::take(&mut backlog.events), backlog.is_closed)
        };
        for event in events {
            match event {
                Event::Started(entry) => observer.started(&entry.open()),
                Event::Compiling(source) => observer.compiling(&source),
                Event::Output(stream, bytes) => observer.output(stream, &bytes),
                Event::Finished(report) => observer.finished(*report),
            }
        }
        is_closed
    }

    fn lock(&self) -> MutexGuard<'_, Backlog> {
        locked(&self.0)
    }
}

impl Observer for Transcript {
    fn started(&mut self, deployment: &Deployment) {
        let mut backlog = self.lock();
        backlog.started = Some(Instant::now());
        backlog.events.push(Event::Started(deployment.into()));
    }

    fn compiling(&mut self, source: &str) {
        self.lock().events.push(Event::Compiling(source.into()));
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        let mut backlog = self.lock();
        if backlog.bytes > BACKLOG_LIMIT {
            return;
        }
        backlog.bytes += bytes.len();
        match backlog.events.last_mut() {
            Some(Event::Output(last, earlier)) if *last == stream => earlier.extend(bytes),
            _ => backlog.events.push(Event::Output(stream, bytes.into())),
        }
        if backlog.bytes > BACKLOG_LIMIT {
            backlog.events.push(Event::Output(Stream::Stderr, CUT.into()));
        }
    }

    fn finished(&mut self, report: Report) {
        let mut backlog = self.lock();
        let took = backlog.started.map(|started| started.elapsed());
        backlog.events.push(Event::Finished(Report { took, ..report }.into()));
    }
}
