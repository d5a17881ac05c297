fn main() {
    println!("cargo::rustc-check-cfg=cfg(unknown_instance_layout)");
    pyo3_build_config::use_pyo3_cfgs();
}
