//! Which files count as source code. The client serves no others, so a key or a `.env` beside them stays at home.

use std::path::Path;

const EXTENSIONS: &str = "\
    adb ads asm c c++ cc cl cpp cppm cu cuh cxx d def dp f f03 f08 f77 f90 f95 for fpp go h h++ hh hip hpp hxx inc inl \
    ipp ispc ixx l m mm nim pas pxd py pyx rs s swift sycl tcc tpp txx y yy zig";

const SYSTEM_FOLDERS: &[&str] =
    &["/usr/include", "/usr/lib", "/usr/local/include", "/usr/local/go", "/opt/intel", "/rustc"];

/// Whether the path that a file was compiled with suggests a distribution's or a compiler's, and not the user's own.
/// Distributions build under relative paths.
pub fn is_foreign(compiled: &Path) -> bool {
    compiled.is_relative() || SYSTEM_FOLDERS.iter().any(|folder| compiled.starts_with(folder))
}

pub fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}
