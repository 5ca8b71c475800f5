//! The C++ names behind the symbols of kernels and functions.

use cpp_demangle::{DemangleOptions, Symbol};

/// What the compiler puts into the symbol of a kernel that is a free function.
const FREE_FUNCTION: &str = "__sycl_kernel_";

/// A function with its parameters, such as `twice(int)`, or a type. A C name stays as it is.
pub fn demangle(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new())
}

/// The name of a free-function kernel, such as `ns::fill<float>`, or the type that names another.
pub fn kernel_name(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    readable(symbol, options).replacen(FREE_FUNCTION, "", 1)
}

/// A name that fits on a line. A long one loses the namespaces of its template arguments, and then
/// the deepest of those, and ends in a digest that tells it from others: `Gemm<Tile<…>, 2> #1f0c9a7e`.
pub fn short_name(name: &str) -> String {
    const LINE: usize = 120;
    if name.len() <= LINE {
        return name.to_owned();
    }
    // Each character that is left, and how deep in brackets it is.
    let (mut kept, mut depth) = (Vec::<(char, usize)>::new(), 0_usize);
    for next in name.chars() {
        if next == ':' && depth > 0 {
            while kept
                .pop_if(|(last, _)| last.is_alphanumeric() || *last == '_')
                .is_some()
            {}
            continue;
        }
        depth = depth.saturating_sub(usize::from(next == '>'));
        kept.push((next, depth));
        depth += usize::from(next == '<');
    }
    let down_to = |limit: usize| {
        let runs = kept.chunk_by(|a, b| (a.1 > limit) == (b.1 > limit));
        let runs = runs.map(|run| if run[0].1 > limit { &[('…', 0)] } else { run });
        String::from_iter(runs.flatten().map(|(next, _)| *next).take(LINE + 1))
    };
    let fitting = (1..8)
        .map(down_to)
        .take_while(|text| text.chars().count() <= LINE);
    let text = fitting.last().unwrap_or_else(|| down_to(1) + "…");
    format!("{text} #{:08x}", crc32fast::hash(name.as_bytes()))
}

/// Whether a kernel is a free function, and not a lambda or a function object.
pub fn is_free_function(symbol: &str) -> bool {
    symbol.contains(FREE_FUNCTION)
}

/// Whether a function has a name of the kind that a driver or the compiler's own libraries define.
pub fn is_built_in(symbol: &str) -> bool {
    let (name, prefixes) = (kernel_name(symbol), ["__", "llvm.", "intel_"]);
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the compiler's C library for devices (`libsycl-{cmath,complex,crt}`) has the function.
pub fn is_from_c_library(symbol: &str) -> bool {
    const OTHERS: &str = "abs labs llabs div ldiv lldiv memcmp memcpy memset rand srand RandNext \
        feclearexcept fedisableexcept feenableexcept fetestexcept";
    // Each of these has a form for `float` too, which ends in `f`.
    const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi \
        erf erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp \
        lgamma log log10 log1p log2 logb modf nextafter pow remainder remquo rint round rsqrt \
        scalbln scalbn sin sinh sinpi sqrt tan tanh tgamma trunc cabs cacos cacosh carg casin \
        casinh catan catanh ccos ccosh cexp cexp10 cimag clog clog10 cpolar cpow cproj creal csin \
        csinh csqrt ctan ctanh";
    let is_math = |name| matches!(symbol.strip_prefix(name), Some("" | "f"));
    OTHERS.split(' ').any(|name| name == symbol) || MATH.split(' ').any(is_math)
}

/// Whether SYCL's headers define the kernel, as for `queue.fill`: then all its copies do the same.
pub fn is_from_sycl_headers(kernel: &str) -> bool {
    let global = kernel.trim_start_matches("_ZTS");
    let global = global.trim_start_matches(|c: char| c.is_ascii_digit());
    global.starts_with("__usm") || kernel.contains("__sycl_service_kernel__")
}

fn readable(symbol: &str, options: DemangleOptions) -> String {
    // The demangler would also take a name such as `f` for a type.
    let mangled = Symbol::new(symbol)
        .ok()
        .filter(|_| symbol.starts_with("_Z"));
    let name = mangled.and_then(|name| name.demangle(&options).ok());
    // A lambda's kernel is named in the form that run-time type information uses.
    (name.as_deref().unwrap_or(symbol))
        .trim_start_matches("typeinfo name for ")
        .replace("sycl::_V1::", "sycl::")
}
