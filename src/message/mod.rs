//! What travels to a core and back, how it is served, and the mailbox that it goes through.

mod mailbox;
mod parcel;
mod stages;

pub(crate) use mailbox::{Mailbox, Sender, send_home};
pub(crate) use parcel::{Entry, Failure, Parcel};
pub(crate) use stages::{Access, Probes, Stages, WINDOW, offsets};
