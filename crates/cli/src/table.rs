//! Text in aligned columns.

use std::io::{self, Write};

/// Writes `rows` with each column as wide as its widest cell.
pub fn write(out: &mut impl Write, indent: &str, rows: &[Vec<String>]) -> io::Result<()> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    for row in rows {
        let mut line = String::from(indent);
        for (cell, width) in row.iter().zip(&widths) {
            line += &printable(cell);
            line += &" ".repeat(width + 2 - cell.chars().count());
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// Names come from files and drivers, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
