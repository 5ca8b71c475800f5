//! A small model in plain tch.

use tch_xpu::XpuVarStore;
use tch_xpu::tch::nn::{self, Module, OptimizerConfig};
use tch_xpu::tch::{self, Device, Kind, Tensor};

use crate::{Turn, assert_close, randn};

const CLASSES: i64 = 50;

/// The same MLP each time.
fn mlp() -> (nn::VarStore, nn::Sequential) {
    tch::manual_seed(3);
    let store = nn::VarStore::new(Device::Cpu);
    let linear = |name, from, to| nn::linear(store.root() / name, from, to, Default::default());
    let model = nn::seq()
        .add(linear("first", 24, 64))
        .add_fn(Tensor::relu)
        .add(linear("second", 64, 64))
        .add_fn(|x| x + x.gelu("none"))
        .add_fn(|x| (x - x.mean_dim(-1, true, None)) / (x.std_dim(-1, false, true) + 1e-5))
        .add(linear("third", 64, CLASSES));
    (store, model)
}

/// Top-k sampling at a temperature, by one uniform number for each row.
fn sample(model: &impl Module, x: &Tensor, uniform: impl FnOnce(&Tensor) -> Tensor) -> [Tensor; 7] {
    let logits = tch::no_grad(|| model.forward(x));
    let probabilities = (&logits / 0.8).softmax(-1, Kind::Float);
    let (top, classes) = probabilities.topk(8, -1, true, true);
    let bounds = top.cumsum(-1, None) / top.sum_dim_intlist(-1, true, None);
    let uniform = uniform(&top.narrow(1, 0, 1));
    let passed = bounds.narrow(1, 0, 7).le_tensor(&uniform);
    let sampled = classes.gather(1, &passed.sum_dim_intlist(-1, true, None), false);
    let greedy = probabilities.argmax(-1, true);
    [
        uniform,
        logits,
        probabilities,
        top,
        classes,
        sampled,
        greedy,
    ]
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn an_mlp_with_sampling_matches_the_cpu_and_avoids_the_fallback() {
    let turn = Turn::take();
    let ((mut store, model), (_, reference)) = (mlp(), mlp());
    store.move_to_xpu(&turn.xpu).unwrap();
    let x = randn(&[32, 24]);
    let on_xpu = turn.on(&x);

    let (found, trace) = turn.trace(|| sample(&model, &on_xpu, Tensor::rand_like));
    let wanted = sample(&reference, &x, |_| found[0].to(Device::Cpu));
    let names = [
        "uniform", "logits", "softmax", "top", "classes", "sampled", "greedy",
    ];
    for ((name, found), wanted) in names.iter().zip(&found).zip(&wanted) {
        assert_close(name, found, wanted);
    }
    assert!(!wanted[5].equal(&wanted[6]), "sampling is not greedy");
    trace.assert_handled(&[
        "relu", "gelu", "_softmax", "topk", "cumsum", "uniform_", "gather",
    ]);
    // No family has the matrix product.
    trace.assert_only_foreign(&["aten::addmm.out"]);

    // The counter does count: without registration, the same code sends all these to the CPU.
    tch_xpu_ops::unregister();
    let (_, trace) = turn.trace(|| sample(&model, &on_xpu, Tensor::rand_like));
    if let Some(fallbacks) = trace.fallbacks {
        let operators = [
            "relu",
            "gelu.out",
            "_softmax.out",
            "topk.values",
            "cumsum.out",
            "uniform_",
        ];
        for operator in operators {
            assert!(
                fallbacks.contains(&format!("aten::{operator}")),
                "{operator}: {fallbacks:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn training_matches_the_cpu() {
    let turn = Turn::take();
    let (x, labels) = (
        randn(&[32, 24]),
        Tensor::randint(CLASSES, [32, 1], tch::kind::INT64_CPU),
    );
    let train = |on_xpu: bool| {
        let (mut store, model) = mlp();
        let place = |tensor: &Tensor| {
            if on_xpu {
                turn.on(tensor)
            } else {
                tensor.copy()
            }
        };
        if on_xpu {
            store.move_to_xpu(&turn.xpu).unwrap();
        }
        let (x, labels) = (place(&x), place(&labels));
        let mut optimizer = nn::sgd(0.9, 0., 0.01, true).build(&store, 0.1).unwrap();
        let losses = [(); 4].map(|()| {
            let right = model
                .forward(&x)
                .softmax(-1, None)
                .gather(1, &labels, false);
            let loss = -right.log().mean(None);
            optimizer.backward_step(&loss);
            loss.double_value(&[])
        });
        (losses, store.variables())
    };
    let (_, wanted) = train(false);
    let ((losses, found), trace) = turn.trace(|| train(true));
    assert!(losses[3] < losses[0] - 0.5, "{losses:?}");
    for (name, variable) in &found {
        assert_close(name, variable, &wanted[name]);
    }
    trace.assert_handled(&[
        "relu",
        "_softmax",
        "sum.dim_IntList",
        "scatter_add_",
        "add_.Tensor",
    ]);
    assert!(trace.declined.keys().eq(&["aten::copy_"]), "{trace:#?}");
}

#[test]
#[ignore = "needs an XPU device: the rig or a GPU"]
fn gradients_pass_through_in_place_and_indexing_operators() {
    let turn = Turn::take();
    let (x, index) = (randn(&[4, 6]), Tensor::from_slice(&[5_i64, 0, 0, 3]));
    let gradient = |x: &Tensor, index: &Tensor| {
        let x = x.set_requires_grad(true);
        let mut y = x.exp() * 2;
        let _ = y.narrow(1, 1, 3).g_mul_(&x.narrow(1, 0, 1));
        let _ = y.masked_fill_(&x.gt(1), -0.5).relu_();
        let y = Tensor::cat(&[y.index_select(1, index), x.sort(1, true).0], 1);
        (y.cumsum(1, None).var(true) + y.amax(0, false).sum(None)).backward();
        x.grad()
    };
    let found = gradient(&turn.on(&x), &turn.on(&index));
    assert_close("gradient", &found, &gradient(&x, &index));
}
