fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=drover");
    let files = ["controller", "link", "tasks"].map(|name| format!("drover/v1/{name}.proto"));
    tonic_prost_build::configure().compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
