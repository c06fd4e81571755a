//! The results as Markdown: a summary beside the targets, then a table for each row.

use std::io::{self, Write};

use super::cells::Cell;
use super::distinct;
use super::figures::{Figures, Series};
use super::rows::{Row, Scoring, Target};

/// A row, with those of its cells that were measured.
struct Section<'a> {
    row: &'static Row,
    cells: Vec<(&'a Cell, &'a Figures)>,
    all_cells: usize,
}

/// Writes the `results` in the order of `all_cells`, of which they may be only some.
pub fn write(
    out: &mut impl Write,
    all_cells: &[Cell],
    results: &[(&Cell, Figures)],
) -> io::Result<()> {
    let result_of = |cell: &Cell| {
        let (cell, figures) = results.iter().find(|(measured, _)| measured.name == cell.name)?;
        Some((*cell, figures))
    };
    let section = |row| {
        let cells = || all_cells.iter().filter(|cell| cell.row == row);
        Section { row, cells: cells().filter_map(result_of).collect(), all_cells: cells().count() }
    };
    let rows = distinct(all_cells.iter().map(|cell| cell.row));
    let sections: Vec<_> =
        rows.into_iter().map(section).filter(|section| !section.cells.is_empty()).collect();

    header(
        out,
        &["Work", "Cells", "Geometric mean", "Worst cell", "Must reach", "Aim", "Reached"],
    )?;
    sections.iter().try_for_each(|section| line(out, &section.summary()))?;
    sections.iter().try_for_each(|section| section.write_table(out))
}

/// A cell's score in one line of text.
pub fn score(row: &Row, figures: &Figures) -> String {
    score_text(row, figures.scores(row.scoring).median())
}

fn score_text(row: &Row, score: f64) -> String {
    with_unit(row, &three_digits(score))
}

fn with_unit(row: &Row, score: &str) -> String {
    match row.scoring {
        Scoring::Absolute => format!("{score} {}", row.unit),
        _ => format!("{score}x"),
    }
}

pub fn three_digits(figure: f64) -> String {
    let decimals = usize::from(figure < 100.0) + usize::from(figure < 10.0);
    format!("{figure:.decimals$}")
}

impl Section<'_> {
    fn summary(&self) -> [String; 7] {
        let row = self.row;
        let medians = self.cells.iter().map(|(_, figures)| figures.scores(row.scoring).median());
        let scores = Series(medians.collect());
        let more_is_better = row.scoring.more_is_better();
        let mean = scores.geometric_mean();
        let worst = if more_is_better { scores.min() } else { scores.max() };

        let mut reached = true;
        let mut targets = Vec::new();
        for &target in row.targets {
            let (which, score, bound) = match target {
                Target::Mean(bound) => ("mean", mean, bound),
                Target::Each(bound) => ("each", worst, bound),
            };
            reached &= if more_is_better { score >= bound } else { score <= bound };
            let sign = if more_is_better { '≥' } else { '≤' };
            targets.push(format!("{which} {sign} {}", with_unit(row, &bound.to_string())));
        }
        [
            row.title.to_owned(),
            format!("{} of {}", self.cells.len(), self.all_cells),
            score_text(row, mean),
            score_text(row, worst),
            targets.join(", "),
            row.aim.map(|aim| with_unit(row, &aim.to_string())).unwrap_or_default(),
            match (row.targets, reached) {
                ([], _) => "no target",
                (_, true) => "yes",
                (_, false) => "**no**",
            }
            .to_owned(),
        ]
    }

    fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let Row { title, unit, scoring, .. } = self.row;
        let has_ratio = *scoring != Scoring::Absolute;
        writeln!(out, "\n### {title}\n")?;
        let names =
            ["coreshard"].into_iter().chain(self.cells[0].1.others.iter().map(|(name, _)| *name));
        let mut columns = vec!["Cell".to_owned()];
        columns.extend(names.map(|name| format!("{name}, {unit}")));
        if has_ratio {
            columns.extend(["Ratio", "Spread"].map(str::to_owned));
        }
        columns.extend(self.cells[0].1.beside.iter().map(|&(heading, _)| heading.to_owned()));
        header(out, &columns)?;

        for (cell, figures) in &self.cells {
            let all =
                [&figures.ours].into_iter().chain(figures.others.iter().map(|(_, series)| series));
            let mut columns = vec![format!("`{}`", cell.name)];
            columns.extend(all.map(|series| match series.0[..] {
                [] => "wrong answers".to_owned(),
                _ => three_digits(series.median()),
            }));
            if has_ratio {
                let scores = figures.scores(*scoring);
                columns.push(format!("**{}**", score(self.row, figures)));
                columns.push(format!(
                    "{} to {}",
                    three_digits(scores.min()),
                    three_digits(scores.max())
                ));
            }
            columns.extend(figures.beside.iter().map(|(_, text)| text.clone()));
            line(out, &columns)?;
        }
        Ok(())
    }
}

fn header(out: &mut impl Write, columns: &[impl AsRef<str>]) -> io::Result<()> {
    line(out, columns)?;
    line(out, &vec!["---"; columns.len()])
}

fn line(out: &mut impl Write, columns: &[impl AsRef<str>]) -> io::Result<()> {
    columns.iter().try_for_each(|column| write!(out, "| {} ", column.as_ref()))?;
    writeln!(out, "|")
}
