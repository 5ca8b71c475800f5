//! What a tch-xpu kernel library and its callers agree on. Plain Rust that links nothing, so build
//! scripts, macros and bindings all share it.
//!
//! | Module | Holds |
//! |---|---|
//! | [`signature`] | the language that describes a kernel's arguments |
//! | [`manifest`] | the signatures that a library carries |
//! | [`prototype`] | the C types that a signature must fit |
//! | [`library`] | reading a library file without loading it |
//! | [`syclbin`] | reading and writing SYCLBIN files |
//! | [`symbol`] | the C++ names behind symbols |
//! | [`gpu`] | GPU ids, their compatibility, and detection |
//! | [`fault`] | what checked mode finds |
//! | [`profile`] | where the profiler finds machine code |
//! | [`cache`] | where compiled code is kept |
//! | [`headers`] | whether compiled code would now find other headers |

pub mod cache;
pub mod fault;
pub mod gpu;
pub mod headers;
pub mod layout;
pub mod library;
pub mod manifest;
pub mod profile;
pub mod prototype;
pub mod signature;
pub mod syclbin;
pub mod symbol;
