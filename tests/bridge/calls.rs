//! Calls that allocate their outputs, and load their library for the device of their tensors.

use tch_xpu::checked::Checks;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};

use crate::forms::{Forms, counting, floats};
use crate::support::{self, assert_error, on, values};

#[test]
fn a_library_is_loaded_once_for_each_device_and_mode() {
    let (xpu, checked) = (
        support::xpu(),
        Xpu::cpu().unwrap().checked(Checks::default().seed(5)),
    );
    let [first, again, other] = [&xpu, &xpu, &checked].map(|xpu| Forms::load_static(xpu).unwrap());
    assert!(std::ptr::eq(first, again));
    assert_eq!(first.library().xpu().checks(), xpu.checks());
    assert_eq!(other.library().xpu().checks(), checked.checks());
}

#[test]
fn the_inputs_give_the_device_the_dtype_and_the_shape() {
    for xpu in [support::xpu(), Xpu::cpu().unwrap()] {
        let x = counting(&xpu, &[2, 3, 8], Kind::Half).narrow(2, 1, 3);
        let y = Forms::call_scale(&x, 0.5).unwrap();
        assert_eq!(
            (y.placement().unwrap(), y.kind()),
            (xpu.placement(), Kind::Half)
        );
        assert_eq!((y.size(), y.stride()), (vec![2, 3, 3], vec![9, 3, 1]));
        assert!(y.to(Device::Cpu).equal(&(x.to(Device::Cpu) / 2)));
        assert_eq!(
            Forms::call_scale(&x.narrow(0, 0, 0), None).unwrap().size(),
            [0, 3, 3]
        );

        let x = counting(&xpu, &[7], Kind::Float);
        assert_eq!(
            floats(&Forms::call_running_sums(&x, 3, None).unwrap()),
            [3.0, 15.0, 21.0]
        );
        let taken = Forms::call_take(&x, &on(&xpu, &[3_i64, 9]), None).unwrap();
        assert_eq!(floats(&taken), [3.0, -1.0]);
    }
}

#[test]
fn the_caller_gives_what_no_input_does() {
    let xpu = support::xpu();
    let filled = Forms::call_fill(&xpu, 7.0, 3, Kind::Int).unwrap();
    assert_eq!(
        (filled.kind(), values::<i32>(&filled)),
        (Kind::Int, vec![7; 3])
    );
    assert_error(
        Forms::call_fill(&xpu, 7.0, -3, Kind::Int),
        &["`y`", "sizes of 0 or more", "n = -3"],
    );
    assert_error(
        Forms::call_fill(&xpu, 7.0, 3, Kind::Double),
        &["f16 or i32", "f64"],
    );
}

#[test]
fn several_outputs_come_in_order_and_have_gradients() {
    let xpu = support::xpu();
    let x = Tensor::from_slice(&[1_f32, 2.0, 3.0, 4.0]).set_requires_grad(true);
    let w = on(&xpu, &[10_f32; 4]);
    let (y, slope) = Forms::call_weigh(&x.to_xpu(&xpu).unwrap(), &w, None, None).unwrap();
    assert_eq!(floats(&y), [10.0, 40.0, 90.0, 160.0]);
    assert_eq!(slope.size(), [4]);
    y.to(Device::Cpu).sum(None).backward();
    assert_eq!(floats(&x.grad()), [20.0, 40.0, 60.0, 80.0]);
}

#[test]
fn a_wrong_call_names_the_argument_that_the_caller_gave() {
    let xpu = support::xpu();
    let (x, w) = (counting(&xpu, &[2, 4], Kind::Float), on(&xpu, &[1_f32; 3]));
    assert_error(
        Forms::call_weigh(&x, &w, None, None),
        &["`w`", "cols = 4", "[3]"],
    );
    assert_error(Forms::call_running_sums(&w, 0, None), &["chunk = 0"]);
    assert_error(
        Forms::call_scale(&Tensor::new(), None),
        &["scale", "`x`", "undefined"],
    );
}

#[test]
fn an_output_has_the_strides_and_the_alignment_of_its_signature() {
    let xpu = support::xpu();
    let signature = "axpy(queue, x: In<f32, [n]>, bias: Option<In<f32, [n]>>, \
                     y: Out<f32, [n, 1], strides = [1, n + 5], align = 4096>, n: i32, factor: f32)";
    // SAFETY: it asks for more than the C++ needs.
    let axpy = unsafe { support::plain(&xpu).library().kernel(signature) }.unwrap();
    let x = on(&xpu, &[1_f32, 2.0, 3.0]);
    let args = || [(&x).into(), tch_xpu::Arg::Absent, 2.0.into()];
    let made = [(); 4].map(|()| axpy.call(args(), &[], &[]).unwrap().remove(0));
    for y in &made {
        assert_eq!((y.stride(), y.data_ptr() as usize % 4096), (vec![1, 8], 0));
        assert_eq!(floats(y), [2.0, 4.0, 6.0]);
    }
    assert_error(axpy.call(args(), &[1], &[]), &["the sizes []", "1 sizes"]);
    assert_error(
        axpy.call([(&x).into()], &[], &[]),
        &["3 arguments (x, bias, factor)"],
    );
}
