//! Lines up rows of cells in columns.

use crate::terminal::{Line, PLAIN};

pub(crate) fn table<const COLUMNS: usize>(rows: &[[Line; COLUMNS]]) -> Vec<Line> {
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let join = |row: &[Line; COLUMNS]| {
        let (mut line, mut start) = (Line::default(), 0);
        for (cell, width) in row.iter().zip(widths) {
            let padding = " ".repeat(start - line.width());
            line = line.and(PLAIN, padding).then(cell);
            start += width + 2;
        }
        line
    };
    rows.iter().map(join).collect()
}
