use tract_onnx::prelude::TractError;

/// Why a model was refused or did not run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("not a usable ONNX model: {0}")]
    Invalid(String),
    #[error("the model uses ONNX operators that are not supported: {}", .0.join(", "))]
    UnsupportedOperators(Vec<String>),
    #[error("tensor {0:?} keeps its data in another file; export the model as one file, without external data")]
    ExternalData(String),
    #[error("the size of {0} is not fixed; export the model with fixed sizes (only the batch axis may be symbolic)")]
    OpenShape(String),
    #[error("the model needs at least {} MB of memory, over the limit of {} MB", needed_bytes >> 20, limit_bytes >> 20)]
    TooLarge { needed_bytes: u64, limit_bytes: u64 },
    #[error("wrong input for the model: {0}")]
    WrongInput(String),
    #[error("the model failed: {0}")]
    Failed(String),
}

impl Error {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Error::Invalid(_) => "model_invalid",
            Error::UnsupportedOperators(_) => "model_unsupported_operator",
            Error::ExternalData(_) => "model_external_data",
            Error::OpenShape(_) => "model_open_shape",
            Error::TooLarge { .. } => "model_too_large",
            Error::WrongInput(_) => "model_wrong_input",
            Error::Failed(_) => "model_failed",
        }
    }
}

impl From<TractError> for Error {
    fn from(error: TractError) -> Self {
        Error::Invalid(describe(&error))
    }
}

/// The outermost context and the cause. The layers between can hold whole tensors.
pub(crate) fn describe(error: &TractError) -> String {
    const MAX_CHARS: usize = 300;
    let clip = |text: String| text.chars().take(MAX_CHARS).collect::<String>();
    match error.chain().len() {
        1 => clip(error.to_string()),
        _ => format!("{}: {}", clip(error.to_string()), clip(error.root_cause().to_string())),
    }
}

/// Turns a panic into an error: tract indexes into what a file says without checking all of it.
pub(crate) fn catching<T>(kind: fn(String) -> Error, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(kind(message.unwrap_or("tract panicked").to_owned()))
    })
}
