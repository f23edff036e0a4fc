//! A unit test must not restart the services of the machine that it runs on.

use crate::services::Action;
use crate::{Error, Result};

fn no_host<T>() -> Result<T> {
    Err(Error::new("units can be reached only under heatshield; use `heatshield hook run`"))
}

pub fn control(_: Action, _: &str) -> Result<()> {
    no_host()
}

pub fn daemon_reload() -> Result<()> {
    no_host()
}

pub fn is_active(_: &str) -> Result<bool> {
    no_host()
}

pub fn is_enabled(_: &str) -> Result<bool> {
    no_host()
}
