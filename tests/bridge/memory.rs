//! The allocator's figures, pinned memory, and the limits of a device.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};

use crate::support::{Stall, alone, assert_error, described, is_busy, on, values, xpu};

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn the_figures_follow_a_tensor_and_the_cache_can_be_emptied() {
    const BYTES: u64 = 32 << 20;
    alone(|| {
        let xpu = Xpu::new(0).unwrap();
        let figures = || {
            let it = xpu.memory().unwrap().unwrap();
            [
                it.allocated,
                it.peak_allocated,
                it.reserved,
                it.peak_reserved,
            ]
        };
        let x = xpu.empty([BYTES as i64], Kind::Uint8).unwrap();
        assert_eq!(figures(), [BYTES; 4]);
        drop(x);
        assert_eq!(figures(), [0, BYTES, BYTES, BYTES]);
        xpu.empty_cache().unwrap();
        assert_eq!(figures(), [0, BYTES, 0, BYTES]);
        xpu.reset_peak_memory().unwrap();
        assert_eq!(figures(), [0; 4]);
        assert_eq!(Xpu::cpu().unwrap().memory().unwrap(), None);
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn a_recorded_stream_keeps_a_dropped_tensor_from_being_reused() {
    let xpu = Xpu::new(0).unwrap();
    let kernels = described(&xpu);
    alone(|| {
        let side = xpu.new_stream().unwrap();
        let _stall = side.scope(|| Ok(Stall::new(&kernels))).unwrap();
        let new = || xpu.empty([1024], Kind::Float).unwrap();
        let address = new().data_ptr();
        let x = new();
        assert_eq!(x.data_ptr(), address, "with no record it is reused");
        x.record_stream(&side).unwrap();
        drop(x);
        assert_ne!(new().data_ptr(), address);
    });
}

#[test]
fn each_upload_is_a_copy_of_what_the_memory_held() {
    let xpu = xpu();
    let mut pinned = xpu.pinned([2, 2], Kind::Int).unwrap();
    let uploads = [1, 2].map(|value| {
        pinned.tensor_mut().unwrap().copy_(&Tensor::from(value));
        pinned.upload().unwrap()
    });
    drop(pinned);
    assert_eq!(uploads[0].placement().unwrap(), xpu.placement());
    assert_eq!(uploads.map(|it| values::<i32>(&it)), [[1; 4], [2; 4]]);
    assert_eq!(
        xpu.pinned([0], Kind::Half)
            .unwrap()
            .upload()
            .unwrap()
            .size(),
        [0]
    );
    assert_error(xpu.pinned([-1], Kind::Int), &["negative"]);
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn an_upload_does_not_wait_but_a_write_waits_for_it() {
    let xpu = Xpu::new(0).unwrap();
    let kernels = described(&xpu);
    alone(|| {
        let mut pinned = xpu.pinned([4], Kind::Int).unwrap();
        pinned.tensor_mut().unwrap().copy_(&on(&xpu, &[1; 4]));
        let stall = Stall::new(&kernels);
        let first = pinned.upload().unwrap();
        assert!(is_busy(&xpu));
        drop(stall);

        let _stall = Stall::for_ms(&kernels, 200);
        let second = pinned.upload().unwrap();
        pinned.tensor_mut().unwrap().copy_(&Tensor::from(2));
        assert_eq!([first, second].map(|it| values::<i32>(&it)), [[1; 4]; 2]);
    });
}

#[test]
fn the_limits_of_the_executor_are_no_more_than_a_gpus() {
    let info = Xpu::cpu().unwrap().info().clone();
    assert_eq!(
        (info.max_work_group_size, info.max_esimd_group_size),
        (1024, 64)
    );
    assert_eq!(info.sub_group_sizes, [16, 32]);
    assert!((32 << 10..=128 << 10).contains(&info.local_memory));
    assert!(info.cache_size > 0 && (1..=info.memory).contains(&info.max_allocation));
}
