use tch_xpu::tch::Tensor;

tch_xpu::kernels! {
    unsafe library Copies {
        fn copy(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, queue);
    }
}

fn output_must_be_mutable(kernels: &Copies, x: &Tensor, y: &Tensor) {
    let _ = kernels.copy(x, y);
}

fn output_cannot_be_an_input(kernels: &Copies, mut x: Tensor) {
    let _ = kernels.copy(&x, &mut x);
}

fn unchecked_is_unsafe(kernels: &Copies, x: &Tensor, y: &mut Tensor) {
    let _ = kernels.copy_unchecked(x, y, 4);
}

fn load_needs_a_build_script(xpu: &tch_xpu::Xpu) {
    let _ = Copies::load(xpu);
}

async fn a_stream_is_not_current_across_an_await(stream: &tch_xpu::Stream) {
    let _guard = stream.guard();
    std::future::ready(()).await;
}

fn main() {}
