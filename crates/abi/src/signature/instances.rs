//! Dtype parameters, and the ordinary signatures that they stand for.

use std::fmt;

use itertools::Itertools;

use super::{DType, ParamKind, ScalarType, Signature};

/// `T: f16 | bf16`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeParam {
    /// What the parameters call it.
    pub name: String,
    /// The dtypes that it may be.
    pub choices: Vec<DType>,
}

impl TypeParam {
    /// Its choices as those of a scalar, if they are all floats or all integers.
    pub(super) fn scalars(&self) -> Option<Vec<ScalarType>> {
        let types = self
            .choices
            .iter()
            .map(|it| ScalarType::from_name(it.name()));
        let types: Vec<_> = types.collect::<Option<_>>()?;
        let is_alike = types.iter().map(|ty| ty.range().is_some()).all_equal();
        (is_alike && !types.contains(&ScalarType::Bool)).then_some(types)
    }
}

impl fmt::Display for TypeParam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.choices.iter().format(" | "))
    }
}

impl Signature {
    /// Its dtype parameters.
    #[inline]
    pub fn type_params(&self) -> &[TypeParam] {
        &self.type_params
    }

    /// A signature for each choice of the dtype parameters, of which the last varies fastest. They
    /// have names such as `rope_f16`. One without such parameters is its own instance.
    pub fn instances(&self) -> Vec<Self> {
        if self.type_params.is_empty() {
            return vec![self.clone()];
        }
        let choices = self.type_params.iter().map(|it| it.choices.iter().copied());
        let all = choices.multi_cartesian_product();
        all.map(|chosen| self.instance(&chosen)).collect()
    }

    fn instance(&self, chosen: &[DType]) -> Self {
        let mut params = self.params.clone();
        for param in &mut params {
            let name = param.type_param.take();
            let mut pairs = self.type_params.iter().zip(chosen);
            let Some((_, &dtype)) = pairs.find(|(it, _)| Some(&it.name) == name.as_ref()) else {
                continue;
            };
            match &mut param.kind {
                ParamKind::Tensor(ty) | ParamKind::Scratch(ty) => {
                    (ty.dtype, ty.alignment) = (dtype, ty.alignment.max(dtype.size()));
                }
                ParamKind::Scalar { ty, .. } => {
                    *ty = ScalarType::from_name(dtype.name()).unwrap_or(*ty)
                }
                _ => {}
            }
        }
        Self {
            name: format!("{}_{}", self.name, chosen.iter().format("_")),
            type_params: Vec::new(),
            params,
            backward: None,
            ..self.clone()
        }
    }
}
