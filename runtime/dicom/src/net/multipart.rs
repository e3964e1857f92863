//! `multipart/related` bodies of DICOM files (RFC 2046 section 5.1 and PS3.18 section 8.6.1.2), as streams.

use std::io::{self, Read};

use memchr::memmem::{self, Finder};

const READ_BYTES: usize = 256 << 10;
/// For the preamble, and for the headers of one part.
const MAX_HEADER_BYTES: usize = 16 << 10;

/// The value of one parameter of a Content-Type header.
pub fn parameter<'a>(content_type: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = content_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
    Some(parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1.trim().trim_matches('"'))
}

/// The Content-Type and the body that carry these files.
pub fn encode(files: &[Vec<u8>]) -> (String, Vec<u8>) {
    // No file can hold its own digest.
    let boundary = crate::opaque_name(files);
    let mut body = Vec::new();
    for file in files {
        let headers = format!("Content-Type: application/dicom\r\nContent-Length: {}", file.len());
        body.extend(format!("--{boundary}\r\n{headers}\r\n\r\n").bytes());
        body.extend(file);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (format!("multipart/related; type=\"application/dicom\"; boundary={boundary}"), body)
}

/// Reads a body part by part, holding little of it at a time.
pub struct Parts<R> {
    source: R,
    delimiter: Finder<'static>,
    buffer: Vec<u8>,
    /// Where the unread bytes of `buffer` start.
    start: usize,
}

impl<R: Read> Parts<R> {
    /// Reads up to the first boundary.
    pub fn new(source: R, boundary: &str) -> io::Result<Self> {
        let delimiter = Finder::new(format!("\r\n--{boundary}").as_bytes()).into_owned();
        let mut parts = Self { source, delimiter, buffer: b"\r\n".into(), start: 0 };
        let first = parts.find_soon(parts.delimiter.needle().to_vec().as_slice())?;
        parts.start += first + parts.delimiter.needle().len();
        Ok(parts)
    }

    /// Skips the headers of the next part, and says whether there is one. Call [`Self::content`] if so.
    pub fn advance(&mut self) -> io::Result<bool> {
        while self.unread().len() < 2 {
            self.fill()?;
        }
        if self.unread().starts_with(b"--") {
            // A client that is still sending its last line would take an early answer for a failure.
            io::copy(&mut self.source.by_ref().take(MAX_HEADER_BYTES as u64), &mut io::sink())?;
            return Ok(false);
        }
        self.start += self.find_soon(b"\r\n\r\n")? + 4;
        Ok(true)
    }

    /// Hands on the content of the current part, piece by piece.
    pub fn content(&mut self, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let delimiter_bytes = self.delimiter.needle().len();
        loop {
            let end = self.delimiter.find(self.unread());
            let certain = end.unwrap_or(self.unread().len().saturating_sub(delimiter_bytes));
            take(&self.unread()[..certain]);
            self.start += certain;
            if end.is_some() {
                self.start += delimiter_bytes;
                return Ok(());
            }
            self.fill()?;
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn find_soon(&mut self, needle: &[u8]) -> io::Result<usize> {
        loop {
            match memmem::find(self.unread(), needle) {
                Some(at) => return Ok(at),
                None if self.unread().len() < MAX_HEADER_BYTES => self.fill()?,
                None => {
                    return Err(io::Error::new(
                        io::ErrorKind::InvalidData,
                        "the body is not of the stated multipart form",
                    ));
                }
            }
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        match self.source.by_ref().take(READ_BYTES as u64).read_to_end(&mut self.buffer)? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the body ends before its last boundary")),
            _ => Ok(()),
        }
    }
}
