//! `process`: the pass decides, and starts the program.

use wasmtime::Result;

use super::link::bindings::heatshield::hook::process::Host;
use super::protocol::Request;
use super::wit::{Command, Finished, RunError};
use super::{State, ask};

impl Host for State {
    fn run(&mut self, command: Command) -> Result<Result<Finished, RunError>> {
        ask(&Request::Run { command, tee: false })
    }

    fn tee(&mut self, command: Command) -> Result<Result<Finished, RunError>> {
        ask(&Request::Run { command, tee: true })
    }
}
