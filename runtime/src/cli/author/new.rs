use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

/// Start a hook that turns the input `name` into the output `greeting`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook new greet --lang go")]
pub struct Args {
    /// The directory to make, which also names the hook and its group
    name: PathBuf,

    /// The language to write it in
    #[arg(long, default_value = "rust", value_parser = ["rust", "go", "python", "js", "ts", "c"])]
    lang: String,
}

#[cfg(feature = "author")]
pub fn run(args: Args) -> Result<ExitCode> {
    use crate::author::{self, Language};
    use crate::{say, text};

    let language = Language::named(&args.lang)?;
    author::create(&args.name, language)?;
    say!("Created {}. In that directory:", text::inert(&args.name.to_string_lossy()));
    say!("  heatshield hook build");
    say!("  heatshield hook run --input name=world");
    say!("  {}", language.test_command);
    Ok(ExitCode::SUCCESS)
}

#[cfg(not(feature = "author"))]
pub fn run(_: Args) -> Result<ExitCode> {
    Err(super::left_out("new"))
}
