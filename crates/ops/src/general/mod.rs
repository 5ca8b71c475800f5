//! The eight general families.
