//! The model against the same one in plain tch f32, and the program as a user runs it.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use clap::Parser;
use serde_json::{Value, json};
use tch_xpu::Xpu;
use tch_xpu::tch::{Device, Kind, Tensor};

use crate::config::Config;
use crate::files::Files;
use crate::generation::Generation;
use crate::linear::Quantise;
use crate::model::Model;
use crate::{Options, Result, hub, run};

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
        Barges carry grain, timber and salt down to the port, and come back with cloth and wine. \
        Near the sea it splits into many arms, where herons stand among the reeds and fishermen \
        mend their nets while they wait for the tide to turn.";
    let tokens = files.tokenizer().unwrap().encode(text, true).unwrap();
    let tokens = &tokens.get_ids()[..103];
    let expected = reference(&config, &tensors, tokens);

    // Two texts with the same tokens, each read in its own pieces: prompts, more of them over the
    // cache, single tokens, and none.
    let mut model = Model::new(&Xpu::auto().unwrap(), &config, &tensors, &[103, 40], None).unwrap();
    for pieces in [
        [0..5, 0..37],
        [5..100, 37..38],
        [100..101, 38..40],
        [101..102, 40..40],
    ] {
        let new = pieces.clone().map(|piece| tokens[piece].to_vec());
        let logits = model.logits_after(&new).unwrap().to(Device::Cpu);
        let ends = Vec::from_iter(
            pieces
                .iter()
                .filter(|it| !it.is_empty())
                .map(|it| it.end as i64),
        );
        assert_eq!(logits.size()[0], ends.len() as i64);
        for (logits, end) in logits.to_kind(Kind::Float).unbind(0).iter().zip(ends) {
            let expected = expected.get(end - 1);
            let error = ((logits - &expected).norm() / expected.norm()).double_value(&[]);
            assert!(error <= 1e-2, "after {end} tokens: {error}");
        }
    }
}

fn llama(args: &[&str]) -> Result<String> {
    let mut out = Vec::new();
    let options = Options::parse_from([&["llama"], args].concat());
    run(&options, &mut out)?;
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
fn quantised_it_answers_two_prompts_at_once() {
    files();
    for how in ["q4_0", "Q8_0", "fp8"] {
        let prompts = [
            "--prompt=What is the capital of France? The capital of France is",
            "--prompt=One, two, three, four,",
        ];
        let out = llama(&[&prompts[..], &["--tokens=2", "--quantise", how]].concat()).unwrap();
        let lines = Vec::from_iter(out.lines());
        assert!(lines[1].contains("is Paris"), "{how}: {out}");
        assert!(
            lines[2].starts_with("One, two, three, four, five"),
            "{how}: {out}"
        );
    }
}

#[test]
fn quantised_its_logits_are_those_of_the_rounded_weights() {
    let (files, xpu) = (files(), Xpu::auto().unwrap());
    let (config, mut tensors) = (files.config().unwrap(), files.weights().unwrap());
    let tokens = vec![504, 3575, 282, 4649, 314];
    let mut model = Model::new(&xpu, &config, &tensors, &[5], Some(Quantise::Q4_0)).unwrap();
    for (_, weight) in tensors.iter_mut().filter(|it| it.0.contains("_proj")) {
        let blocks = weight.to_kind(Kind::Float).view([-1, 32]);
        let step = blocks.gather(1, &blocks.abs().argmax(1, true), false) / -8;
        *weight = ((blocks / &step).round().clamp(-8, 7) * step).view_as(weight);
    }
    let expected = reference(&config, &tensors, &tokens).get(4);
    let logits = model.logits_after(&[tokens]).unwrap().to(Device::Cpu);
    let error = ((logits.get(0) - &expected).norm() / expected.norm()).double_value(&[]);
    assert!(error <= 1e-2, "{error}");
}

/// With Llama 3.1's settings, a pair's wavelength is below 2048 up to pair 28, and above 8192 from pair 35.
#[test]
fn llama_3_slows_its_long_rotations() {
    let mut json = read_json(&files().config);
    (json["head_dim"], json["rope_theta"]) = (json!(128), json!(500_000));
    let plain = Config::of(&json).unwrap().rates();
    json["rope_scaling"] = json!({
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 8192,
    });
    let scaled = Config::of(&json).unwrap().rates();
    assert_eq!(scaled[..29], plain[..29]);
    assert!((35..64).all(|pair| scaled[pair] == plain[pair] / 8.0));
    // Pair 32 turns 1.8438 times in 8192 positions: 0.28128 of the way from 1 to 4.
    assert!((scaled[32] / plain[32] - (0.28128 + 0.71872 / 8.0)).abs() < 1e-4);
}

#[test]
fn shards_are_read_by_their_index() {
    let folder = tempfile::tempdir().unwrap();
    for (shard, value) in [("a", 1.0), ("b", 2.0)] {
        let both = ["x", "y"].map(|name| (name, Tensor::from_slice(&[value])));
        Tensor::write_safetensors(&both, folder.path().join(shard)).unwrap();
    }
    let read = |map: Value| {
        let index = folder.path().join("model.safetensors.index.json");
        fs::write(index, json!({"weight_map": map}).to_string()).unwrap();
        Files::find(Some(folder.path())).unwrap().weights()
    };
    let tensors = read(json!({"x": "b", "y": "a"})).unwrap();
    assert_eq!(
        ["x", "y"].map(|name| tensors[name].double_value(&[0])),
        [2.0, 1.0]
    );
    for (map, part) in [
        (json!({"z": "a"}), "a lacks z"),
        (json!({"x": "absent"}), "absent"),
    ] {
        assert!(read(map).unwrap_err().to_string().contains(part));
    }
}

#[test]
fn bad_input_is_explained() {
    files();
    let empty = tempfile::tempdir().unwrap();
    let cases = [
        (["--prompt", ""], "the prompt is empty"),
        (["--tokens", "9000"], "takes 8192 tokens in all, not 9005"),
        (["--model", empty.path().to_str().unwrap()], "config.json"),
    ];
    for (args, part) in cases {
        let message = llama(&args).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_model_that_would_run_wrongly_is_refused() {
    let (files, xpu) = (files(), Xpu::auto().unwrap());
    let mut tensors = files.weights().unwrap();
    // One layer is enough, and quicker to load.
    tensors.retain(|name, _| !name.contains(".layers.") || name.contains(".layers.0."));
    let refusal = |tensors: &HashMap<String, Tensor>, key: &str, value: Value, token: u32| {
        let mut config: Value = serde_json::from_slice(&fs::read(&files.config).unwrap()).unwrap();
        config["num_hidden_layers"] = json!(1);
        config[key] = value;
        let next = || {
            let mut model = Model::new(&xpu, &Config::of(&config)?, tensors, &[1], None)?;
            Generation::of(&config)?.choose(&model.logits_after(&[vec![token]])?.get(0), &[token])
        };
        next().unwrap_err().to_string()
    };
    let cases = [
        ("model_type", json!("gemma"), r#""llama", found "gemma""#),
        ("hidden_act", json!("gelu"), r#""silu", found "gelu""#),
        ("rope_scaling", json!({"factor": 8}), "rope_scaling"),
        ("rope_parameters", json!({"rope_type": "yarn"}), "yarn"),
        ("num_beams", json!(4), "wanted no num_beams"),
        ("num_attention_heads", json!(18), "128 or 256, found 32"),
        ("num_key_value_heads", json!(2), "found 2 and 9"),
        (
            "num_key_value_heads",
            json!(9),
            "[576, 576], found [192, 576]",
        ),
        ("head_dim", json!(128), "[1152, 576], found [576, 576]"),
        ("num_hidden_layers", json!(0), "more layers"),
        ("num_hidden_layers", json!(2), "no tensor model.layers.1."),
        ("tie_word_embeddings", json!(false), "no tensor lm_head"),
    ];
    for (key, value, part) in cases {
        let message = refusal(&tensors, key, value, 7);
        assert!(message.contains(part), "{key}: {message}");
    }
    assert!(refusal(&tensors, "unused", Value::Null, 49152).contains("knows 49152 tokens"));
    let embeddings = tensors.get_mut("model.embed_tokens.weight").unwrap();
    let _ = embeddings.get(1000).fill_(f64::NAN);
    assert!(refusal(&tensors, "unused", Value::Null, 7).contains("not finite"));
}

fn read_json(path: &std::path::Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
#[cfg(unix)]
fn the_files_mean_what_they_do_to_transformers() {
    let (files, folder) = (files(), tempfile::tempdir().unwrap());
    let write = |name: &str, json: &Value| {
        fs::write(folder.path().join(name), json.to_string()).unwrap();
    };
    std::os::unix::fs::symlink(&files.weights, folder.path().join("model.safetensors")).unwrap();
    let mut config = read_json(&files.config);
    config["rope_parameters"] = json!({"rope_type": "default", "rope_theta": config["rope_theta"]});
    config["rope_theta"] = json!(2);
    write("config.json", &config);
    let mut tokenizer = read_json(&files.tokenizer);
    tokenizer["truncation"] = json!({"max_length": 2, "strategy": "LongestFirst", "stride": 0});
    tokenizer["padding"] = json!({
        "strategy": {"Fixed": 16}, "direction": "Right", "pad_id": 2, "pad_type_id": 0, "pad_token": "x",
    });
    write("tokenizer.json", &tokenizer);
    let full_stop = files.tokenizer().unwrap().token_to_id(".").unwrap();
    write(
        "generation_config.json",
        &json!({"eos_token_id": [2, full_stop]}),
    );

    assert_eq!(Config::of(&config).unwrap().rope_theta, 100_000.0);
    let out = llama(&["--model", folder.path().to_str().unwrap(), "--tokens", "4"]).unwrap();
    assert_eq!(out.lines().nth(1), Some("The capital of France is Paris"));
}

#[test]
fn a_saved_head_counts_though_the_config_ties_it() {
    let (files, xpu) = (files(), Xpu::auto().unwrap());
    let (mut config, mut tensors) = (files.config().unwrap(), files.weights().unwrap());
    config.num_hidden_layers = 0;
    tensors.retain(|name, _| !name.contains(".layers."));
    let logits = |tensors: &_| {
        let mut model = Model::new(&xpu, &config, tensors, &[1], None).unwrap();
        model.logits_after(&[vec![7]]).unwrap().to(Device::Cpu)
    };
    let tied = logits(&tensors);
    let head = -&tensors["model.embed_tokens.weight"];
    tensors.insert("lm_head.weight".to_owned(), head);
    assert_eq!(logits(&tensors), -tied);
}

#[test]
fn a_repetition_penalty_lowers_what_was_seen() {
    let generation = Generation::of(&json!({"repetition_penalty": 2})).unwrap();
    let choose = |logits: [f32; 2]| {
        generation
            .choose(&Tensor::from_slice(&logits), &[0, 0])
            .unwrap()
    };
    let cases = [[3.0, 2.0], [5.0, 2.0], [-2.0, -3.0], [-1.0, -3.0]];
    assert_eq!(cases.map(choose), [1, 0, 1, 0]);
}

#[test]
fn weights_that_are_cut_short_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    Tensor::write_safetensors(&[("x", Tensor::from_slice(&[1.0; 100]))], &path).unwrap();
    let files = Files::find(Some(folder.path())).unwrap();
    assert_eq!(files.weights().unwrap().len(), 1);
    fs::write(&path, &fs::read(&path).unwrap()[..500]).unwrap();
    let message = files.weights().unwrap_err().to_string();
    assert!(
        message.contains("model.safetensors: it is cut short"),
        "{message}"
    );
}

/// A request to a server of its own, which announces `length` bytes and sends `body`.
fn served(length: usize, body: &'static str) -> ureq::Request {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{body}"
        )
        .unwrap();
    });
    let agent = ureq::builder()
        .try_proxy_from_env(false)
        .timeout(Duration::from_secs(60));
    agent.build().get(&url)
}

#[test]
fn an_interrupted_or_wrong_download_is_done_again_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let sha256 = "5d5766cf2d78701614200418ee1450690d9af12c84d52545e4802f001ad53099";
    let download = |length, body| hub::download(served(length, body), &path, sha256);
    download(100, "the start of a long file").unwrap_err();
    assert!(
        download(5, "wrong")
            .unwrap_err()
            .to_string()
            .contains("SHA-256")
    );
    assert!(!path.exists());
    download(5, "whole").unwrap();
    // As when another process finishes first.
    download(5, "other").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
