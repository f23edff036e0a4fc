//! Packs staged files with each format's own tool.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::stage::{Contents, fill};
use super::{VERSION, list, name, output};
use crate::workspace;

const PACKAGES: [&str; 2] = ["heatshield", "heatshield-compat"];

pub fn deb(contents: &Contents, work: &Path, dist: &Path) -> Result<()> {
    stage_packages(contents, work)?;
    // Debian's zsh looks elsewhere than any other.
    let zsh = work.join("heatshield/usr/share/zsh");
    fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;

    let arch = contents.arch.debian_name();
    for package in PACKAGES {
        let tree = work.join(package);
        let usage = output(Command::new("du").args(["-sk", "--apparent-size"]).arg(&tree))?;
        let size = usage.split_whitespace().next().context("du printed no size")?;
        let values = [("@version@", &*package_version()), ("@arch@", arch), ("@size@", size)];
        for file in list(&workspace::root().join("packaging/deb").join(package))? {
            let file = name(&file);
            fill(&format!("deb/{package}/{file}"), &tree.join("DEBIAN").join(file), &values)?;
        }
        settle_modes(&tree)?;
        let build = ["--root-owner-group", "-Zgzip", "-z6", "--build"];
        output(packer("dpkg-deb")?.args(build).arg(&tree).arg(dist))?;
    }
    Ok(())
}

pub fn rpm(contents: &Contents, work: &Path, dist: &Path) -> Result<()> {
    stage_packages(contents, work)?;
    settle_modes(work)?;
    let macros = [
        format!("heatshield_version {}", package_version()),
        format!("staged {}", work.display()),
        format!("_topdir {}/build", work.display()),
        format!("_dbpath {}/database", work.display()),
        format!("_rpmdir {}", dist.display()),
        "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm".into(),
        "_buildhost localhost".into(),
        "use_source_date_epoch_as_buildtime 1".into(),
        "clamp_mtime_to_source_date_epoch 1".into(),
    ];
    let defines = macros.iter().flat_map(|definition| ["--define", definition]);
    let spec = workspace::root().join("packaging/heatshield.spec");
    let build = ["--target", contents.arch.name(), "-bb"];
    output(packer("rpmbuild")?.args(defines).args(build).arg(spec)).map(drop)
}

pub fn tarball(contents: &Contents, work: &Path, dist: &Path) -> Result<()> {
    let top = format!("heatshield-{VERSION}-{}-linux", contents.arch.name());
    contents.agent(&work.join(&top), "/usr/local")?;
    fill("tarball/install", &work.join(&top).join("install"), &[])?;
    archive(work, &top, dist)
}

/// Packs the directory `top` of `work` as `top.tar.gz`.
pub fn archive(work: &Path, top: &str, dist: &Path) -> Result<()> {
    settle_modes(work)?;
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.arg(format!("--mtime=@{}", source_date()?)).current_dir(work);
    output(tar.arg("-czf").arg(dist.join(format!("{top}.tar.gz"))).arg(top)).map(drop)
}

fn stage_packages(contents: &Contents, work: &Path) -> Result<()> {
    let [agent, old_names] = PACKAGES.map(|package| work.join(package).join("usr"));
    contents.agent(&agent, "/usr")?;
    contents.old_names(&old_names)
}

/// To dpkg and rpm, it is `~` that marks a pre-release.
fn package_version() -> String {
    VERSION.replace('-', "~")
}

/// Keeps the builder's umask out of the package.
pub fn settle_modes(tree: &Path) -> Result<()> {
    output(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(tree)).map(drop)
}

pub fn packer(program: &str) -> Result<Command> {
    let mut command = Command::new(program);
    command.env("SOURCE_DATE_EPOCH", source_date()?);
    Ok(command)
}

/// The time that packed files carry, so that the same commit packs to the same bytes.
fn source_date() -> Result<String> {
    let mut git = Command::new("git");
    git.args(["log", "-1", "--format=%ct"]).current_dir(workspace::root());
    env::var("SOURCE_DATE_EPOCH")
        .or_else(|_| output(&mut git))
        .context("outside a git checkout, set SOURCE_DATE_EPOCH to the release's time")
}
