//! The manifest: the signatures that a library's described kernels carry with them.
//!
//! `TCH_XPU_KERNEL` puts one record for each kernel into the section `.tchxpu`. A record is UTF-8
//! text that ends with a NUL, and more NULs may pad it. In version 1 it is
//!
//! ```text
//! tch-xpu 1;const f32*,f32*,i64,queue,;copy(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, queue)
//! ```
//!
//! that is, the version, the types that the C++ compiler saw, and the signature. The version also
//! fixes the status that the kernel returns: a null pointer, or a pointer to a message.
//!
//! Version 2 is written only where it is needed. It adds a struct by value, spelled as its
//! [layout](crate::layout), and one by reference, with `&` or `&mut` before that. A template has a
//! list of types for each instance, with `|` between. Its export takes an instance's index, and
//! returns the address of that function.

use crate::layout::Layout;
use crate::library::Image;
use crate::prototype::{self, Prototype};
use crate::signature::{DType, Param, ParamKind, Signature, SignatureError};

/// The newest version of the record that this release reads.
pub const VERSION: u32 = 2;

/// The described kernels of one library.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    kernels: Vec<Signature>,
    /// Those of each kernel, as its record has them.
    types: Vec<String>,
    prototypes: Vec<Prototype>,
}

/// Why a manifest cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// The section holds something that is no record.
    #[error("the manifest is damaged")]
    Damaged,
    /// A record has this version, which this release does not read.
    #[error("the manifest has version {0}; this tch-xpu reads up to {VERSION}: upgrade tch-xpu")]
    Version(u32),
    /// A record's signature does not parse.
    #[error("the manifest's signature `{text}` is invalid: {reason}")]
    Signature {
        /// The signature as written.
        text: String,
        /// What is wrong with it.
        reason: SignatureError,
    },
    /// A kernel's signature does not describe its C++ parameters.
    #[error("the signature of `{kernel}` has {described}, but its C++ function has {compiled}")]
    Parameters {
        /// The kernel's name.
        kernel: String,
        /// What the signature says.
        described: String,
        /// What the compiler saw.
        compiled: String,
    },
    /// A kernel's backward kernel is missing, or does not suit it.
    #[error("{0}")]
    Backward(String),
    /// The caller's signature is not the library's.
    #[error(
        "the library's manifest disagrees about `{}`: wanted {}\n  declared: {declared}\n  manifest: {manifest}",
        declared.name(), difference(declared, manifest)
    )]
    Disagrees {
        /// The caller's signature.
        declared: Box<Signature>,
        /// The library's.
        manifest: Box<Signature>,
    },
}

impl Manifest {
    /// Reads the contents of a `.tchxpu` section. No bytes are an empty manifest.
    pub fn parse(section: &[u8]) -> Result<Self, ManifestError> {
        if section.last().is_some_and(|&byte| byte != 0) {
            return Err(ManifestError::Damaged);
        }
        let records = section
            .split(|&byte| byte == 0)
            .filter(|record| !record.is_empty());
        let (kernels, types) = records.map(parse_record).collect::<Result<_, _>>()?;
        Ok(Self {
            kernels,
            types,
            prototypes: Vec::new(),
        })
    }

    /// That of an image. Where the image has the C types of its functions, every signature must
    /// fit them: its own, and those that it [confirms](Self::confirms).
    pub fn of(image: &Image<'_>) -> Result<Self, ManifestError> {
        let manifest = Self {
            prototypes: image.prototypes.clone(),
            ..Self::parse(image.manifest)?
        };
        (manifest.kernels.iter()).try_for_each(|kernel| manifest.confirms(kernel).map(drop))?;
        for kernel in &manifest.kernels {
            if let Some(backward) = kernel.backward().and_then(|name| manifest.get(name)) {
                kernel.roles_of(backward).map_err(ManifestError::Backward)?;
            }
        }
        Ok(manifest)
    }

    /// The C functions that a library must export for a kernel.
    pub fn exports_for(&self, kernel: &Signature) -> Vec<String> {
        match self.get(kernel.name()) {
            Some(_) => vec![kernel.name().to_owned()],
            None => (kernel.instances().iter())
                .map(|it| it.name().to_owned())
                .collect(),
        }
    }

    /// The structs that an instance of a described kernel takes by reference, in order.
    pub fn references(&self, name: &str, instance: usize) -> impl Iterator<Item = &str> {
        let at = self.kernels.iter().position(|kernel| kernel.name() == name);
        let types = at.and_then(|at| self.types[at].split('|').nth(instance));
        let types = types.unwrap_or_default().split(',');
        types.filter_map(|ty| Some(referent(ty)?.0))
    }

    /// The signature of each described kernel.
    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// The signature of the described kernel with this name.
    pub fn get(&self, name: &str) -> Option<&Signature> {
        self.kernels.iter().find(|kernel| kernel.name() == name)
    }

    /// Whether the manifest describes the kernel that a caller declared; an error if it describes
    /// it differently, or if the C++ contradicts it.
    pub fn confirms(&self, declared: &Signature) -> Result<bool, ManifestError> {
        match self.get(declared.name()) {
            Some(manifest) if manifest != declared => Err(ManifestError::Disagrees {
                declared: Box::new(declared.clone()),
                manifest: Box::new(manifest.clone()),
            }),
            // The export of a template is none of its instances.
            Some(_) if !declared.type_params().is_empty() => Ok(true),
            None if !declared.type_params().is_empty() => {
                let instances = declared.instances();
                instances
                    .iter()
                    .try_for_each(|it| self.confirms(it).map(drop))?;
                Ok(false)
            }
            found => {
                let is_reference = |it: &&Param| matches!(it.kind, ParamKind::Reference { .. });
                if let (None, Some(param)) = (found, declared.params().iter().find(is_reference)) {
                    let lack = "no TCH_XPU_KERNEL, which alone can tell that struct's layout";
                    return Err(mismatch(declared, [format!("`{param}`"), lack.to_owned()]));
                }
                let mut own = self
                    .prototypes
                    .iter()
                    .filter(|it| it.name == declared.name());
                own.try_for_each(|prototype| prototype.check(declared, found.is_some()))
                    .map_err(|both| mismatch(declared, both))?;
                Ok(found.is_some())
            }
        }
    }
}

fn mismatch(signature: &Signature, [described, compiled]: [String; 2]) -> ManifestError {
    ManifestError::Parameters {
        kernel: signature.name().into(),
        described,
        compiled,
    }
}

fn parse_record(record: &[u8]) -> Result<(Signature, String), ManifestError> {
    let (version, rest) = str::from_utf8(record)
        .ok()
        .and_then(|record| record.strip_prefix("tch-xpu ")?.split_once(';'))
        .and_then(|(version, rest)| Some((version.parse().ok()?, rest)))
        .ok_or(ManifestError::Damaged)?;
    if !(1..=VERSION).contains(&version) {
        return Err(ManifestError::Version(version));
    }
    let (types, text) = rest.split_once(';').ok_or(ManifestError::Damaged)?;
    let signature: Signature = text.parse().map_err(|reason| ManifestError::Signature {
        text: text.into(),
        reason,
    })?;

    if signature.returns_status() {
        let both = ["`-> status`", "the status of TCH_XPU_KERNEL"];
        return Err(mismatch(&signature, both.map(str::to_owned)));
    }
    let is_template = types.ends_with('|');
    if is_template == signature.type_params().is_empty() {
        let both = match is_template {
            true => ["no dtype parameters", "TCH_XPU_TEMPLATE"],
            false => [
                "dtype parameters",
                "TCH_XPU_KERNEL, and not TCH_XPU_TEMPLATE",
            ],
        };
        return Err(mismatch(&signature, both.map(str::to_owned)));
    }
    let mut lists = types.split('|');
    for instance in signature.instances() {
        let list = lists.next().ok_or(ManifestError::Damaged)?;
        prototype::compare(
            &instance,
            &Vec::from_iter(list.split_terminator(',')),
            describes,
        )
        .map_err(|both| mismatch(&instance, both))?;
    }
    Ok((signature, types.to_owned()))
}

/// The struct that a reference is to, and whether it may be written.
fn referent(c_type: &str) -> Option<(&str, bool)> {
    let rest = c_type.strip_prefix('&')?;
    Some(
        rest.strip_prefix("mut")
            .map_or((rest, false), |it| (it, true)),
    )
}

fn describes(param: &Param, c_type: &str) -> bool {
    match &param.kind {
        ParamKind::Queue => matches!(c_type, "queue" | "void*"),
        ParamKind::Scalar { ty, .. }
        | ParamKind::Derived { ty, .. }
        | ParamKind::Tuned { ty, .. } => ty.name() == c_type,
        ParamKind::Reference { writes, .. } => referent(c_type)
            .is_some_and(|(layout, theirs)| theirs == *writes && Layout::parse(layout).is_some()),
        ParamKind::Tensor(tensor) | ParamKind::Scratch(tensor) => {
            c_type.strip_suffix('*').is_some_and(|pointee| {
                let element = pointee.strip_prefix("const ").unwrap_or(pointee);
                // Kernels use unsigned integers for the raw bits of any type, and for packed ones.
                let raw = matches!(
                    DType::from_name(element),
                    None | Some(DType::U8 | DType::U16 | DType::U32 | DType::U64)
                );
                (raw || element == tensor.dtype.name())
                    && (element == pointee || !tensor.access.writes())
            })
        }
    }
}

fn difference(declared: &Signature, manifest: &Signature) -> String {
    let (ours, theirs) = (declared.params(), manifest.params());
    match ours
        .iter()
        .zip(theirs)
        .find(|(a, b)| a.to_string() != b.to_string())
    {
        Some((ours, theirs)) => format!("`{ours}`, found `{theirs}`"),
        None if ours.len() != theirs.len() => {
            format!("{} parameters, found {}", ours.len(), theirs.len())
        }
        None => "the same dtypes, structs, result, backward kernel and conditions, found others"
            .to_owned(),
    }
}
