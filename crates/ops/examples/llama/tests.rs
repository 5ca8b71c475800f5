//! The model against the same one in plain tch f32, and the program as a user runs it.

use std::collections::HashMap;

use clap::Parser;
use tch_xpu::Xpu;
use tch_xpu::tch::{Device, Kind, Tensor};

use crate::files::{Config, Files};
use crate::model::Model;
use crate::{Options, run};

/// The first test to ask downloads the model, and the others wait for it.
fn files() -> Files {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    Files::find(None).unwrap()
}

/// The logits after each token, with no cache and none of our kernels.
fn reference(config: &Config, tensors: &HashMap<String, Tensor>, tokens: &[u32]) -> Tensor {
    let weight = |name: &str| tensors[&format!("model.{name}.weight")].to_kind(Kind::Float);
    let norm = |x: &Tensor, name: &str| {
        x.rms_norm(
            [config.hidden_size],
            Some(weight(name)),
            config.rms_norm_eps,
        )
    };
    let (count, size) = (tokens.len() as i64, config.head_size());
    let angles: Vec<f32> = (0..count * size)
        .map(|i| {
            let exponent = (2 * (i % (size / 2))) as f64 / size as f64;
            ((i / size) as f64 / config.rope_theta.powf(exponent)) as f32
        })
        .collect();
    let angles = Tensor::from_slice(&angles).view([count, size]);
    let rotate = |x: Tensor| {
        let halves = x.chunk(2, -1);
        &x * angles.cos() + Tensor::cat(&[&-&halves[1], &halves[0]], -1) * angles.sin()
    };

    let tokens: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
    let mut x = weight("embed_tokens").index_select(0, &Tensor::from_slice(&tokens));
    for layer in 0..config.num_hidden_layers {
        let linear = |x: &Tensor, name: &str| x.mm(&weight(&format!("layers.{layer}.{name}")).tr());
        let h = norm(&x, &format!("layers.{layer}.input_layernorm"));
        let [q, k, v] = ["q", "k", "v"].map(|name| {
            let heads = linear(&h, &format!("self_attn.{name}_proj"));
            heads.view([1, count, -1, size]).transpose(1, 2)
        });
        let (q, k, mask) = (rotate(q), rotate(k), None::<Tensor>);
        let mixed = Tensor::scaled_dot_product_attention(&q, &k, &v, mask, 0.0, true, None, true);
        x += linear(
            &mixed.transpose(1, 2).reshape([count, -1]),
            "self_attn.o_proj",
        );
        let h = norm(&x, &format!("layers.{layer}.post_attention_layernorm"));
        x += linear(
            &(linear(&h, "mlp.gate_proj").silu() * linear(&h, "mlp.up_proj")),
            "mlp.down_proj",
        );
    }
    norm(&x, "norm").mm(&weight("embed_tokens").tr())
}

#[test]
fn the_logits_are_those_of_plain_tch() {
    let files = files();
    let (config, tensors) = (files.config().unwrap(), files.weights().unwrap());
    let text = "A river rises in the hills, gathers the streams of a dozen valleys, and slows as it \
        reaches the plain. Towns grow where it can be crossed. In spring the snow melts and the \
        water covers the meadows; in late summer a child can wade from one bank to the other. \
        Barges carry grain, timber and salt down to the port, and come back with cloth and wine.";
    let tokens = files.tokenizer().unwrap().encode(text, true).unwrap();
    let tokens = &tokens.get_ids()[..74];
    let expected = reference(&config, &tensors, tokens);

    // A prompt, more of it over the cache and past a step of 64 keys, and then single tokens.
    let mut model = Model::new(&Xpu::auto().unwrap(), &config, &tensors, 74).unwrap();
    for (start, end) in [(0, 5), (5, 70), (70, 71), (71, 72), (72, 73), (73, 74)] {
        let logits = model.logits_after(&tokens[start..end]).unwrap();
        let (logits, expected) = (logits.to(Device::Cpu), expected.get(end as i64 - 1));
        let error =
            ((logits.to_kind(Kind::Float) - &expected).norm() / expected.norm()).double_value(&[]);
        println!("after {end} tokens: relative error {error:.1e}");
        assert!(error <= 1e-2, "after {end} tokens: {error}");
    }
}

fn llama(args: &[&str]) -> Result<String, String> {
    let mut out = Vec::new();
    let options = Options::parse_from([&["llama"], args].concat());
    run(&options, &mut out).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn it_knows_the_capital_of_france() {
    files();
    let out = llama(&["--prompt", "The capital of France is", "--tokens", "3"]).unwrap();
    let start = format!(
        "device: {}\nThe capital of France is Paris",
        Xpu::auto().unwrap()
    );
    assert!(
        out.starts_with(&start) && out.ends_with(" tokens a second\n"),
        "{out}"
    );
}

#[test]
fn bad_input_is_explained() {
    files();
    let empty = tempfile::tempdir().unwrap();
    let cases = [
        (["--prompt", ""], "the prompt is empty"),
        (["--tokens", "9000"], "takes 8192 tokens in all, not 9005"),
        (
            ["--model", empty.path().to_str().unwrap()],
            "tokenizer.json",
        ),
    ];
    for (args, part) in cases {
        let message = llama(&args).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
}
