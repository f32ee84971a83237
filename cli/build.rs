fn main() {
    // A position-independent binary of this size spends a fifth of an `sbatch` on relocating itself. Libraries, heap and
    // stack still get random addresses.
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
    println!("cargo:rerun-if-changed=build.rs");
}
