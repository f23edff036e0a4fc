//! What an agent tells the passes that it starts.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::merge::Decisions;
use crate::paths::Paths;
use crate::settings::Arguments;

/// Linux starts no program that has a variable of 128 KiB or more, with its name.
const VARIABLE_LIMIT: usize = (128 << 10) - 64;

/// It travels in the variable [`Handover::VARIABLE`]: as JSON, or as the path of a file of JSON.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Handover {
    pub arguments: Arguments,
    pub always_merge: bool,
    pub files: Vec<PathBuf>,
    pub reached_heat: Option<SystemTime>,
    /// Which configs are among `files`, and why the others are not. The cache may list more by now.
    pub decisions: Option<Decisions>,
    /// Whether the agent will send what the pass leaves undelivered.
    pub resends: bool,
    /// Whether the agent will see to the parallel deployments that the pass puts in its queue.
    pub serves_queue: bool,
}

/// Something that cannot go in a variable. It must be kept until the command has ended.
pub enum Attachment {
    /// It outlives an agent that is stopped, as the pass does.
    OnDisk(tempfile::TempPath),
    InMemory(File),
}

impl Handover {
    pub const VARIABLE: &str = "HEATSHIELD_AGENT";

    pub fn from_environment() -> Option<Self> {
        let text = std::env::var(Self::VARIABLE).ok()?;
        let json = if text.starts_with('/') { std::fs::read_to_string(text).ok()? } else { text };
        serde_json::from_str(&json).ok()
    }

    /// Puts itself and the list of files in the command's environment.
    pub fn give_to(&self, command: &mut Command, paths: &Paths) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        let mut attach = |json: String| -> Result<PathBuf> {
            let attachment = Attachment::new(paths, &json)?;
            let path = attachment.path();
            attachments.push(attachment);
            Ok(path)
        };
        let joined = std::env::join_paths(&self.files)?;
        if joined.len() < VARIABLE_LIMIT {
            command.env("OS_CONFIG_FILES", joined);
        } else {
            // Both we and the Python os-apply-config turn to this when the other is unset.
            let index = attach(serde_json::to_string(&self.files)?)?;
            command.env_remove("OS_CONFIG_FILES").env("OS_CONFIG_FILES_PATH", index);
        }
        let json = serde_json::to_string(self)?;
        // Credentials stay out of the environment, which parts may print.
        if json.len() < VARIABLE_LIMIT && self.arguments.unwritten.is_none() {
            command.env(Self::VARIABLE, json);
        } else {
            command.env(Self::VARIABLE, attach(json)?);
        }
        Ok(attachments)
    }
}

impl Attachment {
    fn new(paths: &Paths, text: &str) -> Result<Self> {
        let dir = paths.runtime_dir();
        let on_disk = || -> Result<Self> {
            files::create_dir(&dir, 0o700)?;
            let file = tempfile::Builder::new().prefix("handover-").tempfile_in(&dir)?;
            std::fs::write(&file, text)?;
            Ok(Self::OnDisk(file.into_temp_path()))
        };
        on_disk().or_else(|_| Ok(Self::InMemory(files::input_from(text)?)))
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::OnDisk(path) => path.to_path_buf(),
            Self::InMemory(file) => {
                format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
            }
        }
    }
}
