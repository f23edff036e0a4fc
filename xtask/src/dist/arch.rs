//! The architecture that a release is for, and the tools that differ when it is not this machine's.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

use super::output;

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub fn of_this_machine() -> Result<Self> {
        env::consts::ARCH.parse()
    }

    /// As Rust, rpm and `uname` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    pub fn is_foreign(self) -> bool {
        self.name() != env::consts::ARCH
    }

    pub fn c_compiler(self) -> String {
        if self.is_foreign() { format!("{}-linux-gnu-gcc", self.name()) } else { "cc".into() }
    }

    fn emulator(self) -> String {
        format!("qemu-{}", self.name())
    }

    /// Each program that building for it takes beyond the usual, and what to install for that.
    pub fn tools(self) -> Vec<(String, String)> {
        if !self.is_foreign() {
            return Vec::new();
        }
        let (gnu_name, debian_name) = (self.name().replace('_', "-"), self.debian_name());
        let packages = format!("gcc-{gnu_name}-linux-gnu and libc6-dev-{debian_name}-cross");
        vec![(self.c_compiler(), packages), (self.emulator(), "qemu-user".into())]
    }

    /// Starts a static binary of this architecture.
    pub fn command(self, binary: &Path) -> Command {
        if !self.is_foreign() {
            return Command::new(binary);
        }
        let mut emulator = Command::new(self.emulator());
        emulator.arg(binary);
        emulator
    }

    /// The major and minor version of the C library that is linked into the binary.
    pub fn glibc_version(self) -> Result<(u32, u32)> {
        let mut compiler = Command::new(self.c_compiler());
        compiler.args(["-E", "-dM", "-include", "features.h", "-"]).stdin(Stdio::null());
        let macros = output(&mut compiler)?;
        let number = |name: &str| -> Result<u32> {
            let definition = format!("#define {name} ");
            let value = macros.lines().find_map(|line| line.strip_prefix(&definition));
            Ok(value.context("the C library is not glibc")?.parse()?)
        };
        Ok((number("__GLIBC__")?, number("__GLIBC_MINOR__")?))
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "x86_64" | "amd64" => Ok(Self::X86_64),
            "aarch64" | "arm64" => Ok(Self::Aarch64),
            _ => bail!("heatshield is for x86_64 and aarch64, not {name:?}"),
        }
    }
}
