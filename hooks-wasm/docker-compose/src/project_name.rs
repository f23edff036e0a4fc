//! The name by which compose finds a project's containers. Several directories may have the same.

use std::fs;
use std::path::Path;

use crate::services::parse;
use crate::{COMPOSE_FILE, compose};

pub fn of(project: &Path) -> String {
    let read = |file: &str| fs::read_to_string(project.join(file)).ok();
    let name_in = |config: String| Some(parse(&config).ok()?["name"].as_str()?.to_owned());
    // Compose 1 prints no name, and no compose prints one while an env file is missing.
    let name = (compose::quietly(project, "config").ok().and_then(name_in))
        .or_else(|| set_in(&read(".env")?))
        .or_else(|| name_in(read(COMPOSE_FILE)?))
        .unwrap_or_else(|| project.file_name().unwrap_or_default().to_string_lossy().into());
    // Compose drops the other characters too, so `My.Shop` and `myshop` are one project.
    name.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric() && !"-_".contains(it), "")
}

fn set_in(env_file: &str) -> Option<String> {
    let mut settings = env_file.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings
        .rfind(|(name, _)| name.trim().trim_start_matches("export ") == "COMPOSE_PROJECT_NAME")?;
    value.split_whitespace().next().map(String::from)
}
