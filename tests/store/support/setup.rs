//! The kinds of store that a scenario runs on.

use std::sync::atomic::{AtomicUsize, Ordering};

use coreshard::{Backend, Builder, CoreId, Store, Table};

use super::process::{allowed_cpus, within_deadline};

/// Which ways to a shard a store offers to outside threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ways {
    /// Direct reads and borrowing.
    Shared,
    /// Direct reads and mail.
    Dedicated,
    MailOnly,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub ways: Ways,
    pub backend: Backend,
}

impl Setup {
    pub const SHARED: Self = Self { ways: Ways::Shared, backend: Backend::Glommio };
    pub const MAIL_ONLY: Self = Self { ways: Ways::MailOnly, backend: Backend::Glommio };

    pub fn all() -> impl Iterator<Item = Self> {
        let on_both =
            |ways| [Backend::Glommio, Backend::Threads].map(|backend| Self { ways, backend });
        [Ways::Shared, Ways::Dedicated, Ways::MailOnly].into_iter().flat_map(on_both)
    }

    /// Two cores. Stores take the CPUs in turn, so that tests side by side do not crowd the first two.
    pub fn builder(self) -> Builder {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let mut cpus = allowed_cpus();
        let first = TURN.fetch_add(2, Ordering::Relaxed) % cpus.len();
        cpus.rotate_left(first);
        let builder = Store::builder().cpus(cpus).cores(2).seed(seed());
        let builder = match self.ways {
            Ways::Shared => builder,
            Ways::Dedicated => builder.dedicated(),
            Ways::MailOnly => builder.mail_only(),
        };
        match self.backend {
            // Left to the default, so that the tests also run on a host that denies io_uring.
            Backend::Glommio => builder,
            Backend::Threads => builder.backend(Backend::Threads),
        }
    }

    pub fn open(self) -> Store {
        self.builder().open().unwrap()
    }
}

/// The seed of every hash and workload.
pub fn seed() -> u64 {
    std::env::var("CORESHARD_SEED").map_or(1, |seed| seed.parse().expect("a number as the seed"))
}

/// Runs a scenario on each kind of store in turn.
pub fn each_setup(scenario: impl Fn(Setup) + Copy + Send + 'static) {
    for setup in Setup::all() {
        println!("{setup:?}, seed {}", seed());
        within_deadline(move || scenario(setup));
    }
}

/// The table for scenarios in which the types do not matter.
pub fn numbers(store: &Store) -> Table<u64, u64> {
    store.table("numbers").unwrap()
}

/// The first keys that a core owns.
pub fn keys_on<const N: usize>(table: &Table<u64, u64>, core: CoreId) -> [u64; N] {
    let mut keys = (0..).filter(|key| table.core_of(key).unwrap() == core);
    std::array::from_fn(|_| keys.next().unwrap())
}
