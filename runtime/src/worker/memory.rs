//! One budget for all of a hook's memories and tables. Wasmtime's own limit is for each.

use std::fmt;

use wasmtime::{ResourceLimiter, Result};

pub struct Budget {
    left: Option<u64>,
}

#[derive(Debug)]
pub struct Exhausted;

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        Self { left: limit }
    }

    /// A trap, not a refusal, so that the hook cannot hide the cause.
    fn spend(&mut self, bytes: usize) -> Result<bool> {
        if let Some(left) = &mut self.left {
            *left = left.checked_sub(bytes as u64).ok_or(Exhausted)?;
        }
        Ok(true)
    }
}

impl ResourceLimiter for Budget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.spend(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.spend((desired - current).saturating_mul(size_of::<usize>()))
    }

    /// Each reserves 4 GiB of address space.
    fn memories(&self) -> usize {
        64
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("out of memory")
    }
}

impl std::error::Error for Exhausted {}
