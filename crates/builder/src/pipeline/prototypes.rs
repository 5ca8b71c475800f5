//! Reads the C types of exported functions from the debug information of host objects.

use std::borrow::Cow;
use std::collections::BTreeSet;

use gimli::{self as dw, AttributeValue, EndianSlice, LittleEndian, RelocateReader, UnitOffset};
use object::{Object, ObjectSection, ObjectSymbol, RelocationMap};
use tch_xpu_abi::prototype::Prototype;

use crate::cache::Artifact;
use crate::error::{Error, Result};

type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, Relocations<'a>>;
type Unit<'a, 'b> = gimli::UnitRef<'a, Reader<'b>>;
type Entry<'a, 'b> = gimli::DebuggingInformationEntry<'a, 'a, Reader<'b>>;
type Failure = Box<dyn std::error::Error>;

#[derive(Clone, Copy, Debug)]
struct Relocations<'a>(&'a RelocationMap);

impl gimli::Relocate for Relocations<'_> {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.relocate(offset as u64, value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.0.relocate(offset as u64, value as u64) as usize)
    }
}

/// Those of the `extern "C"` functions that ELF objects define.
pub(super) fn read(objects: &[Artifact]) -> Result<Vec<Prototype>> {
    let mut all = Vec::new();
    for object in objects {
        let bytes = object.read()?;
        // With link-time optimisation an object is bitcode.
        if let Ok(file) = object::File::parse(&*bytes) {
            let unreadable =
                |why| Error::Invalid(format!("cannot read the types of a source: {why}"));
            all.extend(of_file(&file).map_err(unreadable)?);
        }
    }
    Ok(all)
}

fn of_file(file: &object::File<'_>) -> Result<Vec<Prototype>, Failure> {
    let defined = file
        .symbols()
        .filter(|it| it.is_global() && it.is_definition());
    let names = defined.filter_map(|symbol| symbol.name().ok());
    let mut wanted: BTreeSet<_> = names.filter(|name| !name.starts_with("_Z")).collect();
    let sections = gimli::DwarfSections::load(|id| match file.section_by_name(id.name()) {
        Some(section) => {
            let mut map = RelocationMap::default();
            for (offset, relocation) in section.relocations() {
                // Those that it refuses locate thread-local variables.
                let _ = map.add(file, offset, relocation);
            }
            Ok((section.uncompressed_data()?, map))
        }
        None => object::Result::Ok((Cow::default(), RelocationMap::default())),
    })?;
    let dwarf = sections.borrow(|(data, map)| {
        RelocateReader::new(EndianSlice::new(data, LittleEndian), Relocations(map))
    });
    let (mut headers, mut found) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(&dwarf);
        let mut entries = unit.entries();
        while let Some((_, entry)) = entries.next_dfs()? {
            let is_c = entry.tag() == dw::DW_TAG_subprogram
                && entry.attr_value(dw::DW_AT_external)?.is_some()
                && entry.attr_value(dw::DW_AT_declaration)?.is_none()
                && entry.attr_value(dw::DW_AT_linkage_name)?.is_none();
            if is_c && wanted.remove(&*name(unit, entry)?) {
                found.push(prototype(unit, entry)?);
            }
        }
    }
    Ok(found)
}

fn prototype<'a>(unit: Unit<'_, 'a>, function: &Entry<'_, 'a>) -> gimli::Result<Prototype> {
    let params = children(unit, function, dw::DW_TAG_formal_parameter, |param| {
        spell(unit, type_of(param)?, false)
    })?;
    Ok(Prototype {
        name: name(unit, function)?,
        params,
        result: spell(unit, type_of(function)?, false)?,
    })
}

fn name<'a>(unit: Unit<'_, 'a>, entry: &Entry<'_, 'a>) -> gimli::Result<String> {
    let Some(value) = entry.attr_value(dw::DW_AT_name)? else {
        return Ok(String::new());
    };
    Ok(gimli::Reader::to_string_lossy(&unit.attr_string(value)?)?.into_owned())
}

/// `None` is `void`.
fn type_of(entry: &Entry) -> gimli::Result<Option<UnitOffset>> {
    Ok(match entry.attr_value(dw::DW_AT_type)? {
        Some(AttributeValue::UnitRef(offset)) => Some(offset),
        _ => None,
    })
}

/// As a [`Prototype`] has it.
fn spell<'a>(
    unit: Unit<'_, 'a>,
    ty: Option<UnitOffset>,
    is_pointee: bool,
) -> gimli::Result<String> {
    let Some(entry) = ty.map(|offset| unit.entry(offset)).transpose()? else {
        return Ok("void".to_owned());
    };
    let inner = |is_pointee| spell(unit, type_of(&entry)?, is_pointee);
    Ok(match entry.tag() {
        dw::DW_TAG_const_type if is_pointee => {
            format!("const_{}", inner(true)?.trim_start_matches("const_"))
        }
        dw::DW_TAG_const_type
        | dw::DW_TAG_volatile_type
        | dw::DW_TAG_restrict_type
        | dw::DW_TAG_typedef => inner(is_pointee)?,
        dw::DW_TAG_enumeration_type if type_of(&entry)?.is_some() => inner(is_pointee)?,
        dw::DW_TAG_array_type if is_pointee => inner(true)?,
        dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type if !is_pointee => inner(true)? + "*",
        dw::DW_TAG_array_type => {
            let lengths = children(unit, &entry, dw::DW_TAG_subrange_type, |range| {
                Ok(format!(
                    "[{}]",
                    number(range, dw::DW_AT_count)?.unwrap_or(0)
                ))
            });
            lengths?.concat() + &inner(false)?
        }
        tag => match of_name(&name(unit, &entry)?, is_pointee) {
            "other"
                if !is_pointee
                    && [dw::DW_TAG_structure_type, dw::DW_TAG_class_type].contains(&tag) =>
            {
                layout(unit, &entry)?
            }
            word => word.to_owned(),
        },
    })
}

/// A struct by value, as `tch_xpu_abi::layout` reads it.
fn layout<'a>(unit: Unit<'_, 'a>, entry: &Entry<'_, 'a>) -> gimli::Result<String> {
    let Some(size) = number(entry, dw::DW_AT_byte_size)? else {
        return Ok("other".to_owned());
    };
    // One that is not plain data is passed by its address.
    if let Some(AttributeValue::CallingConvention(dw::DW_CC_pass_by_reference)) =
        entry.attr_value(dw::DW_AT_calling_convention)?
    {
        return Ok("other*".to_owned());
    }
    let field = |member: &Entry<'_, 'a>| {
        // A static member has no place, and a bit-field has no whole byte.
        Ok(match number(member, dw::DW_AT_data_member_location)? {
            Some(offset) => format!(
                "+{}@{offset}:{}",
                name(unit, member)?,
                spell(unit, type_of(member)?, false)?
            ),
            None if number(member, dw::DW_AT_bit_size)?.is_some() => "+:bit-field".to_owned(),
            None => String::new(),
        })
    };
    let bases = children(unit, entry, dw::DW_TAG_inheritance, field)?.concat();
    let own = children(unit, entry, dw::DW_TAG_member, field)?.concat();
    Ok(format!("{{{bases}{own}}}={size}"))
}

fn number(entry: &Entry, attribute: dw::DwAt) -> gimli::Result<Option<u64>> {
    Ok(entry
        .attr_value(attribute)?
        .and_then(|value| value.udata_value()))
}

fn children<'a>(
    unit: Unit<'_, 'a>,
    parent: &Entry<'_, 'a>,
    tag: dw::DwTag,
    text: impl Fn(&Entry<'_, 'a>) -> gimli::Result<String>,
) -> gimli::Result<Vec<String>> {
    let mut tree = unit.entries_tree(Some(parent.offset()))?;
    let (mut children, mut all) = (tree.root()?.children(), Vec::new());
    while let Some(child) = children.next()? {
        if child.entry().tag() == tag {
            all.push(text(child.entry())?);
        }
    }
    Ok(all)
}

/// Debug information may give a class by its name alone, so numbers go by theirs too.
fn of_name(name: &str, is_pointee: bool) -> &'static str {
    let vector = ["vec<", "marray<", "simd<"]
        .iter()
        .find_map(|head| name.strip_prefix(head));
    let element = vector
        .filter(|_| is_pointee)
        .and_then(|rest| rest.split(',').next());
    match element.map_or(name, |element| {
        element.rsplit("::").next().unwrap_or(element)
    }) {
        "queue" => "queue",
        "bool" => "bool",
        "float" => "f32",
        "double" => "f64",
        "half" | "Half" => "f16",
        "_Float16" if is_pointee => "f16",
        // By value it comes in another register than `sycl::half`, and so fits no signature.
        "_Float16" => "Float16",
        "bfloat16" | "BFloat16" => "bf16",
        "char" if is_pointee => "u8",
        "char" | "signed char" => "i8",
        "unsigned char" => "u8",
        "short" => "i16",
        "unsigned short" => "u16",
        "int" => "i32",
        "unsigned int" => "u32",
        "long" | "long long" => "i64",
        "unsigned long" | "unsigned long long" => "u64",
        _ => "other",
    }
}
