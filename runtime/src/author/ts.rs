//! TypeScript has JavaScript's SDK and tools. The bundler drops types unread, so tsc goes first.

use anyhow::{Result, ensure};

use super::toolchain::run;
use super::{Job, Language, js};

pub const TS: Language = Language { name: "ts", marker: "hook.ts", build, ..js::JS };

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    js::install(job)?;
    let tsc = job.dir.join("node_modules/.bin/tsc");
    ensure!(tsc.exists(), "package.json lacks TypeScript; run: npm install -D typescript");
    (job.step)("checking types with tsc");
    run(job.tool(tsc).arg("--noEmit"))?;
    js::componentize(job)
}
