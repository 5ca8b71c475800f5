//! The grammar of parameters.

use half::{bf16, f16};
use itertools::Itertools;

use super::parser::{Parser, Result};
use super::{
    Access, DEFAULT_ALIGNMENT, DType, Literal, MAX_PARAMS, MAX_STRIDES, Member, Param, ParamKind,
    ScalarType, TensorType, TypeParam,
};

const MAX_NESTING: usize = 8;
/// `max_type_params` in `instances.hpp`.
const MAX_TYPE_PARAMS: usize = 4;
const MAX_INSTANCES: usize = 64;

impl Parser<'_> {
    pub fn type_param(&mut self) -> Result<()> {
        let name = self.word("a dtype parameter, such as `T: f16 | bf16`")?;
        let is_taken = DType::from_name(name.text).is_some()
            || Access::from_name(name.text).is_some()
            || ["Option", "Scratch"].contains(&name.text)
            || self.type_params.iter().any(|it| it.name == name.text);
        if is_taken {
            return Err(self.error(name, format!("`{}` is a type already", name.text)));
        }
        self.expect(":")?;
        let mut choices = Vec::new();
        while choices.is_empty() || self.eat("|") {
            let (token, dtype) = (self.peek(), self.dtype()?);
            if choices.contains(&dtype) {
                return Err(self.error(token, format!("`{dtype}` is listed twice")));
            }
            choices.push(dtype);
        }
        self.type_params.push(TypeParam {
            name: name.text.to_owned(),
            choices,
        });
        let instances: usize = self.type_params.iter().map(|it| it.choices.len()).product();
        if self.type_params.len() > MAX_TYPE_PARAMS || instances > MAX_INSTANCES {
            let message = format!(
                "a kernel has at most {MAX_TYPE_PARAMS} dtype parameters, with {MAX_INSTANCES} combinations"
            );
            return Err(self.error(name, message));
        }
        Ok(())
    }

    /// `depth` counts the structs around it.
    pub fn member(&mut self, depth: usize) -> Result<Member> {
        let name = self.word("a parameter's name")?;
        let mut param = Param::new(name.text, ParamKind::Queue);
        if name.text == "queue" {
            if self.peek().text == ":" {
                return Err(self.error(self.peek(), "`queue` takes no type"));
            }
        } else {
            self.expect(":")?;
            if self.opens("{", "struct")? {
                if depth == MAX_NESTING || self.peek().text == "}" {
                    let rule =
                        format!("a struct has a field, and nests at most {MAX_NESTING} deep");
                    return Err(self.error(name, rule));
                }
                let fields = self.list("}", |parser| parser.member(depth + 1))?;
                return Ok(Member::Struct(param.name, fields));
            }
            self.type_of(&mut param)?;
        }
        if depth > 0 && matches!(param.kind, ParamKind::Queue | ParamKind::Reference { .. }) {
            return Err(self.error(name, "a field is a tensor, a scalar or a struct"));
        }
        if self.params.len() == MAX_PARAMS {
            let message = format!("a kernel has at most {MAX_PARAMS} parameters");
            return Err(self.error(name, message));
        }
        self.params.push((name.offset, param));
        Ok(Member::Param(self.params.len() - 1))
    }

    fn type_of(&mut self, param: &mut Param) -> Result<()> {
        let start = self.peek();
        let generic = self.generic();
        let scalars: Option<Vec<_>> = match &generic {
            Some(generic) => generic.scalars(),
            None => self.keyword(ScalarType::from_name).map(|ty| vec![ty]),
        };
        param.kind = if let Some(types) = scalars {
            param.type_param = generic.map(|it| it.name);
            let (ty, slot, has_value) = (types[0], None, self.eat("="));
            if has_value && self.opens("tune", "tuned parameter")? {
                if ty.range().is_none() || param.type_param.is_some() {
                    return Err(self.error(start, "a tuned parameter is an integer of one type"));
                }
                let values = self.tuned_values(ty)?;
                ParamKind::Tuned { ty, slot, values }
            } else {
                param.default = has_value.then(|| self.default(&types)).transpose()?;
                ParamKind::Scalar { ty, slot }
            }
        } else if generic.is_some() {
            return Err(self.error(start, "a scalar's choices are all floats or all integers"));
        } else if self.opens("&", "struct")? {
            let writes = self.eat("mut");
            let ty = self.word("the name of a struct")?.text.to_owned();
            ParamKind::Reference { ty, writes }
        } else if self.eat("Scratch") {
            ParamKind::Scratch(self.tensor(Access::InOut, true, param)?)
        } else {
            let optional = self.eat("Option");
            let scalars = ScalarType::ALL.iter().format(", ");
            let wanted = match optional {
                true => self
                    .expect("<")
                    .map(|()| "`In`, `Out`, `Zeroed` or `InOut`".into())?,
                false => format!("a type (In, Out, Zeroed, InOut, Scratch, Option, {scalars})"),
            };
            let access = self.keyword(Access::from_name);
            let access = access.ok_or_else(|| self.wanted(&wanted))?;
            let tensor = self.tensor(access, false, param)?;
            if optional {
                self.expect(">")?;
            }
            ParamKind::Tensor(TensorType { optional, ..tensor })
        };
        Ok(())
    }

    fn generic(&mut self) -> Option<TypeParam> {
        let name = self.peek().text;
        let found = self.type_params.iter().find(|it| it.name == name).cloned();
        self.keyword(|_| found)
    }

    fn dtype(&mut self) -> Result<DType> {
        let all = DType::ALL.iter().format(", ");
        (self.keyword(DType::from_name))
            .ok_or_else(|| self.wanted(&format!("an element type ({all})")))
    }

    fn tensor(
        &mut self,
        access: Access,
        is_scratch: bool,
        param: &mut Param,
    ) -> Result<TensorType> {
        self.expect("<")?;
        let choices = match self.generic() {
            Some(TypeParam { name, choices }) => {
                param.type_param = Some(name);
                choices
            }
            None => vec![self.dtype()?],
        };
        if !(self.eat(",") && self.eat("[")) {
            return Err(self.wanted("extents, such as `, [rows, cols]` or `, [..n]`"));
        }
        let flattens = self.eat("..");
        if flattens && self.peek().text == "]" {
            return Err(self.wanted("an extent for the flattened dimensions, such as `..n`"));
        }
        let mut ty = TensorType {
            access,
            optional: false,
            dtype: choices[0],
            extents: self.list("]", |parser| parser.whole_expr(false))?,
            flattens,
            alignment: DEFAULT_ALIGNMENT,
            strides: None,
            may_be: None,
        };
        let mut left = vec!["align"];
        left.extend((!is_scratch && access != Access::Zeroed).then_some("strides"));
        left.extend((access == Access::Out).then_some("may_be"));
        while self.eat(",") && self.peek().text != ">" {
            let key = self.peek();
            let Some(at) = self.keyword(|text| left.iter().position(|it| *it == text)) else {
                let keys: String = left.iter().map(|key| format!("`{key}` or ")).collect();
                return Err(self.wanted(&format!("{keys}`>`")));
            };
            self.expect("=")?;
            match left.remove(at) {
                "align" => ty.alignment = self.alignment(&choices)?,
                "may_be" => ty.may_be = Some(self.word("an input's name")?.text.to_owned()),
                _ => {
                    self.expect("[")?;
                    let strides = self.list("]", |parser| parser.whole_expr(false))?;
                    if strides.len() != ty.extents.len() || strides.len() > MAX_STRIDES {
                        let rule =
                            format!("each extent has one stride, and at most {MAX_STRIDES} do");
                        return Err(self.error(key, rule));
                    }
                    ty.strides = Some(strides);
                }
            }
        }
        self.expect(">")?;
        Ok(ty)
    }

    fn alignment(&mut self, choices: &[DType]) -> Result<usize> {
        let size = choices.iter().map(|dtype| dtype.size()).min().unwrap_or(1);
        let (token, rule) = (
            self.peek(),
            format!("an alignment is a power of two, at least {size} here"),
        );
        usize::try_from(self.number()?)
            .ok()
            .filter(|bytes| bytes.is_power_of_two() && *bytes >= size)
            .ok_or_else(|| self.error(token, rule))
    }

    fn tuned_values(&mut self, ty: ScalarType) -> Result<Vec<i64>> {
        self.expect("(")?;
        let start = self.peek();
        let values = self.list(")", |parser| {
            match parser.default(&[ty, ScalarType::I64])? {
                Literal::Int(value) => Ok(value as i64),
                _ => unreachable!("both types are integers"),
            }
        })?;
        match !values.is_empty() && values.iter().all_unique() {
            true => Ok(values),
            false => Err(self.error(start, "`tune` lists one value or more, each once")),
        }
    }

    /// A value that fits each of `types`, which are of one kind.
    fn default(&mut self, types: &[ScalarType]) -> Result<Literal> {
        let start = self.peek();
        let sign = if self.eat("-") { "-" } else { "" };
        let text = format!("{sign}{}", self.peek().text.replace('_', ""));
        let read = |ty: &ScalarType| match (ty, ty.range()) {
            (ScalarType::Bool, _) => text.parse().ok().map(Literal::Bool),
            (_, Some(range)) => text
                .parse()
                .ok()
                .filter(|it| range.contains(it))
                .map(Literal::Int),
            _ => text
                .parse()
                .ok()
                .filter(|it| is_finite(*ty, *it))
                .map(Literal::Float),
        };
        if let Some(ty) = types.iter().find(|ty| read(ty).is_none()) {
            return Err(self.error(
                start,
                format!("wanted a default that fits {ty}, found `{text}`"),
            ));
        }
        Ok(self.keyword(|_| read(&types[0])).expect("it was read"))
    }
}

fn is_finite(ty: ScalarType, value: f64) -> bool {
    match ty {
        ScalarType::F16 => f16::from_f64(value).is_finite(),
        ScalarType::BF16 => bf16::from_f64(value).is_finite(),
        ScalarType::F32 => (value as f32).is_finite(),
        _ => value.is_finite(),
    }
}
