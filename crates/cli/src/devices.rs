//! `tch-xpu devices`

use std::io::Write;

use serde_json::json;
use tch_xpu_abi::gpu::{self, Gmdid, Gpu};

use crate::table;

/// List this machine's Intel GPUs and the build target of each
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let found = gpu::detect();
    if let Some(mistake) = found.reason.as_ref().filter(|_| found.forced) {
        anyhow::bail!("{mistake}");
    }
    let accepts = |gpu: &Gpu| {
        gpu.gmdid
            .accepts()
            .iter()
            .map(Gmdid::to_string)
            .collect::<Vec<_>>()
    };
    if args.json {
        let device = |gpu: &Gpu| {
            json!({
                "name": gpu.name,
                "gmdid": gpu.gmdid.to_string(),
                "target": gpu.gmdid.target(),
                "code_name": gpu.gmdid.known().map(|known| known.name),
                "pci_id": gpu.pci_id.map(|id| format!("{id:#06x}")),
                "accepts": accepts(gpu),
            })
        };
        let devices: Vec<_> = found.gpus.iter().map(device).collect();
        let known = gpu::KNOWN_GPUS.iter().map(|gpu| gpu.gmdid.to_string());
        let all = json!({
            "devices": devices,
            "reason": found.reason,
            "forced": found.forced,
            "known": known.collect::<Vec<_>>(),
        });
        return Ok(writeln!(out, "{all:#}")?);
    }
    let reason = table::printable(found.reason.as_deref().unwrap_or_default());
    if found.gpus.is_empty() {
        return Ok(writeln!(out, "no Intel GPU: {reason}")?);
    }
    let heading = ["GMDID", "target", "code name", "runs code for", "device"].map(String::from);
    let row = |gpu: &Gpu| {
        let code_name = gpu
            .gmdid
            .known()
            .map_or("unknown", |known| known.name)
            .to_owned();
        vec![
            gpu.gmdid.to_string(),
            gpu.gmdid.target(),
            code_name,
            accepts(gpu).join(", "),
            gpu.name.clone(),
        ]
    };
    let rows: Vec<_> = std::iter::once(heading.to_vec())
        .chain(found.gpus.iter().map(row))
        .collect();
    table::write(out, "", &rows)?;
    if !reason.is_empty() {
        writeln!(out, "left out: {reason}")?;
    }
    Ok(())
}
