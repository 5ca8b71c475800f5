//! How a backward kernel gets its arguments: by their names.

use super::{Access, Param, ParamKind, Signature};

/// What a backward kernel takes in one place. An index is among [`Signature::passed`] of the
/// forward kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `x`: that argument, as the forward launch left it.
    Kept(usize),
    /// `grad_y`: the gradient of that output.
    Incoming(usize),
    /// `grad_x`: the gradient of that input, which it computes.
    Gradient(usize),
    /// Its own default.
    Default,
}

impl Signature {
    /// The role of each parameter that `backward` is passed, or why it cannot be this kernel's.
    pub fn roles_of(&self, backward: &Self) -> Result<Vec<Role>, String> {
        let refusal = |why| {
            format!(
                "`{}` cannot be the backward kernel of `{}`: {why}",
                backward.name, self.name
            )
        };
        let role = |param| {
            self.role_of(param).ok_or_else(|| {
                refusal(format!(
                    "`{param}` is neither an argument of that to read, nor `grad_` before the name \
                     of its output to read or its input to write. It must be an `Option` if that is"
                ))
            })
        };
        let roles: Vec<_> = backward.passed().map(role).collect::<Result<_, _>>()?;
        match roles.iter().any(|role| matches!(role, Role::Gradient(_))) {
            true => Ok(roles),
            false => Err(refusal("it has no output such as `grad_x`".to_owned())),
        }
    }

    fn role_of(&self, param: &Param) -> Option<Role> {
        let find = |name: &str| self.passed().enumerate().find(|(_, it)| it.name == name);
        let ParamKind::Tensor(ours) = &param.kind else {
            let kind = |it: &Param| {
                it.scalar()
                    .map(|ty| (ty.range().is_some(), ty.name() == "bool"))
            };
            return match find(&param.name) {
                Some((at, theirs)) => (kind(param)? == kind(theirs)?).then_some(Role::Kept(at)),
                None => param.default.map(|_| Role::Default),
            };
        };
        let same = find(&param.name);
        let (at, theirs) = same.or_else(|| find(param.name.strip_prefix("grad_")?))?;
        let theirs = theirs.tensor().filter(|it| ours.optional || !it.optional)?;
        match (same.is_some(), ours.access, theirs.access.writes()) {
            (true, Access::In, _) => Some(Role::Kept(at)),
            (false, Access::In, true) => Some(Role::Incoming(at)),
            (false, Access::Out | Access::Zeroed, false) => Some(Role::Gradient(at)),
            _ => None,
        }
    }
}
