//! Makes a result small enough for its transport, measured as it will be encoded.

use serde_json::Value;

use super::Target;
use crate::model::{Deployment, Outcome, json};

const NOTICE: &str = "[heatshield: the beginning was trimmed to fit the signal]\n";
/// For a result that is only stored.
const UNSENT_LIMIT: usize = 8 << 20;
/// Left for the streams, however large the outputs are.
const STREAM_FLOOR: usize = 2000;
/// Heat joins the error outputs into a status reason, and MySQL refuses one of more than 64 KiB.
const ERRORS_LIMIT: usize = 60_000;

/// Keeps the status, the outputs, and the ends of the streams and of the error outputs.
pub fn fit(deployment: &Deployment, mut outcome: Outcome) -> Outcome {
    trim_errors(deployment, &mut outcome);
    let targets = Target::all(deployment).unwrap_or_default();
    let limit = targets.iter().map(Target::size_limit).min().unwrap_or(UNSENT_LIMIT);
    fit_within(limit, deployment, outcome)
}

/// Heat reads an error output as a failure whatever it holds, so cutting one changes no answer.
fn trim_errors(deployment: &Deployment, outcome: &mut Outcome) {
    let present = |(name, is_error): &(&str, bool)| *is_error && outcome.0.contains_key(*name);
    let errors = deployment.outputs().filter(present).map(|(name, _)| (name, outcome.text(name)));
    let errors: Vec<(&str, String)> = errors.collect();
    let share = ERRORS_LIMIT / errors.len().max(1);
    for (name, text) in errors {
        if encoded_size(&text) > share {
            outcome.0.insert(name.into(), tail(&text, share).into());
        }
    }
}

fn fit_within(limit: usize, deployment: &Deployment, mut outcome: Outcome) -> Outcome {
    let names = [Outcome::STDOUT, Outcome::STDERR];
    let mut take = |name: &str| match outcome.0.get_mut(name) {
        Some(Value::String(text)) => Some(std::mem::take(text)),
        _ => None,
    };
    let streams = names.map(&mut take);
    let sizes = streams.each_ref().map(|text| text.as_deref().map_or(0, encoded_size));
    let rest = json::spaced(&Value::Object(outcome.0.clone())).len();

    if rest + STREAM_FLOOR.min(sizes[0] + sizes[1]) > limit {
        // A cut output would be a false answer.
        let ending =
            if outcome.failure_reason(deployment).is_some() { "failed" } else { "succeeded" };
        let message = format!(
            "the deployment ran and {ending}, but the outputs take {rest} bytes, and its signal \
             carries at most {limit}; return less, or use TEMP_URL_SIGNAL, which carries the most"
        );
        let status = outcome.status().and_then(|status| status.try_into().ok()).unwrap_or(1);
        let [stdout, stderr] = streams.map(Option::unwrap_or_default);
        let mut failure = Outcome::success(stdout, stderr).failing(deployment, &message, status);
        // Even an error output's name can be too long.
        failure.0.retain(|name, _| name.len() < 256);
        return fit_within(limit, deployment, failure);
    }
    // Half each, and what one does not need goes to the other.
    let room = limit - rest;
    for (index, text) in streams.into_iter().enumerate() {
        let share = (room / 2).max(room.saturating_sub(sizes[1 - index]));
        if let Some(text) = text {
            let kept = if sizes[index] <= share { text } else { tail(&text, share) };
            outcome.0.insert(names[index].into(), kept.into());
        }
    }
    outcome
}

fn tail(text: &str, size: usize) -> String {
    let mut left = size.saturating_sub(encoded_size(NOTICE));
    let fits = |(_, character): &(usize, char)| {
        left.checked_sub(cost(*character)).inspect(|rest| left = *rest).is_some()
    };
    let start = text.char_indices().rev().take_while(fits).last();
    format!("{NOTICE}{}", &text[start.map_or(text.len(), |(index, _)| index)..])
}

fn encoded_size(text: &str) -> usize {
    text.chars().map(cost).sum()
}

fn cost(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ' '..='~' => 1,
        _ => 6 * character.len_utf16(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn size(outcome: &Outcome) -> usize {
        json::spaced(&Value::Object(outcome.0.clone())).len()
    }

    #[test]
    fn any_streams_fit_and_keep_their_ends() {
        let deployment = Deployment::new(json!({"id": "a"}));
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let mut text = || -> String {
                let characters = ['a', '"', '\n', '\u{1}', 'é', '😀'];
                (0..random.usize(..4000)).map(|_| characters[random.usize(..6)]).collect()
            };
            let mut outcome = Outcome::success(text() + "OUT", text() + "ERR");
            outcome.0.insert("result".into(), "kept".into());
            let fitted = fit_within(9000, &deployment, outcome.clone());
            assert!(size(&fitted) <= 9000);
            assert_eq!(fitted == outcome, size(&outcome) <= 9000);
            assert!(fitted.text(Outcome::STDOUT).ends_with("OUT"));
            assert!(fitted.text(Outcome::STDERR).ends_with("ERR"));
            assert_eq!((fitted.text("result").as_str(), fitted.status()), ("kept", Some(0)));
        }
    }

    #[test]
    fn outputs_that_cannot_fit_become_a_failure() {
        let long = "n".repeat(20_000);
        let outputs = json!([{"name": long, "error_output": true}]);
        let deployment = Deployment::new(json!({"id": "a", "outputs": outputs}));
        let mut outcome = Outcome::success("out".into(), String::new());
        outcome.0.insert("result".into(), long.into());
        let fitted = fit_within(9000, &deployment, outcome);
        assert!(size(&fitted) <= 9000 && !fitted.0.contains_key("result"));
        assert_eq!(fitted.status(), Some(1));
        assert!(fitted.text(Outcome::STDERR).contains("at most 9000"));
    }
}
