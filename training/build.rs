//! Lets the trainer find libtorch when it is run, and reach CUDA where libtorch has it.

fn main() {
    let folder = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its folder");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    // No symbol of libtorch_cuda is called by name, so the linker would drop it, and its kernels with it.
    if std::path::Path::new(&folder).join("libtorch_cuda.so").exists() {
        println!("cargo::rustc-link-arg=-Wl,--no-as-needed,-ltorch_cuda,--as-needed");
    }
}
