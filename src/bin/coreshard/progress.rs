//! The progress bar on stderr. It draws only on a terminal, and only between timed runs.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar of `steps` steps, which clears itself when dropped.
pub fn bar(label: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>9} [{bar:30}] {elapsed:>3} {wide_msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    let bar = ProgressBar::new(steps).with_style(style).with_prefix(label);
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}
