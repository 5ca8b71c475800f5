//! The families reduce, scan, sort and indexing.
