//! Says on stderr what a long job is doing, and that it is still doing it.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::deploy::Observer;

const INTERVAL: Duration = Duration::from_secs(10);

/// Falls silent when dropped.
pub struct Progress(Sender<String>);

impl Progress {
    pub fn new() -> Self {
        let (sender, steps) = mpsc::channel::<String>();
        thread::spawn(move || {
            let Ok(mut step) = steps.recv() else { return };
            let mut began = Instant::now();
            loop {
                match steps.recv_timeout(INTERVAL) {
                    Ok(next) => (step, began) = (next, Instant::now()),
                    Err(RecvTimeoutError::Timeout) => {
                        note(&format!("still {step} after {} s", began.elapsed().as_secs()));
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self(sender)
    }

    pub fn step(&self, step: &str) {
        note(step);
        let _ = self.0.send(step.into());
    }
}

impl Observer for Progress {
    fn compiling(&mut self, _: &str) {
        self.step("compiling to machine code");
    }
}

/// A line for the person, apart from the command's result.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "heatshield: {}", crate::text::indented(text, "  "));
}
