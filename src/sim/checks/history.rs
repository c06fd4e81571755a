//! Linearizability, key by key: a search for an order of all that callers did since the last calm.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::model::{Act, Seen, State};
use super::{Check, ensure};
use crate::shard::Kind;

/// One call's acts on one key, which must take effect in their order. An act with no answer may do so
/// at any later time, or never, and then neither do those after it.
#[derive(Clone, Debug)]
struct Call {
    ticks: RangeInclusive<u64>,
    acts: Vec<(Act, Option<Seen>)>,
}

/// For each key, its state at the last calm and the calls since.
pub(in crate::sim) struct History(Vec<(State, Vec<Call>)>);

impl History {
    pub(in crate::sim) fn new(keys: usize) -> Self {
        Self(vec![(None, Vec::new()); keys])
    }

    pub(in crate::sim) fn add(
        &mut self,
        key: usize,
        ticks: RangeInclusive<u64>,
        mut acts: Vec<(Act, Option<Seen>)>,
    ) {
        acts.retain(|(act, seen)| {
            seen.is_some() || !matches!(act.kind, Kind::Get | Kind::Contains)
        });
        self.0[key].1.push(Call { ticks, acts });
    }

    /// Judges the calls, and forgets them. If the table lives on, each key's last call must be a read
    /// with nothing else under way, since the next history starts from what that saw.
    pub(super) fn judge(&mut self, table: &str) {
        for (key, (state, calls)) in self.0.iter_mut().enumerate() {
            let mut search =
                Search { calls, done: vec![0; calls.len()], dead_ends: HashSet::new() };
            let end = search.finish_from(*state);
            ensure!(
                end.is_some(),
                Check::History,
                "{table}: key {key} was {state:?}, and no order fits\n{}",
                list(calls)
            );
            *state = end.flatten();
            calls.clear();
        }
    }
}

fn list(calls: &[Call]) -> String {
    calls.iter().map(|call| format!("{call:?}\n")).collect()
}

struct Search<'a> {
    calls: &'a [Call],
    /// How many acts of each call are in the order so far.
    done: Vec<usize>,
    dead_ends: HashSet<(Vec<usize>, State)>,
}

impl Search<'_> {
    fn next_act(&self, call: usize) -> Option<(Act, Option<Seen>)> {
        self.calls[call].acts.get(self.done[call]).copied()
    }

    /// The state at the end of some order of the acts that are left, if they have one.
    fn finish_from(&mut self, state: State) -> Option<State> {
        let owing = (0..self.calls.len()).filter(|&call| {
            self.calls[call].acts[self.done[call]..].iter().any(|(_, seen)| seen.is_some())
        });
        // No call that began after this can come next.
        let Some(deadline) = owing.map(|call| *self.calls[call].ticks.end()).min() else {
            return Some(state);
        };
        if !self.dead_ends.is_empty() && self.dead_ends.contains(&(self.done.clone(), state)) {
            return None;
        }
        let mut choices = Vec::new();
        for call in
            (0..self.calls.len()).filter(|&call| *self.calls[call].ticks.start() <= deadline)
        {
            let Some((act, seen)) = self.next_act(call) else { continue };
            let Some(after) = act.after(state, seen) else { continue };
            // A read that fits now loses nothing by coming first.
            if act.kind.is_read() && seen.is_some() && after == state {
                choices = vec![(false, call, after)];
                break;
            }
            choices.push((seen.is_none(), call, after));
        }
        choices.sort_unstable();
        for (_, call, after) in choices {
            self.done[call] += 1;
            let end = self.finish_from(after);
            self.done[call] -= 1;
            if end.is_some() {
                return end;
            }
        }
        self.dead_ends.insert((self.done.clone(), state));
        None
    }
}
