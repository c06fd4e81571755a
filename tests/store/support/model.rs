//! What each operation must do to one key, and a `HashMap` of such keys.

use std::collections::{HashMap, HashSet};

use coreshard::Version;

use super::driver::{Shape, Subject};
use super::steps::{Bytes, Call, Edit, Form, Op, Reply, Step};

/// The state of one key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slot {
    pub value: Option<Bytes>,
    /// Missing until a reply has shown it.
    pub version: Option<Version>,
}

impl Slot {
    /// The state after `op`, or `None` if `op` cannot give `reply` in this state.
    pub fn after(&self, shape: Shape, op: &Op, reply: &Reply) -> Option<Self> {
        let old = || Reply::Value(self.value.clone());
        let found = Reply::Found(self.value.is_some());
        let written = |value: Option<&Bytes>| Self { value: value.cloned(), version: None };
        let is_at = |at: Option<Version>| {
            if at.is_some() { self.version == at } else { self.value.is_none() }
        };
        let (right, next) = match (op, reply) {
            (Op::Get | Op::GetWith | Op::Edit(Edit::Look), _) => (old(), self.clone()),
            (Op::Contains, _) => (found, self.clone()),
            (Op::PutIfAbsent(_), _) if self.value.is_some() => (found, self.clone()),
            (Op::Put(new) | Op::PutIfAbsent(new), _) => (found, written(Some(new))),
            (Op::Delete, _) => (found, written(None)),
            (Op::Take | Op::Edit(Edit::Delete), _) => (old(), written(None)),
            (Op::Update(new) | Op::UpdateWith(new), _) => (old(), written(new.as_ref())),
            (Op::Edit(Edit::Set(new)), _) => (old(), written(Some(new))),
            (Op::Edit(Edit::Invert), _) => {
                let inverse =
                    self.value.as_ref().map(|bytes| bytes.iter().map(|byte| !byte).collect());
                (old(), written(inverse.as_ref()))
            }
            (Op::Edit(Edit::Append(tail)), _) => {
                (old(), written(Some(&[self.value.as_deref().unwrap_or_default(), tail].concat())))
            }
            (Op::GetVersioned, Reply::Versioned(Some((_, shown)))) => {
                let version = self.version.or(Some(*shown));
                (
                    Reply::Versioned(self.value.clone().zip(version)),
                    Self { version, ..self.clone() },
                )
            }
            (Op::GetVersioned, _) => {
                (Reply::Versioned(None), self.value.is_none().then(Self::default)?)
            }
            (Op::CompareAndSet(at, _), _) if !is_at(*at) => (Reply::Conflict, self.clone()),
            (Op::CompareAndSet(at, new), &Reply::Set(version)) if *at != Some(version) => {
                (Reply::Set(version), Self { value: Some(new.clone()), version: Some(version) })
            }
            (Op::CompareAndSet(..), _) => return None,
            (Op::CompareAndDelete(at), _) if !is_at(Some(*at)) => (Reply::Conflict, self.clone()),
            (Op::CompareAndDelete(_), _) => (found, written(None)),
            (Op::Incr(delta), _) => match self.plus(shape, *delta) {
                Some(sum) => (Reply::Value(Some(sum.clone())), written(Some(&sum))),
                None => (Reply::Overflow, self.clone()),
            },
        };
        (*reply == right || *reply == Reply::Silent).then_some(next)
    }

    /// A counter's bytes are its distance from the least count, big-endian.
    fn plus(&self, shape: Shape, delta: i64) -> Option<Bytes> {
        let (least, greatest) = shape.counts.unwrap();
        let distance =
            |bytes: &Bytes| bytes.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte));
        let sum =
            self.value.as_ref().map_or(0, |bytes| least + distance(bytes)) + i128::from(delta);
        let bytes = (sum - least).to_be_bytes()[16 - shape.value_width.unwrap()..].to_vec();
        (least..=greatest).contains(&sum).then_some(bytes)
    }
}

/// A table with one caller, beside what it must hold.
pub struct Model<'a> {
    table: &'a dyn Subject,
    slots: HashMap<Bytes, Slot>,
    versions: HashSet<Version>,
    has_every_key: bool,
}

impl<'a> Model<'a> {
    pub fn of(table: &'a dyn Subject) -> Self {
        Self { table, slots: HashMap::new(), versions: HashSet::new(), has_every_key: true }
    }

    /// For a table in which other callers have keys of their own.
    pub fn beside_others(self) -> Self {
        Self { has_every_key: false, ..self }
    }

    pub fn len(&self) -> u64 {
        self.slots.len() as u64
    }

    /// Runs the steps, and checks each reply and the length.
    pub fn run(&mut self, call: Call, form: Form, steps: &[Step]) -> Vec<Reply> {
        let replies = self.table.run(call, form, steps);
        for (step, reply) in steps.iter().zip(&replies) {
            let slot = self.slots.remove(&step.key).unwrap_or_default();
            let next = slot.after(self.table.shape(), &step.op, reply).unwrap_or_else(|| {
                let [step, reply, slot] =
                    [format!("{step:?}"), format!("{reply:?}"), format!("{slot:?}")];
                panic!("{call:?}, {form:?}: {step:.400} gave {reply:.400} on {slot:.400}")
            });
            if let Some(version) = next.version.filter(|_| next.version != slot.version) {
                assert!(self.versions.insert(version), "{version:?} was given twice");
            }
            if next.value.is_some() {
                self.slots.insert(step.key.clone(), next);
            }
        }
        if self.has_every_key {
            assert_eq!(self.table.len(), self.len());
        }
        replies
    }

    pub fn clear(&mut self, form: Form) {
        self.table.clear(form);
        self.slots.clear();
        assert_eq!(self.table.len(), 0);
    }

    /// Scans the table, and lets `between_pages` change it and name the keys that it has touched.
    pub fn check_scan(
        &mut self,
        form: Form,
        mut between_pages: impl FnMut(&mut Self) -> Vec<Step>,
    ) {
        let mut owed: HashSet<Bytes> = self.slots.keys().cloned().collect();
        let (mut seen, mut cursor) = (HashSet::new(), None);
        loop {
            let page = self.table.scan(form, cursor);
            assert!(
                !page.entries.is_empty() || page.next.is_none(),
                "an empty page before the last"
            );
            for (key, value) in page.entries {
                let right = self.slots.get(&key).and_then(|slot| slot.value.as_ref());
                assert!(right == Some(&value), "the scan has a wrong value for {key:?}");
                owed.remove(&key);
                assert_eq!(seen.replace(key), None, "the scan has a key twice");
            }
            cursor = page.next;
            if cursor.is_none() {
                return assert_eq!(owed.len(), 0, "the scan missed keys");
            }
            for step in between_pages(self) {
                owed.remove(&step.key);
            }
        }
    }
}
