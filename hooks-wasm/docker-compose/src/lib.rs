//! The group `docker-compose`: the config is the compose file of a project named as the deployment.

mod compose;
mod env_files;
mod project_name;
mod python;
mod services;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use heatshield_hook::{Deployment, Outputs, Result, files, tool};

heatshield_hook::hook!(apply, prune);

/// A project counts as started for as long as its directory holds this file.
const COMPOSE_FILE: &str = "docker-compose.yml";

fn apply(deployment: &Deployment) -> Result<Outputs> {
    if deployment.action == "DELETE" || !tool::has_config(deployment) {
        return Ok(Outputs::new());
    }
    let env_files = env_files::wanted(deployment)?;
    let project = write_project(&deployment.config_dir, deployment)?;
    for (name, content) in env_files {
        let path = project.join(name);
        files::create_dir(path.parent().unwrap_or(&project), 0o700)?;
        files::write(path, content, 0o600)?;
    }
    Outputs::new().exit(compose::run(&project, &["up", "-d", "--no-build"])?)
}

/// One project's trouble is only a warning, since a failure would hold up every deployment.
fn prune(config_dir: &Path, current: &[Deployment]) -> Result<()> {
    let listed: HashSet<PathBuf> = current.iter().map(|one| config_dir.join(&one.name)).collect();
    let (mut kept, mut withdrawn) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(config_dir)? {
        let project = entry?.path();
        if project.join(COMPOSE_FILE).is_file() {
            if listed.contains(&project) { &mut kept } else { &mut withdrawn }.push(project);
        }
    }
    let names_in_use = LazyCell::new(|| Vec::from_iter(kept.iter().map(|it| project_name::of(it))));
    for project in withdrawn {
        let is_taken_over = !kept.is_empty() && names_in_use.contains(&project_name::of(&project));
        if let Err(error) = end(&project, is_taken_over) {
            eprintln!(
                "failed to kill {project:?}, and will try again while it holds {COMPOSE_FILE}: {error}"
            );
        }
    }
    for deployment in current.iter().filter(|deployment| tool::has_config(deployment)) {
        if let Err(error) = write_project(config_dir, deployment) {
            eprintln!("{error}");
        }
    }
    Ok(())
}

fn write_project(config_dir: &Path, deployment: &Deployment) -> Result<PathBuf> {
    let project = config_dir.join(tool::file_name("deployment name", &deployment.name)?);
    files::create_dir(&project, 0o700)?;
    files::write(project.join(COMPOSE_FILE), tool::yaml_config(deployment), 0o600)?;
    Ok(project)
}

/// The containers of a project that `is_taken_over` are those of a listed deployment.
fn end(project: &Path, is_taken_over: bool) -> Result<()> {
    if !is_taken_over {
        // `down` would also remove the containers, and with them data that a successor may take over.
        compose::quietly(project, "kill")?;
    }
    Ok(fs::remove_file(project.join(COMPOSE_FILE))?)
}
