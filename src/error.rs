//! The one error type. Its variants say whose problem a failure is, which decides the exit status.

use std::{fmt::Display, io, path::Path};

/// What went wrong, as a sentence that names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request or one of its files is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The input is valid, but `refine` cannot handle it.
    #[error("{0}")]
    Unsupported(String),
    /// The runtime, the device or the disk failed.
    #[error("{0}")]
    Environment(String),
    /// A smaller batch may succeed.
    #[error("{0}")]
    OutOfMemory(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Rewords the message and keeps the kind.
    pub fn map_message(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Invalid(message) => Self::Invalid(reword(message)),
            Self::Unsupported(message) => Self::Unsupported(reword(message)),
            Self::Environment(message) => Self::Environment(reword(message)),
            Self::OutOfMemory(message) => Self::OutOfMemory(reword(message)),
        }
    }

    /// Names the thing that the message is about.
    pub fn about(self, subject: impl Display) -> Self {
        self.map_message(|message| format!("{subject}: {message}"))
    }
}

/// Attaches a path to a failed file operation.
pub(crate) trait FileContext<T> {
    /// The file came from the user, so the failure is bad input.
    fn reading(self, path: &Path) -> Result<T>;
    /// The file is ours, so the failure is the environment's.
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> FileContext<T> for Result<T, E> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Invalid(format!("cannot read {}: {cause}", path.display())))
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Environment(format!("cannot write {}: {cause}", path.display())))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

macro_rules! unsupported {
    ($($message:tt)*) => { $crate::Error::Unsupported(format!($($message)*)) };
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)*));
        }
    };
}

pub(crate) use {ensure, invalid, unsupported};
