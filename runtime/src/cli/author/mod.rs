#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(_: &crate::paths::Paths, command: Command) -> anyhow::Result<std::process::ExitCode> {
    match command {}
}
