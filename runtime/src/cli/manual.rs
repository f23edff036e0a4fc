//! Man pages and shell completions, made from the commands that this very build has.

use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::files;

/// Writes them below the current directory, which stands for `/usr/share`.
pub fn write() -> Result<()> {
    let pages = Path::new("man/man1");
    files::create_dir(pages, 0o755)?;
    clap_mangen::generate_to(Cli::command(), pages)?;

    for (shell, dir, name) in [
        (Shell::Bash, "bash-completion/completions", "heatshield"),
        (Shell::Fish, "fish/vendor_completions.d", "heatshield.fish"),
        (Shell::Zsh, "zsh/site-functions", "_heatshield"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "heatshield", &mut script);
        files::create_dir(Path::new(dir), 0o755)?;
        files::replace(&Path::new(dir).join(name), script, 0o644)?;
    }
    Ok(())
}
