fn main() {
    // For a linker that does not look where the host keeps libibverbs, as the packages' does not.
    if let Ok(dir) = std::env::var("IBVERBS_LIB_DIR") {
        println!("cargo:rustc-link-search=native={dir}");
    }
    println!("cargo:rerun-if-env-changed=IBVERBS_LIB_DIR");
}
