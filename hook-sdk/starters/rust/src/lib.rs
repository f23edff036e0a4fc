use heatshield_hook::{Deployment, Outputs, Result};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let name: String = deployment.input("name")?;
    Ok(Outputs::new().with("greeting", format!("Hello, {name}!")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greets_by_name() {
        let deployment = Deployment::for_test().with_input("name", "world");
        assert_eq!(apply(&deployment).unwrap()["greeting"], "Hello, world!");
    }

    #[test]
    fn needs_a_name() {
        assert!(apply(&Deployment::for_test()).is_err());
    }
}
