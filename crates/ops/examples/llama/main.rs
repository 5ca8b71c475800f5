//! Continues a text with a Llama-style model whose arithmetic is all in this crate's kernels.
//!
//! ```sh
//! cargo run --release -p tch-xpu-ops --example llama -- --prompt "The capital of France is"
//! ```

mod batch;
mod config;
mod files;
mod generation;
mod hub;
mod linear;
mod model;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use tch_xpu::Xpu;

use files::Files;
use linear::Quantise;
use model::Model;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Continues a text, taking the likeliest token each time.
#[derive(Parser)]
struct Options {
    /// A text to continue; several are served together
    #[arg(long, default_value = "The capital of France is")]
    prompt: Vec<String>,
    /// A folder with config.json, tokenizer.json and model.safetensors or its shards [default:
    /// download HuggingFaceTB/SmolLM2-135M-Instruct]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// The most tokens to add
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(i64).range(1..1 << 24))]
    tokens: i64,
    /// Quantise the weights of the layers as they are loaded
    #[arg(long, ignore_case = true)]
    quantise: Option<Quantise>,
}

fn main() -> ExitCode {
    match run(&Options::parse(), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let xpu = Xpu::auto()?;
    writeln!(out, "device: {xpu}")?;
    let files = Files::find(options.model.as_deref())?;
    let (config, generation) = (files.config()?, files.generation()?);
    let tokenizer = files.tokenizer()?;
    let encode = |it: &String| Ok(tokenizer.encode(it.as_str(), true)?.get_ids().to_vec());
    // What the model is to read next of each text. It is empty once the text has ended.
    let mut new: Vec<Vec<u32>> = options.prompt.iter().map(encode).collect::<Result<_>>()?;
    if new.iter().any(Vec::is_empty) {
        return Err("the prompt is empty".into());
    }
    let rooms = Vec::from_iter(new.iter().map(|it| it.len() as i64 + options.tokens));
    let mut model = Model::new(&xpu, &config, &files.weights()?, &rooms, options.quantise)?;

    // The first text is shown as it grows, and the others at the end.
    let (mut texts, mut stream, mut shown) = (new.clone(), tokenizer.decode_stream(true), 0);
    let (mut started, mut timed) = (Instant::now(), 0);
    for pass in 0..options.tokens {
        let logits = model.logits_after(&new)?;
        let going = new.iter_mut().zip(&mut texts).filter(|it| !it.0.is_empty());
        for (row, (new, text)) in (0..).zip(going) {
            let token = generation.choose(&logits.f_get(row)?, text)?;
            *new = Vec::from_iter((!generation.ends_text(token)).then_some(token));
            text.extend(&*new);
            timed += 1;
        }
        // The prompts' pass also loads the kernels, so only the passes after it are timed.
        if pass == 0 {
            (started, timed) = (Instant::now(), 0);
        }
        for &token in &texts[0][std::mem::replace(&mut shown, texts[0].len())..] {
            write!(out, "{}", stream.step(token)?.unwrap_or_default())?;
        }
        out.flush()?;
        if new.iter().all(Vec::is_empty) {
            break;
        }
    }
    let rate = f64::from(timed) / started.elapsed().as_secs_f64();
    writeln!(out)?;
    for text in &texts[1..] {
        writeln!(out, "{}", tokenizer.decode(text, true)?)?;
    }
    if timed > 0 {
        writeln!(out, "{rate:.1} tokens a second")?;
    }
    Ok(())
}
