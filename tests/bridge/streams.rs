//! What streams, scopes and events do on every device.

use crate::support::{assert_error, described, on, values, xpu};

#[test]
fn scopes_nest_and_unwind() {
    let xpu = xpu();
    let current = || xpu.current_stream().unwrap();
    let (default, outer, inner) = (
        current(),
        xpu.new_stream().unwrap(),
        xpu.new_stream().unwrap(),
    );
    assert!(default != outer && outer != inner);

    let nested = outer.scope(|| {
        let panicked = std::panic::catch_unwind(|| {
            inner.scope::<()>(|| std::panic::resume_unwind(Box::new(current())))
        });
        assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&inner));
        Ok(current())
    });
    assert_eq!(nested.unwrap(), outer);
    assert_eq!(current(), default);
}

#[test]
fn timed_events_measure_forward_only() {
    let xpu = xpu();
    let (kernels, mut x) = (described(&xpu), on(&xpu, &[0; 4096]));
    let stream = xpu.current_stream().unwrap();
    let start = stream.record_timed().unwrap();
    kernels.increment(&mut x, 1).unwrap();
    let end = stream.record_timed().unwrap();

    assert!(!start.elapsed_until(&end).unwrap().is_zero());
    assert!(start.is_done().unwrap() && end.is_done().unwrap());
    assert_error(
        end.elapsed_until(&start),
        &["the end came before the start"],
    );
    assert_error(
        start.elapsed_until(&stream.record().unwrap()),
        &["record_timed"],
    );
    assert_eq!(values::<i32>(&x), [1; 4096]);
}

#[test]
fn a_synchronized_stream_is_done() {
    let xpu = xpu();
    let (kernels, mut x) = (described(&xpu), on(&xpu, &[0]));
    crate::support::alone(|| {
        let stream = xpu.current_stream().unwrap();
        kernels.increment(&mut x, 1).unwrap();
        stream.synchronize().unwrap();
        assert!(stream.is_done().unwrap());
    });
}
