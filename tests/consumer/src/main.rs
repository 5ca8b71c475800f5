use tch::{Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};

tch_xpu::kernels! {
    unsafe library Squares {
        fn square(x: InOut<f32, [8]>, queue);
    }
}

fn main() -> tch_xpu::Result<()> {
    let xpu = Xpu::auto()?;
    let mut x = Tensor::arange(8, (Kind::Float, Device::Cpu)).to_xpu(&xpu)?;
    Squares::load(&xpu)?.square(&mut x)?;
    println!("{:?}", Vec::<f32>::try_from(x.to(Device::Cpu))?);
    Ok(())
}
