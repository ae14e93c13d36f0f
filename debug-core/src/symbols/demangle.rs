//! Turns a linker's names back into the programmer's, for Rust, C++ and Fortran. Parameter types are left out.

use cpp_demangle::DemangleOptions;

/// A name may refer to its own parts, and so grow exponentially.
const MAX_BYTES: usize = 8192;

pub fn is_mangled(name: &str) -> bool {
    // Vector variants of a function are not C++, though they begin like it.
    (name.starts_with("_Z") && !name.starts_with("_ZGV")) || rustc_demangle::try_demangle(name).is_ok()
}

pub fn demangle(name: &str) -> String {
    rust(name).or_else(|| cpp(name)).or_else(|| fortran(name)).unwrap_or_else(|| name.to_owned())
}

/// Rust's older names are valid C++ too, but end in a hash.
fn rust(name: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let plain = format!("{demangled:#}");
    (name.starts_with("_R") || plain != demangled.to_string()).then_some(plain)
}

fn cpp(name: &str) -> Option<String> {
    // What follows a dot marks the optimiser's copy of a function, as in `.cold` and `.isra.0`.
    let name = name.split('.').next().filter(|name| name.starts_with("_Z"))?;
    let mut output = Bounded(String::new());
    let options = DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut output, &options).ok()?;
    // A SYCL kernel is named after a type.
    Some(output.0.strip_prefix("typeinfo name for ").unwrap_or(&output.0).to_owned())
}

/// gfortran's `__module_MOD_name`, Intel's `module_mp_name_` and Flang's `_QMmodulePname`.
fn fortran(name: &str) -> Option<String> {
    let gnu = || name.strip_prefix("__")?.split_once("_MOD_");
    let intel = || name.strip_suffix('_')?.split_once("_mp_");
    let flang = || name.strip_prefix("_QM")?.split_once('P');
    gnu().or_else(intel).or_else(flang).map(|(module, procedure)| format!("{module}::{procedure}"))
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::demangle;

    #[test]
    fn each_language_gets_its_own_spelling() {
        for (mangled, plain) in [
            ("_ZN4bank7Account8transferERS0_i", "bank::Account::transfer"),
            ("_ZN4bank4waitEv.cold", "bank::wait"),
            ("_Z3sumIiET_S0_", "sum<int>"),
            ("_ZN3std6thread5sleep17h0123456789abcdefE", "std::thread::sleep"),
            ("_RNvCs1234_7example4main", "example::main"),
            ("__solver_MOD_relax", "solver::relax"),
            ("solver_mp_relax_", "solver::relax"),
            ("_QMsolverPrelax", "solver::relax"),
            ("_ZTSZ4mainE9Handshake", "main::Handshake"),
            ("read", "read"),
            ("_Znot a name", "_Znot a name"),
        ] {
            assert_eq!(demangle(mangled), plain);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_stays_short(name in "(_Z|_ZN|_R|_RN|__|_QM)([0-9NEISTKPFLJXBvicé_.$]|S[0-9]?_|T_|3abc|_MOD_|_mp_){0,40}") {
            prop_assert!(demangle(&name).len() <= 1 << 20);
        }

        #[test]
        fn a_nested_name_is_read_back(parts in prop::collection::vec("[a-g][a-z_]{0,12}", 2..5)) {
            let mangled: String = parts.iter().map(|part| format!("{}{part}", part.len())).collect();
            prop_assert_eq!(demangle(&format!("_ZN{mangled}Ei")), parts.join("::"));
        }
    }
}
