//! Takes in the counts of the command's processes. Each checked image has a connection, whose other
//! end is `listener.hpp`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use anyhow::Context;
use serde::Deserialize;
use tch_xpu_abi::fault::Image;
use tch_xpu_abi::profile::{MACHINE_CODE, library_of};

use super::counts::{Counts, Launch, Place, Shape, Sources};

/// By the libraries that may have the kernel's machine code, which also tell two images apart.
type Kernels = BTreeMap<(Arc<[PathBuf]>, Shape), (Counts, Sources)>;

/// Each is answered with a number.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    /// It comes first: a process, and its descriptor of the image's file.
    Image(i32, i32),
    /// Return addresses. The answer numbers their lines.
    Site(Vec<u64>),
    Launch(Box<Launch>),
}

#[derive(Clone)]
pub struct Listener {
    folder: PathBuf,
    kernels: Arc<Mutex<Kernels>>,
}

impl Listener {
    pub fn start(folder: &Path) -> anyhow::Result<Self> {
        let socket = UnixListener::bind(folder.join("socket")).with_context(|| {
            format!(
                "cannot make a socket in {}; set TMPDIR to a short path",
                folder.display()
            )
        })?;
        let listener = Self {
            folder: folder.to_owned(),
            kernels: Arc::default(),
        };
        let shared = listener.clone();
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let own = shared.clone();
                // The profile says how many launches it lacks.
                thread::spawn(move || own.serve(&stream));
            }
        });
        Ok(listener)
    }

    pub fn take(&self) -> Kernels {
        std::mem::take(&mut self.kernels.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn serve(&self, mut stream: &UnixStream) -> io::Result<()> {
        let lines = BufReader::new(stream).lines();
        let mut messages = lines.map(|line| io::Result::Ok(serde_json::from_str(&line?)?));
        let Some(Message::Image(process, file)) = messages.next().transpose()? else {
            return Ok(());
        };
        // Without its file, a kernel is counted as one line.
        let bytes = fs::read(format!("/proc/{process}/fd/{file}")).unwrap_or_default();
        stream.write_all(&[0; 4])?;
        let image = Image::parse(&bytes);
        let copies = image.iter().flat_map(|it| it.copies(MACHINE_CODE));
        let libraries = Arc::from_iter(copies.chain([library_of(&self.folder, &bytes)]));
        let (mut places, mut numbers, mut texts) = (Vec::new(), HashMap::new(), Sources::new());
        for message in messages {
            let answer = match message? {
                Message::Image(..) => 0,
                Message::Site(addresses) => {
                    let lines = image.iter().flat_map(|it| it.lines(&addresses));
                    let place = Vec::from_iter(lines.map(|it| Place {
                        file: it.file,
                        line: it.line,
                    }));
                    *numbers.entry(place.clone()).or_insert_with(|| {
                        places.push(place);
                        places.len() as u32 - 1
                    })
                }
                Message::Launch(mut launch) => {
                    launch.shape.global.reverse();
                    launch.shape.local.reverse();
                    let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
                    let key = (Arc::clone(&libraries), launch.shape.clone());
                    let (counts, sources) = kernels.entry(key).or_default();
                    counts.add(&launch, &places);
                    for Place { file, .. } in counts.lines.iter().flat_map(|it| &it.source) {
                        let text = texts.entry(file.clone()).or_insert_with(|| {
                            Some(String::from_utf8_lossy(&image.as_ref()?.source(file)?).into())
                        });
                        sources.insert(file.clone(), text.clone());
                    }
                    0
                }
            };
            stream.write_all(&answer.to_ne_bytes())?;
        }
        Ok(())
    }
}
