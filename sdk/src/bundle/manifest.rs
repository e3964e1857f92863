//! `plugin.toml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CARD, COMPONENT, Error, FORMAT, MANIFEST, check_path};
use crate::GRID;

/// What a plugin is, needs and gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Its key in results: lower-case letters, digits, `-` and `_`.
    pub name: String,
    /// Recorded in each result.
    pub version: String,
    /// The heading in reports; the name where absent.
    pub title: Option<String>,
    /// One sentence on what the value means.
    pub description: Option<String>,
    /// In a project not built by Cargo, the `.wasm` file that `pack` takes.
    pub wasm: Option<String>,
    /// What the plugin's code may read. A model's `maps` need not be repeated here.
    #[serde(default)]
    pub inputs: Vec<Input>,
    /// The method of preprocessing whose regional volumes it was fitted to; 1 where absent.
    pub method: Option<u32>,
    /// The plugins whose results it reads.
    #[serde(default)]
    pub uses: Vec<String>,
    /// The youngest and oldest age in years that it applies to.
    pub ages: Option<[f64; 2]>,
    /// Whether it is right on maps that another tool made.
    #[serde(default)]
    pub finished_maps: bool,
    /// With a unit the value is a measurement; without, a score from 0 to 1.
    pub unit: Option<String>,
    /// The labels for a value below the threshold, and at or above it.
    pub labels: Option<[String; 2]>,
    /// The default threshold.
    pub threshold: Option<f64>,
    /// The default for a second, more sensitive threshold.
    pub screening_threshold: Option<f64>,
    /// The outputs that stay out of the PACS by default.
    #[serde(default)]
    pub sensitive: Sensitive,
    /// Data files that the plugin's code may read.
    #[serde(default)]
    pub files: Vec<String>,
    /// Its models, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, Model>,
}

/// Something that a plugin can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Input {
    Wc1,
    Mwc1,
    T1,
    Regions,
    Volumes,
    Age,
    Sex,
}

impl Input {
    /// Every input.
    pub const ALL: [Self; 7] = [Self::Wc1, Self::Mwc1, Self::T1, Self::Regions, Self::Volumes, Self::Age, Self::Sex];
    /// The inputs that are images.
    pub const MAPS: [Self; 3] = [Self::Wc1, Self::Mwc1, Self::T1];

    /// Its name in a manifest.
    pub fn name(self) -> &'static str {
        ["wc1", "mwc1", "t1", "regions", "volumes", "age", "sex"][self as usize]
    }
}

/// Which outputs are sensitive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a list of names")]
pub enum Sensitive {
    /// Everything, or nothing.
    All(bool),
    /// The findings and flags with these names.
    Named(Vec<String>),
}

impl Default for Sensitive {
    fn default() -> Self {
        Self::All(false)
    }
}

impl Sensitive {
    /// Whether the finding or flag with this name is sensitive.
    pub fn covers(&self, name: &str) -> bool {
        match self {
            Self::All(all) => *all,
            Self::Named(names) => names.iter().any(|named| named == name),
        }
    }
}

/// An ONNX model with one input, or an ensemble of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// The ONNX files. Their outputs are averaged after the activation.
    pub files: Vec<String>,
    /// The maps that are its channels, in order. Empty where the plugin's code supplies the input.
    #[serde(default)]
    pub maps: Vec<Input>,
    /// Start and end, as in a Python slice, along each axis of [`GRID`]. The whole grid where absent.
    pub crop: Option<[[usize; 2]; 3]>,
    /// Where the channel axis stands.
    #[serde(default)]
    pub channels: Channels,
    /// The order of the spatial axes.
    #[serde(default)]
    pub axes: Axes,
    /// Applied to each file's output.
    #[serde(default)]
    pub activation: Activation,
    /// In a plugin without code, the output element that is the value. Needed where there are several.
    pub output: Option<usize>,
}

/// Where the channel axis stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    /// `[1, C, X, Y, Z]`, as in PyTorch.
    #[default]
    First,
    /// `[1, X, Y, Z, C]`, as in Keras.
    Last,
}

/// The order of a tensor's spatial axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axes {
    /// As nibabel gives an image.
    #[default]
    Xyz,
    /// As SimpleITK gives it, and as it lies in a NIfTI file.
    Zyx,
}

/// What turns a model's output into a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Activation {
    #[default]
    None,
    Sigmoid,
    Softmax,
}

impl Model {
    /// The crop, or the whole grid.
    pub fn bounds(&self) -> [[usize; 2]; 3] {
        self.crop.unwrap_or(GRID.map(|size| [0, size]))
    }

    /// The shape of the tensor that its maps make; `None` where it names no maps.
    pub fn shape(&self) -> Option<Vec<usize>> {
        let [x, y, z] = self.bounds().map(|[start, end]| end - start);
        let [a, b, c] = if self.axes == Axes::Xyz { [x, y, z] } else { [z, y, x] };
        (!self.maps.is_empty()).then(|| match self.channels {
            Channels::First => vec![1, self.maps.len(), a, b, c],
            Channels::Last => vec![1, a, b, c, self.maps.len()],
        })
    }
}

/// Whether a text can be a plugin's, finding's or flag's name, and so a file name, a CSV column and a metric label.
pub fn is_code(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 64 && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '_')
}

impl Manifest {
    /// Reads and checks the text of a `plugin.toml`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |error: toml::de::Error| Error::Manifest(error.to_string().trim_end().to_owned());
        // Another format may have other keys, so its number is read first.
        let mut document = toml::de::DeTable::parse(text).map_err(invalid)?;
        if let Some(format) = document.get_mut().remove("format") {
            let number = format.get_ref().as_integer().and_then(|number| number.as_str().parse().ok());
            match number.ok_or(Error::Manifest("`format` must be a whole number.".into()))? {
                number if number == i64::from(FORMAT) => {}
                number => return Err(Error::Format(number)),
            }
        }
        let manifest = Self::deserialize(toml::de::Deserializer::from(document)).map_err(|mut error| {
            error.set_input(Some(text));
            invalid(error)
        })?;
        manifest.check()?;
        Ok(manifest)
    }

    /// The text of a `plugin.toml`.
    pub fn to_toml(&self) -> String {
        format!("format = {FORMAT}\n{}", toml::to_string(self).expect("a manifest is a TOML table"))
    }

    /// Whether the plugin's code or one of its models reads this input.
    pub fn needs(&self, input: Input) -> bool {
        self.inputs.contains(&input) || self.models.values().any(|model| model.maps.contains(&input))
    }

    /// The one method that it may run on. Only a plugin that reads regional volumes is bound to one.
    pub fn bound_method(&self) -> Option<u32> {
        self.needs(Input::Regions).then(|| self.method.unwrap_or(1))
    }

    /// The data and ONNX files that it names.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().chain(self.models.values().flat_map(|model| &model.files)).map(String::as_str)
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let named = if let Sensitive::Named(names) = &self.sensitive { &names[..] } else { &[] };
        for name in [&self.name].into_iter().chain(&self.uses).chain(self.models.keys()).chain(named) {
            require(is_code(name), format!("the name {name:?} must be 1 to 64 lower-case letters, digits, - and _"))?;
        }
        require(!self.uses.contains(&self.name), "a plugin cannot use its own result")?;
        require(self.method != Some(0), "`method` counts from 1")?;
        let version_character = |c: char| c.is_ascii_alphanumeric() || ".-+".contains(c);
        require(
            (1..=64).contains(&self.version.len()) && self.version.chars().all(version_character),
            "`version` must be like \"1.0.0\"",
        )?;

        let labels = self.labels.iter().flatten().map(|label| ("labels", Some(label), 200));
        let texts = [("title", &self.title, 100), ("description", &self.description, 500), ("unit", &self.unit, 32)];
        for (key, text, longest) in texts.map(|(key, text, n)| (key, text.as_ref(), n)).into_iter().chain(labels) {
            let fits =
                |text: &String| (1..=longest).contains(&text.chars().count()) && !text.contains(char::is_control);
            require(text.is_none_or(fits), format!("`{key}` must be one line of 1 to {longest} characters"))?;
        }

        require(
            self.ages.is_none_or(|[youngest, oldest]| 0.0 <= youngest && youngest < oldest && oldest.is_finite()),
            "`ages` must be [youngest, oldest] in years",
        )?;
        for threshold in self.threshold.iter().chain(&self.screening_threshold) {
            require(self.admits(*threshold), "a threshold must be from 0 to 1, unless there is a `unit`")?;
        }
        require(self.labels.is_none() || self.threshold.is_some(), "`labels` needs a `threshold`")?;

        for path in self.paths() {
            check_path(path)?;
            require(![MANIFEST, CARD, COMPONENT].contains(&path), format!("the name {path:?} is reserved"))?;
        }
        for (name, model) in &self.models {
            require(!model.files.is_empty(), format!("`models.{name}.files` is empty"))?;
            require(
                model.maps.len() <= 8 && model.maps.iter().all(|map| Input::MAPS.contains(map)),
                format!("`models.{name}.maps` takes up to 8 of \"wc1\", \"mwc1\" and \"t1\""),
            )?;
            require(
                model.bounds().iter().zip(GRID).all(|(&[start, end], size)| start < end && end <= size),
                format!("`models.{name}.crop` must be three [start, end] pairs inside {GRID:?}"),
            )?;
        }
        Ok(())
    }

    /// Whether this can be the plugin's value: any finite measurement, or a score from 0 to 1.
    pub fn admits(&self, value: f64) -> bool {
        if self.unit.is_some() { value.is_finite() } else { (0.0..=1.0).contains(&value) }
    }

    pub(super) fn check_without_code(&self) -> Result<(), Error> {
        require(
            self.models.len() == 1 && self.models.values().all(|model| !model.maps.is_empty()),
            "a plugin without code needs exactly one [models.NAME] table, with `files` and `maps`",
        )
    }
}

fn require(holds: bool, otherwise: impl std::fmt::Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Manifest(format!("{otherwise}."))) }
}
