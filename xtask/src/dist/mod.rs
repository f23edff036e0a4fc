//! Writes all that a release consists of to `target/dist`. The sources are in `packaging/`.

mod arch;
mod binary;
mod components;
mod formats;
mod sbom;
mod sdks;
mod stage;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{SHA256, digest};

pub use arch::Arch;
pub use binary::build_binary;

use crate::workspace;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each program that packing takes, and the package that has it.
const TOOLS: [(&str, &str); 4] = [
    ("dpkg-deb", "dpkg"),
    ("rpmbuild", "rpm (on Fedora, rpm-build)"),
    ("npm", "npm"),
    ("pip3", "python3-pip"),
];

/// Given a binary, packs that one and builds nothing.
pub fn run(args: &[String]) -> Result<()> {
    let (arch, args) = match args {
        [flag, arch, rest @ ..] if flag == "--arch" => (arch.parse()?, rest),
        _ => (Arch::of_this_machine()?, args),
    };
    // Before the build, which takes minutes.
    let tools = TOOLS.map(|(tool, package)| (tool.to_owned(), package.to_owned()));
    for (tool, package) in tools.into_iter().chain(arch.tools()) {
        output(Command::new(&tool).arg("--version"))
            .with_context(|| format!("{tool} is needed; install {package}"))?;
    }
    let binary = match args {
        [] => components::while_rebuilt(|| build_binary(arch))?,
        [binary] if !binary.starts_with('-') => binary.into(),
        _ => bail!("usage: cargo xtask dist [--arch ARCH] [BINARY]"),
    };

    let suffix = if arch.is_foreign() { format!("-{}", arch.name()) } else { String::new() };
    let (work, dist) = (emptied("dist-work")?, emptied(&format!("dist{suffix}"))?);
    sdks::pack(&work.join("sdks"), &dist)?;
    let crates = sbom::Crates::linked(arch)?;
    let bill = crates.cyclonedx(&binary, arch)?;
    fs::write(dist.join(format!("heatshield-{VERSION}.cdx.json")), bill)?;
    let contents = stage::Contents { binary, arch, notices: crates.notices()? };
    formats::deb(&contents, &work.join("deb"), &dist)?;
    formats::rpm(&contents, &work.join("rpm"), &dist)?;
    formats::tarball(&contents, &work.join("tarball"), &dist)?;

    let mut sums = String::new();
    for file in list(&dist)? {
        sums += &format!("{}  {}\n", sha256(&file)?, name(&file));
        println!("{}", file.display());
    }
    fs::write(dist.join("SHA256SUMS"), sums)?;
    Ok(fs::remove_dir_all(work)?)
}

fn emptied(name: &str) -> Result<PathBuf> {
    let dir = workspace::target_dir()?.join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("failed to list {}", dir.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>()?;
    paths.sort();
    Ok(paths)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn sha256(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("failed to read {}", file.display()))?;
    Ok(hex::encode(digest(&SHA256, &bytes)))
}

/// What a command prints. If it fails, the error has both its streams.
fn output(command: &mut Command) -> Result<String> {
    let ran = command.output().with_context(|| format!("failed to start {command:?}"))?;
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(ran.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", ran.status);
    Ok(String::from_utf8(ran.stdout)?.trim_end().to_owned())
}
