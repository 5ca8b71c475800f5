//! Arithmetic, comparisons, `where`, fills and copies. Each form writes its tensor directly.

use tch_xpu::tch::Tensor;
use tch_xpu::{Result, XpuTensor};
use tch_xpu_aten::{Call, Operand};

use super::input::Input;
use super::operators::op::Rules;
use super::operators::{Op, copy_, fill_};
use crate::aten::{Outcome, Table, decline_unless, resize, scalar};
use crate::operand::shapes::contiguous_strides;

const UNARY: &[&str] = &["self"];
const BINARY: &[&str] = &["self", "other"];

/// The operation of a call.
type Choose = fn(&Call<'_>) -> Outcome<Op>;

pub(crate) fn add_to(table: &mut Table) -> Result<()> {
    let add: Choose = |call| Ok(scalar(call.arg("alpha")?)).map(|alpha| Op::Add { alpha });
    let sub: Choose = |call| Ok(scalar(call.arg("alpha")?)).map(|alpha| Op::Sub { alpha });
    // torch sends `add.Scalar` and the like here, with a wrapped number.
    let arithmetic: [(&str, Choose); 4] = [
        ("add", add),
        ("sub", sub),
        ("mul", |_| Ok(Op::Mul)),
        ("div", |_| Ok(Op::Div)),
    ];
    for (name, op) in arithmetic {
        returning(table, &format!("{name}.Tensor"), BINARY, op)?;
        writing(table, &format!("{name}_.Tensor"), BINARY, op)?;
        writing(table, &format!("{name}.out"), BINARY, op)?;
    }
    returning(table, "rsub.Tensor", &["other", "self"], sub)?;

    let unary: [(&str, Choose); 4] = [
        ("neg", |_| Ok(Op::Neg)),
        ("abs", |_| Ok(Op::Abs)),
        ("exp", |_| Ok(Op::Exp)),
        ("relu", |_| Ok(Op::Relu)),
    ];
    for (name, op) in unary {
        returning(table, name, UNARY, op)?;
        writing(table, &format!("{name}_"), UNARY, op)?;
        writing(table, &format!("{name}.out"), UNARY, op)?;
    }

    let comparisons: [(&str, Choose); 6] = [
        ("eq", |_| Ok(Op::Eq)),
        ("ne", |_| Ok(Op::Ne)),
        ("lt", |_| Ok(Op::Lt)),
        ("le", |_| Ok(Op::Le)),
        ("gt", |_| Ok(Op::Gt)),
        ("ge", |_| Ok(Op::Ge)),
    ];
    for (name, op) in comparisons {
        for other in ["Scalar", "Tensor"] {
            returning(table, &format!("{name}.{other}"), BINARY, op)?;
            writing(table, &format!("{name}_.{other}"), BINARY, op)?;
            writing(table, &format!("{name}.{other}_out"), BINARY, op)?;
        }
    }

    let choice = &["condition", "self", "other"];
    returning(table, "where.self", choice, |_| Ok(Op::Where))?;
    writing(table, "where.self_out", choice, |_| Ok(Op::Where))?;

    table.add("fill_.Scalar", |call| {
        Ok(fill_(&mut call.arg("self")?, scalar(call.arg("value")?))?)
    })?;
    table.add("fill_.Tensor", |call| {
        let value: Tensor = call.arg("value")?;
        decline_unless(value.dim() == 0)?;
        copy(call, &value)
    })?;
    table.add("zero_", |call| Ok(fill_(&mut call.arg("self")?, 0)?))?;
    // `to_kind`, `contiguous` and `clone` end here.
    table.add("copy_", |call| copy(call, &call.arg("src")?))
}

/// Transfers between devices are left to PyTorch.
fn copy(call: &Call<'_>, source: &Tensor) -> Outcome<()> {
    let mut target: Tensor = call.arg("self")?;
    decline_unless(target.placement()? == source.placement()?)?;
    Ok(copy_(&mut target, source)?)
}

fn returning(table: &mut Table, name: &str, names: &'static [&str], op: Choose) -> Result<()> {
    table.add(name, move |call| {
        Ok(op(call)?.apply_by(Rules::Xpu, &inputs(&operands(call, names)?))?)
    })
}

fn writing(table: &mut Table, name: &str, names: &'static [&str], op: Choose) -> Result<()> {
    table.add(name, move |call| {
        let (op, operands) = (op(call)?, operands(call, names)?);
        let inputs = inputs(&operands);
        if !call.has("out") {
            return Ok(op.apply_out_by(Rules::Xpu, &mut call.arg("self")?, &inputs)?);
        }
        let mut out: Tensor = call.arg("out")?;
        let (shape, kind) = op.result(&inputs)?;
        // torch converts no result of these.
        let is_strict = matches!(op, Op::Neg | Op::Abs | Op::Relu | Op::Where);
        decline_unless(!is_strict || out.kind() == kind)?;
        if out.size() != shape {
            // An empty input may be `out` itself, which must then keep its shape.
            let is_empty = |input: &Input<'_>| matches!(input, Input::Tensor(x) if x.numel() == 0);
            decline_unless(!inputs.iter().any(is_empty))?;
            let strides = match op {
                // torch's form of this one copies a result into `out`.
                Op::Relu => contiguous_strides(&shape),
                _ => op.strides(&inputs, &shape)?,
            };
            resize(&mut out, &shape, &strides)?;
        }
        Ok(op.apply_out_by(Rules::Xpu, &mut out, &inputs)?)
    })
}

fn operands(call: &Call<'_>, names: &[&str]) -> Outcome<Vec<Operand>> {
    names.iter().map(|name| Ok(call.arg(name)?)).collect()
}

fn inputs(operands: &[Operand]) -> Vec<Input<'_>> {
    let input = |operand| match operand {
        &Operand::Scalar(number) => Input::Scalar(scalar(number)),
        Operand::Tensor(tensor) => Input::Tensor(tensor),
    };
    operands.iter().map(input).collect()
}
