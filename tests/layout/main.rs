//! Ordered tables, schemes and live changes of layout, through the public API on real threads.

mod changes;
mod ordered;
mod schemes;
mod sizing;
mod support;
mod under_load;
