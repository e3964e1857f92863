//! Length-prefixed messages and open files over a Unix socket.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub struct Channel {
    socket: UnixStream,
    /// Bounds a whole message, however slowly the other end deals it out.
    pub deadline: Option<Instant>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, deadline: None }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = vec![0; 4];
        serde_json::to_writer(&mut frame, message).map_err(invalid)?;
        let length = checked(frame.len() - 4)? as u32;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        self.write_all(&frame)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; 4];
        self.read_exact(&mut length)?;
        let mut body = vec![0; checked(u32::from_le_bytes(length) as usize)?];
        self.read_exact(&mut body)?;
        serde_json::from_slice(&body).map_err(invalid)
    }

    pub fn send_file(&mut self, file: &File) -> io::Result<()> {
        let files = [file.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        self.arm(UnixStream::set_write_timeout)?;
        rustix::net::sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive_file(&mut self) -> io::Result<File> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        file.map(File::from).ok_or_else(|| invalid("a file was expected"))
    }

    fn arm(&self, set_timeout: fn(&UnixStream, Option<std::time::Duration>) -> io::Result<()>) -> io::Result<()> {
        match self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(left) if left.is_zero() => Err(ErrorKind::WouldBlock.into()),
            Some(left) => set_timeout(&self.socket, Some(left)),
            None => Ok(()),
        }
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.arm(UnixStream::set_read_timeout)?;
        self.socket.read(buffer)
    }
}

impl Write for Channel {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.arm(UnixStream::set_write_timeout)?;
        self.socket.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE_BYTES { Err(invalid("the message is too long")) } else { Ok(length) }
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}
