tch_xpu::kernels! {
    library NotVouchedFor {}
}

tch_xpu::kernels! {
    unsafe library UnknownType {
        fn f(x: In<float, [n]>, queue);
    }
}

tch_xpu::kernels! {
    unsafe library NoQueue {
        fn f(x: In<f32, [n]>, n: i32);
    }
}

tch_xpu::kernels! {
    unsafe library UnknownName {
        fn f(x: In<f32, [cols]>, queue) where col % 32 == 0;
    }
}

tch_xpu::kernels! {
    unsafe library ReservedName {
        fn load(x: In<f32, [n]>, queue);
    }
}

fn main() {}
