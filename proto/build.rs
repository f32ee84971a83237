fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=drover");
    let files = ["controller", "deputy", "link", "tasks"].map(|name| format!("drover/v1/{name}.proto"));
    // Each is large, and mostly absent from a message that is moved about by the million.
    let large = ["Job.spec", "Job.attempt", "Job.insight", "Job.merits", "Action.kind.start", "Report.kind.inventory"];
    let builder =
        large.iter().fold(tonic_prost_build::configure(), |it, field| it.boxed(format!(".drover.v1.{field}")));
    builder.compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
