//! The group `json-file`: the config maps paths to the JSON that they should hold.

use std::fs;
use std::path::Path;

use heatshield_hook::serde_json::Map;
use heatshield_hook::{Context, Deployment, Outputs, Result, Value, files, json};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let wanted: Map<String, Value> = deployment.config()?;
    for (path, value) in &wanted {
        write(&deployment.config_dir.join(path), value)?;
    }
    Ok(Outputs::new())
}

fn write(path: &Path, value: &Value) -> Result<()> {
    if let Some(parent) = path.parent() {
        files::create_dir(parent, 0o700)?;
    }
    // In place, so that an existing file keeps its mode and its owner.
    fs::write(path, json::sorted(value, 4)).context(format_args!("failed to write {path:?}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use heatshield_hook::serde_json::json;

    use super::*;

    #[test]
    fn writes_sorted_ascii_json_into_a_private_new_directory() {
        let config = json!({"new/app.json": {"b": "é", "a": 1}});
        let deployment = Deployment::for_test().with_config(config);
        apply(&deployment).unwrap();
        let dir = deployment.config_dir.join("new");
        assert_eq!(
            fs::read_to_string(dir.join("app.json")).unwrap(),
            "{\n    \"a\": 1,\n    \"b\": \"\\u00e9\"\n}"
        );
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
