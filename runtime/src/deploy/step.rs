//! What to do next with a deployment. Nothing is run or answered but on the word of this function,
//! which touches nothing.

use crate::journal::State;
use crate::model::Kind;
use crate::policy::OnInterrupt;

/// Why a deployment is being looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// Its turn has come in a pass.
    Turn,
    /// Its turn has come, but it is behind a held one or has no slot, so it can only be answered.
    MayNotRun,
    /// The refresh has ended, so the configs that it merged can be answered.
    RefreshEnded,
    /// The refresh has failed before the hooks had their turn.
    RefreshFailedEarly,
    /// It has failed later. Hooks that did not get their turn get it in the next refresh.
    RefreshFailedLate,
    /// A person has asked to cancel it.
    Cancel,
}

pub struct Facts<'a> {
    pub occasion: Occasion,
    pub state: &'a State,
    pub kind: &'a Kind,
    /// Whether Heat waits for its result, which with NO_SIGNAL it does not.
    pub is_awaited: bool,
    /// Whether a whole list from Heat, newer than the one in hand, lacks it.
    pub is_withdrawn: bool,
    /// Whether policy wants a person's approval, and this very content has none.
    pub lacks_approval: bool,
    pub on_interrupt: OnInterrupt,
}

impl<'a> Facts<'a> {
    /// Its turn, as far as the journal alone can tell: Heat is not asked, and nothing is held.
    pub fn at_turn(state: &'a State, kind: &'a Kind, on_interrupt: OnInterrupt) -> Self {
        Self {
            occasion: Occasion::Turn,
            state,
            kind,
            is_awaited: true,
            is_withdrawn: false,
            lacks_approval: false,
            on_interrupt,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Run its hook, which has asked for this many reboots so far.
    Run {
        reboots: u32,
    },
    /// Keep it, and those behind it, waiting until a person approves or cancels it.
    Hold,
    /// Record and send a result, without running anything.
    Answer(Answer),
    /// Hand the stored result to delivery, which knows whether Heat has refused it for good.
    Deliver,
    /// Count it as done with no result, as `on_interrupt = "ignore"` asks.
    LeaveUnanswered,
    /// Another process is running it.
    Wait,
    Nothing(Why),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Interrupted,
    Cancelled,
    RefreshFailed,
    /// The refresh's own result, for a config that is merged.
    Merged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    NoConfigForAction,
    AlreadyDone,
    Withdrawn,
    /// Something else will deal with it later, or nobody waits for it.
    NotNow,
    JournalUnreadable,
}

pub fn next_step(facts: &Facts<'_>) -> Step {
    let Facts { occasion, state, kind, is_awaited, lacks_approval, on_interrupt, .. } = *facts;
    if (*kind == Kind::Merged) != (occasion == Occasion::RefreshEnded) {
        return Step::Nothing(Why::NotNow);
    }
    let reboots = match state {
        _ if *kind == Kind::NothingToDo => return Step::Nothing(Why::NoConfigForAction),
        State::Unknown(_) => return Step::Nothing(Why::JournalUnreadable),
        State::Done => return Step::Nothing(Why::AlreadyDone),
        State::Unsent(_) => return Step::Deliver,
        State::Running => return Step::Wait,
        State::New => 0,
        State::Interrupted(marker) | State::Rebooting(marker) => marker.reboots,
    };
    let was_interrupted = matches!(state, State::Interrupted(_));
    match (occasion, on_interrupt) {
        (Occasion::Cancel, _) => Step::Answer(Answer::Cancelled),
        (Occasion::RefreshEnded, _) if is_awaited => Step::Answer(Answer::Merged),
        (Occasion::RefreshEnded, _) => Step::Nothing(Why::NotNow),
        (_, OnInterrupt::Fail) if was_interrupted => Step::Answer(Answer::Interrupted),
        (_, OnInterrupt::Ignore) if was_interrupted => Step::LeaveUnanswered,
        // Heat does not wait for NO_SIGNAL, so it may have moved on from one that is still wanted.
        (Occasion::Turn, _) if facts.is_withdrawn && is_awaited => Step::Nothing(Why::Withdrawn),
        // Nobody can approve one that is withdrawn, so it would hold up the rest for ever.
        (Occasion::Turn, _) if lacks_approval && facts.is_withdrawn => {
            Step::Nothing(Why::Withdrawn)
        }
        (Occasion::Turn, _) if lacks_approval => Step::Hold,
        (Occasion::Turn, _) => Step::Run { reboots },
        (Occasion::RefreshFailedEarly, _) if is_awaited => Step::Answer(Answer::RefreshFailed),
        (Occasion::MayNotRun | Occasion::RefreshFailedEarly | Occasion::RefreshFailedLate, _) => {
            Step::Nothing(Why::NotNow)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Occasion::*;
    use super::*;
    use crate::journal::Marker;

    const OCCASIONS: [Occasion; 6] =
        [Turn, MayNotRun, RefreshEnded, RefreshFailedEarly, RefreshFailedLate, Cancel];

    fn facts<'a>(occasion: Occasion, state: &'a State, kind: &'a Kind) -> Facts<'a> {
        Facts { occasion, ..Facts::at_turn(state, kind, OnInterrupt::Fail) }
    }

    fn hook() -> Kind {
        Kind::Hook("script".parse().unwrap())
    }

    #[test]
    fn a_hook_goes_by_its_state_and_its_policy() {
        let twice = Marker { reboots: 2, ..Marker::default() };
        let (interrupted, rebooting) = (State::Interrupted(twice.clone()), State::Rebooting(twice));
        let (fail, rerun, ignore) = (OnInterrupt::Fail, OnInterrupt::Rerun, OnInterrupt::Ignore);
        for (occasion, state, on_interrupt, step) in [
            (Turn, &State::New, fail, Step::Run { reboots: 0 }),
            (Turn, &rebooting, ignore, Step::Run { reboots: 2 }),
            (Turn, &interrupted, fail, Step::Answer(Answer::Interrupted)),
            (Turn, &interrupted, rerun, Step::Run { reboots: 2 }),
            (Turn, &interrupted, ignore, Step::LeaveUnanswered),
            (MayNotRun, &interrupted, fail, Step::Answer(Answer::Interrupted)),
            (MayNotRun, &interrupted, rerun, Step::Nothing(Why::NotNow)),
            (Cancel, &State::New, fail, Step::Answer(Answer::Cancelled)),
            (Cancel, &interrupted, rerun, Step::Answer(Answer::Cancelled)),
            (Cancel, &State::Running, fail, Step::Wait),
            (RefreshFailedEarly, &State::New, fail, Step::Answer(Answer::RefreshFailed)),
            (RefreshFailedLate, &State::New, fail, Step::Nothing(Why::NotNow)),
            (RefreshFailedLate, &interrupted, fail, Step::Answer(Answer::Interrupted)),
            (RefreshFailedLate, &interrupted, rerun, Step::Nothing(Why::NotNow)),
            (RefreshEnded, &State::New, fail, Step::Nothing(Why::NotNow)),
        ] {
            let found = next_step(&Facts { on_interrupt, ..facts(occasion, state, &hook()) });
            assert_eq!(found, step, "{occasion:?} {state:?} {on_interrupt:?}");
        }
    }

    #[test]
    fn only_a_deployment_that_heat_waits_for_can_be_withdrawn() {
        let kind = hook();
        for (is_awaited, step) in
            [(true, Step::Nothing(Why::Withdrawn)), (false, Step::Run { reboots: 0 })]
        {
            let facts = Facts { is_awaited, is_withdrawn: true, ..facts(Turn, &State::New, &kind) };
            assert_eq!(next_step(&facts), step);
        }
    }

    #[test]
    fn without_approval_whatever_would_run_is_held_unless_it_is_withdrawn() {
        let (kind, marker) = (hook(), Marker::default());
        for state in [State::New, State::Interrupted(marker.clone()), State::Rebooting(marker)] {
            let unapproved = |occasion| Facts {
                lacks_approval: true,
                on_interrupt: OnInterrupt::Rerun,
                ..facts(occasion, &state, &kind)
            };
            assert_eq!(next_step(&unapproved(Turn)), Step::Hold);
            assert_eq!(next_step(&unapproved(Cancel)), Step::Answer(Answer::Cancelled));
            for is_awaited in [true, false] {
                let withdrawn = Facts { is_awaited, is_withdrawn: true, ..unapproved(Turn) };
                assert_eq!(next_step(&withdrawn), Step::Nothing(Why::Withdrawn));
            }
        }
    }

    #[test]
    fn nothing_that_has_a_result_or_may_have_one_is_run_or_answered_again() {
        let states = [State::Unsent(Marker::default()), State::Done, State::Unknown(String::new())];
        for kind in [hook(), Kind::Merged, Kind::NothingToDo, Kind::Malformed(String::new())] {
            for (state, occasion) in
                states.iter().flat_map(|state| OCCASIONS.map(|one| (state, one)))
            {
                let step = next_step(&facts(occasion, state, &kind));
                assert!(matches!(step, Step::Deliver | Step::Nothing(_)), "{state:?} {occasion:?}");
            }
        }
    }
}
