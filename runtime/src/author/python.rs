//! componentize-py imports the hook into a CPython built for WASI, and keeps a snapshot.

use anyhow::{Context, Result};

use super::toolchain::run;
use super::{Job, Language, embedded};

pub const PYTHON: Language = Language {
    name: "python",
    sdk: "python",
    marker: "hook.py",
    // Beside the hook, where Python and editors find it with no setup.
    sdk_dir: "heatshield_hook",
    ignored: "/heatshield_hook/\n__pycache__/\n",
    test_command: "python3 -m unittest",
    link_sdk: |_| Ok(()),
    build,
};

const INSTALL: &str = "on Debian or Ubuntu, run: apt install python3 python3-venv";

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    let venv = job.work_path("venv");
    job.install_once("requirements.txt", venv.join("heatshield-installed"), || {
        job.require("python3", INSTALL)?;
        run(job.tool("python3").args(["-m", "venv", "--clear"]).arg(&venv))
            .with_context(|| format!("failed to make a virtual environment ({INSTALL})"))?;
        let install = ["-m", "pip", "install", "--disable-pip-version-check", "-r"];
        run(job.tool(venv.join("bin/python")).args(install).arg("requirements.txt")).map(drop)
    })?;

    let wit = job.work_path("wit");
    embedded::write(&wit.join("hook.wit"), embedded::WIT)?;
    (job.step)("building with componentize-py");
    job.produce(
        job.tool(venv.join("bin/componentize-py"))
            .args(["--quiet", "--world", job.world, "--wit-path"])
            .arg(wit)
            .args(["componentize", "heatshield_hook._component"])
            .env("VIRTUAL_ENV", &venv),
    )
}
