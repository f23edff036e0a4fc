//! Shows deployments to a person as they run, or gathers them for `--json`.

use std::io::{self, Write};
use std::time::Instant;

use crate::deploy::{Observer, Report, Status};
use crate::model::Deployment;
use crate::run::Stream;
use crate::say;
use crate::text::{Gutter, clipped, indented, inert};

/// How much of an output's value is shown.
const VALUE_LIMIT: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn json_if(flag: bool) -> Self {
        if flag { Self::Json } else { Self::Text }
    }
}

pub struct Console {
    json: bool,
    gutter: Gutter,
    running: Option<Instant>,
    pub reports: Vec<Report>,
}

impl Console {
    pub fn new(format: Format) -> Self {
        let json = format == Format::Json;
        Self { json, gutter: Gutter::new(["  | ", "  ! "]), running: None, reports: Vec::new() }
    }

    pub fn count(&self, status: Status) -> usize {
        self.reports.iter().filter(|report| report.status == status).count()
    }

    /// The JSON list, or one line of counts.
    pub fn print_summary(&self) -> anyhow::Result<()> {
        if self.json {
            super::table::print_json(&self.reports)?;
        } else {
            let [complete, failed, skipped] = [Status::Complete, Status::Failed, Status::Skipped]
                .map(|status| self.count(status));
            say!("{complete} complete, {failed} failed, {skipped} skipped");
        }
        Ok(())
    }

    fn show(&mut self, report: &Report) {
        let _ = io::stdout().write_all(self.gutter.end_line().as_bytes());
        let Some(started) = self.running.take() else {
            let title = title(&report.name, report.id.as_str(), &report.group);
            return say!("{title}: {}", indented(&report.summary(), "    "));
        };
        let outputs = report.signal.iter().flat_map(|signal| &signal.0);
        for (name, value) in outputs.filter(|(name, _)| !name.starts_with("deploy_")) {
            // An error output that only repeats the reason is not worth a second look.
            if *value != report.reason {
                say!("  {} = {}", inert(name), inert(&clipped(&value.to_string(), VALUE_LIMIT)));
            }
        }
        match report.status {
            Status::Complete => {
                say!(
                    "  complete in {:.2} s",
                    report.took.unwrap_or(started.elapsed()).as_secs_f64()
                )
            }
            _ => say!("  {}", indented(&report.summary(), "    ")),
        }
    }
}

fn title(name: &str, id: &str, group: &str) -> String {
    let name = if name.is_empty() { id } else { name };
    format!("{} ({})", inert(&clipped(name, 200)), inert(&clipped(group, 200)))
}

impl Observer for Console {
    fn started(&mut self, deployment: &Deployment) {
        if !self.json {
            say!("{}", title(deployment.name(), deployment.id.as_str(), deployment.group()));
            self.running = Some(Instant::now());
        }
    }

    fn compiling(&mut self, source: &str) {
        if !self.json {
            say!("  compiling {}, once", inert(source));
        }
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        if !self.json {
            let mut stdout = io::stdout();
            let _ = stdout
                .write_all(self.gutter.push(stream as usize, bytes).as_bytes())
                .and(stdout.flush());
        }
    }

    fn finished(&mut self, mut report: Report) {
        if !self.json {
            self.show(&report);
            report.signal = None;
        }
        self.reports.push(report);
    }
}
