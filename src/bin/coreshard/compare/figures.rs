//! A cell's figures, round by round, and the score that they come to.

use super::entrant::{Entrant, Setup};
use super::rows::Scoring;

/// One figure for each round. It is empty for a peer that was left out for wrong answers.
#[derive(Clone, Default)]
pub struct Series(pub Vec<f64>);

impl Series {
    /// One figure from each round's result.
    pub fn of<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Self {
        Self(rounds.iter().map(figure).collect())
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    pub fn min(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn max(&self) -> f64 {
        self.0.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    pub fn geometric_mean(&self) -> f64 {
        (self.0.iter().map(|figure| figure.ln()).sum::<f64>() / self.0.len() as f64).exp()
    }

    fn over(&self, divisors: &Self) -> Self {
        Self(self.0.iter().zip(&divisors.0).map(|(figure, divisor)| figure / divisor).collect())
    }
}

pub struct Figures {
    pub ours: Series,
    pub others: Vec<(&'static str, Series)>,
    /// Columns that are shown and not scored, each under its whole heading.
    pub beside: Vec<(&'static str, String)>,
}

impl Figures {
    pub fn new(ours: Series, others: Vec<(&'static str, Series)>) -> Self {
        Self { ours, others, beside: Vec::new() }
    }

    /// Picks the store in `setup`, and the peers, from the `series` of all `entrants`.
    pub fn against_peers(setup: Setup, entrants: &[Entrant], series: &[Series]) -> Self {
        let of = |wanted| {
            let position = entrants.iter().position(|&entrant| entrant == wanted);
            series[position.expect("it took part")].clone()
        };
        let others = Entrant::peers().map(|peer| (peer.name(), of(peer))).collect();
        Self::new(of(Entrant::Store(setup)), others)
    }

    /// Each round's score, against the same round of the other that has the best median.
    pub fn scores(&self, scoring: Scoring) -> Series {
        let mut others: Vec<_> = self.others.iter().map(|(_, series)| series).collect();
        others.retain(|series| !series.0.is_empty());
        others.sort_by(|a, b| a.median().total_cmp(&b.median()));
        match (scoring, &others[..]) {
            (Scoring::Faster, [.., highest]) => self.ours.over(highest),
            (Scoring::Shorter, [lowest, ..]) => lowest.over(&self.ours),
            (Scoring::Multiple, [lowest, ..]) => self.ours.over(lowest),
            (Scoring::Absolute, _) | (_, []) => self.ours.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_against_the_best_other() {
        let mut others = vec![("low", Series(vec![1.0, 2.0])), ("high", Series(vec![4.0, 5.0]))];
        others.push(("left out", Series::default()));
        let figures = Figures::new(Series(vec![8.0, 20.0]), others);
        assert_eq!(figures.scores(Scoring::Faster).0, [2.0, 4.0]);
        assert_eq!(figures.scores(Scoring::Shorter).0, [0.125, 0.1]);
        assert_eq!(figures.scores(Scoring::Multiple).0, [8.0, 10.0]);
        assert_eq!(figures.scores(Scoring::Absolute).median(), 14.0);
        assert!((Series(vec![2.0, 8.0]).geometric_mean() - 4.0).abs() < 1e-9);
    }
}
