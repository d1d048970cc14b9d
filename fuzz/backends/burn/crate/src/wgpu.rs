//! The interpreter on Wgpu, behind Burn's fusion, on the adapter that Wgpu prefers.

#[path = "interpreter/mod.rs"]
pub mod interpreter;

use burn_tensor::wgpu::wgpu::DeviceType;
use burn_tensor::{Device, DeviceKind};
use serde_json::json;

fn device() -> Device {
    Device::wgpu(DeviceKind::DefaultDevice).autodiff()
}

/// Opens the device, and prints what it is as one line of JSON. Call it in a process of its own.
#[no_mangle]
pub extern "C" fn fuzz_print_adapter() {
    let found = match Device::wgpu_options().init_with_setup() {
        Ok((_, setup)) => {
            let info = setup.adapter.get_info();
            json!({
                "name": info.name,
                "api": info.backend.to_str(),
                "driver": info.driver_info,
                "software": info.device_type == DeviceType::Cpu,
            })
        }
        Err(error) => json!({ "problem": error.to_string() }),
    };
    println!("{found}");
}
