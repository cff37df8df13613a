//! An experiment's figures: for each method at each point, some measures over many runs.

use std::fs;
use std::path::Path;

use anyhow::Context;

use super::chart;

/// One measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    pub label: &'static str,
    decimals: usize,
    is_maximum: bool,
    pub(super) is_charted: bool,
    pub(super) is_logarithmic: bool,
}

impl Column {
    pub const fn mean(label: &'static str, decimals: usize) -> Self {
        Self {
            label,
            decimals,
            is_maximum: false,
            is_charted: false,
            is_logarithmic: false,
        }
    }

    pub(super) const fn maximum(label: &'static str, decimals: usize) -> Self {
        Self {
            is_maximum: true,
            ..Self::mean(label, decimals)
        }
    }

    pub const fn charted_logarithmically(self) -> Self {
        Self {
            is_logarithmic: true,
            ..self.charted()
        }
    }

    pub(super) const fn charted(self) -> Self {
        Self {
            is_charted: true,
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sheet {
    /// The stem of its files' names.
    pub name: String,
    pub title: String,
    /// What varies from point to point.
    pub axis: &'static str,
    pub columns: &'static [Column],
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    point: usize,
    method: String,
    /// By column.
    samples: Vec<Vec<f64>>,
}

impl Sheet {
    pub fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        axis: &'static str,
        columns: &'static [Column],
    ) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            axis,
            columns,
            rows: Vec::new(),
        }
    }

    /// Adds one run's result, a value to a column. `None` is for a measure that does not apply.
    pub fn record<Value: Into<Option<f64>>>(
        &mut self,
        point: usize,
        method: &str,
        values: impl IntoIterator<Item = Value>,
    ) {
        let mut rows = self.rows.iter();
        let known = rows.position(|row| (row.point, &*row.method) == (point, method));
        let index = known.unwrap_or_else(|| {
            self.rows.push(Row {
                point,
                method: method.to_owned(),
                samples: vec![Vec::new(); self.columns.len()],
            });
            self.rows.len() - 1
        });
        for (samples, value) in self.rows[index].samples.iter_mut().zip(values) {
            samples.extend(value.into());
        }
    }

    pub fn points(&self) -> Vec<usize> {
        distinct(self.rows.iter().map(|row| row.point))
    }

    pub fn methods(&self) -> Vec<&str> {
        distinct(self.rows.iter().map(|row| &*row.method))
    }

    pub fn value(&self, point: usize, method: &str, label: &str) -> Option<f64> {
        let mut rows = self.rows.iter();
        let row = rows.find(|row| (row.point, &*row.method) == (point, method))?;
        let column = self.columns.iter().position(|it| it.label == label)?;
        let samples = &row.samples[column];
        let greatest = samples.iter().copied().reduce(f64::max)?;
        Some(match self.columns[column].is_maximum {
            true => greatest,
            false => samples.iter().sum::<f64>() / samples.len() as f64,
        })
    }

    pub fn header(&self) -> Vec<&'static str> {
        let labels = self.columns.iter().map(|column| column.label);
        [self.axis, "Method"].into_iter().chain(labels).collect()
    }

    /// The rows as text, rounded for reading.
    pub fn lines(&self) -> Vec<Vec<String>> {
        self.cells(|value, Column { decimals, .. }| {
            value.map_or("-".to_owned(), |value| format!("{value:.decimals$}"))
        })
    }

    /// Writes the figures as CSV and the chart as SVG.
    pub fn save(&self, folder: &Path) -> anyhow::Result<()> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(self.header())?;
        for line in self.cells(|value, _| value.map(|it| format!("{it:.6}")).unwrap_or_default()) {
            csv.write_record(line)?;
        }
        let svg = chart::draw(self)?.into_bytes();
        for (extension, content) in [("csv", csv.into_inner()?), ("svg", svg)] {
            let path = folder.join(format!("{}.{extension}", self.name));
            fs::write(&path, content)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn cells(&self, format: impl Fn(Option<f64>, Column) -> String) -> Vec<Vec<String>> {
        let line = |&Row {
                        point, ref method, ..
                    }| {
            let columns = self.columns.iter();
            let values = columns.map(|&it| format(self.value(point, method, it.label), it));
            let names = [point.to_string(), method.to_owned()];
            names.into_iter().chain(values).collect()
        };
        self.rows.iter().map(line).collect()
    }
}

/// In order of first appearance.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
