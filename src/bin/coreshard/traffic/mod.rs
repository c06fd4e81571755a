//! The generator that every contender shares.
//!
//! A [`Stream`] is drawn before the clock starts. Each caller's [`Script`] walks its own part of
//! it, [`Requests`] turns a few steps at a time into keys and values, and a [`Tally`] counts the
//! answers, right and wrong.

mod field;
mod record;
mod requests;
mod scanned;
mod script;
mod stream;
mod tally;
mod text;

#[cfg(feature = "peers")]
pub use field::Field;
pub use field::{Lengths, bump};
pub use record::{Arrays, Bytes, Layout, Shape, Sizes, Texts, Words};
pub use requests::{Request, Requests};
#[cfg(feature = "peers")]
pub use scanned::Scanned;
pub use scanned::greatest_key_word;
pub use script::{Operation, Script};
pub use stream::{Distribution, MAX_KEYS, Mix, Stream, Write};
pub use tally::Tally;
