//! `cumsum` and `cumprod`.

use tch_xpu::Result;
use tch_xpu::tch::Kind;

use super::table::Table;

pub(super) fn add_to(table: &mut Table) -> Result<()> {
    table.add_forms(&["cumsum", "cumsum_", "cumsum.out"], |call| {
        let kind: Option<Kind> = call.arg("dtype")?;
        Ok(crate::cumsum(&call.arg("self")?, call.arg("dim")?, kind)?)
    })?;
    table.add_forms(&["cumprod", "cumprod_", "cumprod.out"], |call| {
        let kind: Option<Kind> = call.arg("dtype")?;
        Ok(crate::cumprod(&call.arg("self")?, call.arg("dim")?, kind)?)
    })
}
