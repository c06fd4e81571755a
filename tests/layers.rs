//! Holds the source to its layers: imports point down, and two dependencies stay where they belong.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may use those of its own layer and below.
const LAYERS: &[&[&str]] = &[
    &["types"],
    &["raw"],
    &["storage", "routing", "partition", "topology"],
    &["shard", "message"],
    &["reshard"],
    &["dispatch", "worker"],
    &["runtime"],
    &["store", "table"],
    &["sim", "loom_models"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Each line of code in a module of the library, with that module and its file.
fn lines_of_code() -> Vec<(String, PathBuf, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut lines = Vec::new();
    for file in files_under(&source) {
        let module = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        if module != "lib.rs" && module != "bin" {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            lines.extend(code.map(|line| (module.to_owned(), file.clone(), line.to_owned())));
        }
    }
    assert!(lines.len() > 1000, "the source was not found");
    lines
}

#[test]
fn imports_point_down() {
    for (module, file, line) in lines_of_code() {
        let own = layer_of(&module).unwrap_or_else(|| panic!("`{module}` has no layer"));
        for path in line.split("crate::").skip(1) {
            let used = path.split(|letter: char| !letter.is_alphanumeric()).next().unwrap();
            let is_below = layer_of(used).is_some_and(|layer| layer <= own);
            assert!(is_below, "{} reaches up: {line}", file.display());
        }
    }
}

#[test]
fn glommio_and_unsafe_each_stay_in_one_module() {
    for (module, file, line) in lines_of_code() {
        for (word, home) in [("glommio::", "runtime"), ("unsafe", "raw")] {
            assert!(module == home || !line.contains(word), "{}: {line}", file.display());
        }
    }
}
