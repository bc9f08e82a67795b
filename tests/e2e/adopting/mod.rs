//! `init`, `import keda`, `schema`, and the docs' agreement with the loader.

mod docs;
mod init;
mod keda;

use std::{fs, path::Path};

use testkit::{Outcome, binary, output};
use tidegate::config::Config;
use tokio::process::Command;

/// Every secret in the samples.
const SECRET: &str = "hunter2";

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    async fn call(&self, args: &[&str]) -> Outcome {
        output(Command::new(binary("tidegate")).args(args).env_clear().current_dir(self.path())).await
    }

    async fn succeed(&self, args: &[&str]) -> Outcome {
        let outcome = self.call(args).await;
        assert_eq!(outcome.code, Some(0), "{outcome:#?}");
        outcome
    }

    /// What a wrong call says.
    async fn refuse(&self, args: &[&str]) -> String {
        let outcome = self.call(args).await;
        assert_eq!((outcome.code, &*outcome.stdout), (Some(2), ""), "{outcome:#?}");
        assert!(!outcome.stderr.contains(SECRET), "{}", outcome.stderr);
        outcome.stderr
    }
}

/// Compares what the loader makes of two configs, once each `${NAME:-…}` is `NAME`.
#[track_caller]
fn assert_means(written: &str, expected: &str) {
    let mut parts = written.split("${");
    let head = parts.next().unwrap().to_owned();
    let named = parts.fold(head, |text, part| {
        let (reference, rest) = part.split_once('}').unwrap();
        text + reference.split(":-").next().unwrap() + rest
    });
    let load = |text: &str| Config::parse(text, Path::new("t.yaml")).unwrap();
    assert!(load(&named) == load(expected), "{written}\ndoes not mean\n{expected}");
}

fn alias_bomb() -> String {
    let levels = (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    format!("x-0: &a0 [x]\n{}", String::from_iter(levels))
}
