//! The configuration file, and the arguments that choose it.

use std::cell::RefCell;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::cli::WrongCall;
use crate::{http, norms, pacs, plugins};

/// Every setting, with its default and a comment.
pub const EXAMPLE: &str = include_str!("../sulcus.example.toml");

/// Every setting. Worker processes receive it as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "paths")]
    pub watch: Vec<PathBuf>,
    #[serde(deserialize_with = "path")]
    pub out: PathBuf,
    #[serde(deserialize_with = "path")]
    pub state: PathBuf,
    #[serde(deserialize_with = "optional_path")]
    pub participants: Option<PathBuf>,
    pub native_maps: bool,
    pub intake: Intake,
    pub workers: Workers,
    pub storage: Storage,
    pub log: Log,
    pub plugins: plugins::Settings,
    pub norms: norms::Settings,
    pub pacs: pacs::Settings,
    pub http: http::Settings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            watch: vec!["inbox".into()],
            out: "results".into(),
            state: "state".into(),
            participants: None,
            native_maps: false,
            intake: Default::default(),
            workers: Default::default(),
            storage: Default::default(),
            log: Default::default(),
            plugins: Default::default(),
            norms: Default::default(),
            pacs: Default::default(),
            http: Default::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Intake {
    pub quiet_seconds: Amount,
    pub incomplete_seconds: Amount,
    pub events: bool,
}

impl Default for Intake {
    fn default() -> Self {
        Self { quiet_seconds: Amount(3.0), incomplete_seconds: Amount(90.0), events: true }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workers {
    pub count: Option<NonZeroUsize>,
    pub memory_mb: NonZeroU32,
    pub timeout_seconds: Amount,
}

impl Default for Workers {
    fn default() -> Self {
        Self { count: None, memory_mb: NonZeroU32::new(4096).unwrap(), timeout_seconds: Amount(600.0) }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub retention_days: Amount,
    pub min_free_mb: Option<u32>,
    pub group_readable: bool,
}

impl Default for Storage {
    fn default() -> Self {
        Self { retention_days: Amount(7.0), min_free_mb: None, group_readable: false }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// A length of time, in the unit that its key names.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "f64")]
pub struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (0.0..=1e6).contains(&value).then_some(Self(value)).ok_or("expected a number from 0 to 1000000")
    }
}

impl Amount {
    pub fn seconds(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }

    pub fn days(self) -> Duration {
        Duration::from_secs_f64(self.0 * 86_400.0)
    }
}

thread_local! {
    /// The folder of the file being parsed. Serde has no other way to pass it to a field.
    static BASE: RefCell<PathBuf> = RefCell::default();
}

fn from_base<E: serde::de::Error>(path: PathBuf) -> Result<PathBuf, E> {
    if path.as_os_str().is_empty() || path.starts_with("~") {
        return Err(E::custom("expected a path, written out in full or from this file's folder"));
    }
    Ok(BASE.with_borrow(|base| base.join(path)))
}

/// For `deserialize_with`: a relative path starts from the configuration file's folder.
pub fn path<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    from_base(PathBuf::deserialize(from)?)
}

/// As [`path`].
pub fn optional_path<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
    Option::deserialize(from)?.map(from_base).transpose()
}

/// As [`path`].
pub fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Vec::deserialize(from)?.into_iter().map(from_base).collect()
}

impl Config {
    fn parse(text: &str, base: &Path) -> Result<Self, String> {
        BASE.set(base.to_owned());
        let parsed = toml::from_str(text);
        BASE.take();
        parsed.map_err(|error: toml::de::Error| {
            let line = error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&b| b == b'\n').count());
            let message = error.message().trim_end().replace("expected f64", "expected a number");
            format!("line {}: {message}{}", line + 1, suggestion(&message))
        })
    }
}

/// Serde words a wrong key or choice as "unknown field `x`, expected one of `a`, `b`".
fn suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(typed) = quoted.next().filter(|_| message.starts_with("unknown ")) else { return String::new() };
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    let nearest = quoted.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map(|name| format!(". Did you mean `{name}`?")).unwrap_or_default()
}

/// `--config` and `--state`, for every command that needs settings.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfigArgs {
    /// The configuration file
    #[arg(long, value_name = "FILE", env = "SULCUS_CONFIG")]
    pub config: Option<PathBuf>,
    /// The folder for the queue, the token and installed plugins [default: state]
    #[arg(long, value_name = "DIR", env = "SULCUS_STATE")]
    pub state: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config> {
        let mut config = match &self.config {
            Some(path) => {
                let text = std::fs::read_to_string(path)
                    .with_context(|| WrongCall(format!("cannot read {} as UTF-8 text", path.display())))?;
                Config::parse(&text, path.parent().unwrap_or(path))
                    .map_err(|fault| WrongCall(format!("{}, {fault}", path.display())))?
            }
            None => Config::default(),
        };
        config.state = self.state.clone().unwrap_or(config.state);
        Ok(config)
    }
}

/// One line of `sulcus doctor`.
pub struct Check {
    /// What was checked.
    pub subject: String,
    /// What was found, or what is wrong and how to put it right.
    pub outcome: Result<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(text, Path::new("/etc/sulcus"))
    }

    #[test]
    fn a_mistyped_key_names_its_line_and_the_nearest_key() {
        let fault = parse("out = 'x'\n\n[intake]\nqiuet_second = 1\n").unwrap_err();
        assert!(fault.starts_with("line 4: ") && fault.ends_with("Did you mean `quiet_seconds`?"), "{fault}");
        assert!(parse("out = ''").unwrap_err().starts_with("line 1: expected a path"));
        assert!(parse("[log]\nlevel = 'warning'").unwrap_err().ends_with("Did you mean `warn`?"));
        assert!(parse("[intake]\nquiet_seconds = -1").unwrap_err().starts_with("line 2: expected a number from 0"));
    }

    #[test]
    fn relative_paths_start_from_the_file() {
        let config = parse("watch = ['in', '/mnt/share']\nout = 'out'").unwrap();
        assert_eq!(config.watch, [Path::new("/etc/sulcus/in"), Path::new("/mnt/share")]);
        assert_eq!(config.out, Path::new("/etc/sulcus/out"));
    }

    #[test]
    fn the_example_is_the_defaults_and_each_of_its_settings_is_valid() {
        let json = |config: Config| serde_json::to_value(config).unwrap();
        assert_eq!(json(parse(EXAMPLE).unwrap()), json(Config::default()));
        let lines =
            EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
        parse(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    }
}
