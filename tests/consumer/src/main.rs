use tch::{Device, Kind};
use tch_xpu::{Library, Xpu};
use tch_xpu_ops::{self as ops, Custom};

tch_xpu::kernels! {
    unsafe library Squares {
        fn square;
    }
}

fn main() -> tch_xpu::Result<()> {
    let xpu = Xpu::auto()?;
    let mut x = ops::arange(8, (Kind::Float, &xpu))?;
    Squares::load(&xpu)?.square(&mut x)?;
    println!("{:?}", Vec::<f32>::try_from(x.to(Device::Cpu))?);

    let bytes = include_bytes!(env!("TCH_XPU_LIBRARY_CUBES"));
    // SAFETY: the library is ours, and TCH_XPU_ARANGE defined the dispatcher.
    let cubes = unsafe { Custom::new(&Library::from_bytes(&xpu, "cubes", bytes)?, "cubes") }?;
    let y = cubes.arange(4, &[], Kind::Int64)?;
    println!("{:?}", Vec::<i64>::try_from(y.to(Device::Cpu))?);
    Ok(())
}
