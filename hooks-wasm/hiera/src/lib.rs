//! The group `hiera`: writes hiera's hierarchy and its JSON data files.

use std::path::Path;

use heatshield_hook::serde_json::Map;
use heatshield_hook::{Deployment, Outputs, Result, Value, bail, files, json, tool};
use serde::Deserialize;

heatshield_hook::hook!(apply);

#[derive(Deserialize)]
struct Config {
    hierarchy: Option<Vec<String>>,
    datafiles: Option<Map<String, Value>>,
}

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let hiera_yaml = tool::location("HEAT_HIERA_CONFIG")?;
    let datadir = tool::location("HEAT_PUPPET_HIERA_DATADIR")?;
    write(deployment.config()?, &hiera_yaml, &datadir)?;
    Ok(Outputs::new())
}

fn write(config: Config, hiera_yaml: &Path, datadir: &Path) -> Result<()> {
    let datafiles = config.datafiles.unwrap_or_default();
    // Hiera allows levels such as `nodes/web`. All are checked before anything is written.
    for part in datafiles.keys().flat_map(|name| name.split('/')) {
        tool::file_name("data file name", part)?;
    }
    let settings = config.hierarchy.map(|levels| settings(&levels, datadir)).transpose()?;

    files::create_dir(datadir, 0o700)?;
    if let Some(settings) = settings {
        files::write(hiera_yaml, settings, 0o600)?;
    }
    for (name, data) in &datafiles {
        let path = datadir.join(format!("{name}.json"));
        files::create_dir(path.parent().unwrap_or(datadir), 0o700)?;
        files::write(path, json::sorted(data, 4), 0o600)?;
    }
    Ok(())
}

fn settings(levels: &[String], datadir: &Path) -> Result<String> {
    let mut text = format!(
        "\n---\n:backends:\n  - json\n:json:\n  :datadir: {}\n:hierarchy:\n",
        datadir.display()
    );
    for level in levels {
        // Templates quote levels themselves, so they go in verbatim. A line break would add a key.
        if level.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
            bail!("the hierarchy level {level:?} must be one line");
        }
        text += &format!("  - {level}\n");
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use heatshield_hook::serde_json::json;

    use super::*;

    #[test]
    fn a_name_that_leaves_its_place_writes_nothing() {
        for config in [
            json!({"hierarchy": ["a"], "datafiles": {"../x": {}}}),
            json!({"hierarchy": ["a"], "datafiles": {"/x": {}}}),
            json!({"hierarchy": ["a\n:logger: x"]}),
        ] {
            let deployment = Deployment::for_test().with_config(config);
            let dir = &deployment.config_dir;
            write(deployment.config().unwrap(), &dir.join("h.yaml"), &dir.join("d")).unwrap_err();
            assert_eq!(dir.read_dir().unwrap().count(), 0);
        }
    }
}
