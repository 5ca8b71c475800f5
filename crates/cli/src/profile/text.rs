//! The profile on a terminal.

use std::io::{self, Write};

use super::Profile;
use super::figures::COLUMNS;
use crate::table::{self, printable};

const MOST_KERNELS: usize = 20;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let shown = &profile.kernels[..profile.kernels.len().min(MOST_KERNELS)];
    for (number, kernel) in (1..).zip(shown) {
        writeln!(
            out,
            "\n{number}. {}\n   {}\n",
            printable(&kernel.name),
            kernel.launches()
        )?;
        let facts = kernel.facts(profile.gpu).into_iter().map(Vec::from);
        table::write(out, "   ", &Vec::from_iter(facts))?;
        writeln!(out)?;
        let rows = [COLUMNS.map(String::from)].into_iter().chain(kernel.rows());
        table::write(out, "   ", &Vec::from_iter(rows.map(Vec::from)))?;
    }
    write!(out, "\n{}", profile.run)?;
    if let more @ 1.. = profile.kernels.len() - shown.len() {
        writeln!(
            out,
            "tch-xpu: --json has {more} more kernel(s), which ask for fewer bytes"
        )?;
    }
    for note in &profile.notes {
        writeln!(out, "tch-xpu: {}", printable(note))?;
    }
    let advised = Vec::from_iter((1..).zip(shown).filter(|it| !it.1.advice.is_empty()));
    writeln!(
        out,
        "\nAdvice{}",
        if advised.is_empty() { ": none." } else { "" }
    )?;
    for (number, kernel) in advised {
        writeln!(out, "\n{number}. {}", printable(&kernel.name))?;
        for text in &kernel.advice {
            writeln!(out, "   - {}", printable(text))?;
        }
    }
    Ok(())
}
